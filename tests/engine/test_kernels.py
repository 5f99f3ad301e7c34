"""Every compiled path against a slow, obvious one."""

import numpy as np
import pytest
from engine.support import blobs, close, marginal_log_density, textbook, textbook_joint
from scipy import special, stats

from culmen import LinearDiscriminant, NaiveBayes, QuadraticDiscriminant
from culmen.families.base import new_scores
from culmen.families.normal.correlated import Correlated
from culmen.families.normal.independent import ColumnMoments
from culmen.families.normal.joint import JointMoments
from culmen.kernels import bayes, lanes, reshape
from culmen.kernels.jit import kernel
from culmen.kernels.lanes import WIDTH, load, store
from culmen.kernels.numbering import Numbering
from culmen.kernels.strips import TYPES
from culmen.tables.values import Columns


def unaligned(X):
    room = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    room[:] = X
    return room


LAYOUTS = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "every other row": lambda X: np.repeat(X, 2, axis=0)[::2],
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "rows backwards": lambda X: X[::-1].copy()[::-1],
    "read-only": lambda X: np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape),
    "unaligned": unaligned,
    "big-endian": lambda X: X.astype(X.dtype.newbyteorder(">")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reading_any_array(layout):
    rng = np.random.default_rng(0)
    for dtype in [*TYPES, np.dtype("f2"), np.dtype(np.longdouble)]:
        for width in (1, 3, 4, 5, 8, 11):
            shape = 2 * WIDTH + 3, width
            if dtype.kind in "iu":
                X = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
            else:
                X = (rng.normal(size=shape) * rng.integers(0, 2, shape)).astype(dtype)
            columns, expected = Columns.of_matrix(LAYOUTS[layout](X)), X.astype(float)
            assert (columns.dense() == expected).all()
            # The transform at power 1 is a copy that reads strips the other way round.
            out = new_scores(width, len(X) - 1)
            plain = np.tile([0.0, 1.0, 1.0], (width, 1))
            reshape.yeo_johnson(columns.layout, 1, len(X) - 1, plain, out)
            assert (expected[1:] == out[:, : len(X) - 1].T).all()


def test_reading_separate_columns():
    rng = np.random.default_rng(0)
    arrays = [rng.integers(0, 100, 50).astype(dtype) for dtype in TYPES]
    columns = Columns.of_arrays([*arrays, None], 50)
    expected = np.column_stack([*arrays, np.full(50, np.nan)])
    rows, picks = np.array([*range(3, 40), 7, 49, 0]), np.array([11, 2, 2, 0, 5])
    np.testing.assert_array_equal(columns.dense(rows), expected[rows])
    np.testing.assert_array_equal(columns.slice(5, 99).select(picks).dense(), expected[5:, picks])
    with pytest.raises(IndexError):
        columns.dense(np.array([50]))


@kernel
def exp_and_log1p(x, exps, logs):
    for at in range(0, len(x), WIDTH):
        store(exps, at, lanes.exp(load(x, at)))
        store(logs, at, lanes.log1p(load(x, at)))


def through_lanes(x):
    padded = np.resize(np.asarray(x, float), -(-len(x) // WIDTH) * WIDTH)
    out = np.empty((2, len(padded)))
    exp_and_log1p(padded, *out)
    return out[:, : len(x)]


def test_exp():
    x = np.concatenate([np.linspace(-708, 709, 20001), np.linspace(-1e-8, 1e-8, 11)])
    np.testing.assert_allclose(through_lanes(x)[0], np.exp(x), rtol=1e-15)
    np.testing.assert_array_equal(through_lanes([0, -709, -np.inf, np.nan])[0], [1, 0, 0, np.nan])


def test_log1p():
    x = np.concatenate([np.logspace(-300, 306, 20001), np.linspace(0, 4, 4001)])
    np.testing.assert_allclose(through_lanes(x)[1], np.log1p(x), rtol=1e-15)
    np.testing.assert_array_equal(through_lanes([np.inf, np.nan])[1], [np.inf, np.nan])


@pytest.mark.parametrize("classes", [1, 2, 7, 8, 21])
def test_bayes_rule_ignores_its_padding(classes):
    rng, rows = np.random.default_rng(0), WIDTH + 5
    scores, out = new_scores(classes, rows), np.empty((rows, classes))
    scores[:], priors = np.nan, np.log(rng.dirichlet(np.ones(classes)))
    scores[:, :rows] = rng.normal(size=(classes, rows)) * 100
    for as_log, expected in [(False, special.softmax), (True, special.log_softmax)]:
        bayes.posterior(scores, priors, as_log, out)
        close(out, expected(scores[:, :rows].T + priors, axis=1), 1e-12)


def test_mixing():
    rng = np.random.default_rng(0)
    scores, shares, out = rng.normal(size=(5, WIDTH)) * 500, rng.normal(size=5), new_scores(2, 1)
    bayes.mix(scores, shares, np.array([0, 1, 5]), out)
    close(out, [special.logsumexp(p, axis=0) for p in np.split(scores + shares[:, None], [1])])


@pytest.mark.parametrize("power", [0.0, 0.4, 1.0, 1.7, 2.0])
def test_yeo_johnson(power):
    x, out = np.linspace(-30, 30, 2 * WIDTH), new_scores(1, 2 * WIDTH)
    x[3] = np.nan
    columns = Columns.of_matrix(x[:, None])
    reshape.yeo_johnson(columns.layout, 0, len(x), np.array([[1.0, 2.0, power]]), out)
    np.testing.assert_allclose(out[0], stats.yeojohnson((x - 1) / 2, power), rtol=1e-12)


def test_bins_and_lookups():
    x = np.resize([-1.0, 0.0, 0.5, 2.0, np.nan], WIDTH)
    reshape.count_edges(x, np.array([0.0, 1.0]))
    np.testing.assert_array_equal(x[:5], [0, 0, 1, 2, np.nan])
    reshape.look_up(x, np.array([7.0, 8.0, 9.0, -1.0]))
    np.testing.assert_array_equal(x[:5], [7, 7, 8, 9, -1])


@pytest.mark.parametrize(
    "array",
    [
        np.random.default_rng(0).integers(-9000, 9000, 140_000),
        np.random.default_rng(0).integers(0, 5, 99).astype(np.uint8),
        np.random.default_rng(0).integers(0, 700, 5000).astype("U3"),
        np.random.default_rng(0).integers(0, 3, (999, 5)),
        np.empty(0),
    ],
    ids=["many", "bytes", "text", "rows", "none"],
)
def test_numbering(array):
    numbering = Numbering(array)
    assert len(numbering.firsts) == len(np.unique(array, axis=0))
    assert (array[numbering.firsts][numbering.codes()] == array).all()


@pytest.mark.parametrize("width", [1, 2, 5, WIDTH, WIDTH + 1, 2 * WIDTH + 3])
@pytest.mark.parametrize("classes", [1, 3, 65])
def test_moments(width, classes):
    X, y = blobs(701, width, classes, gaps=0.1 / width)
    weights = np.random.default_rng(0).choice([0.0, 0.5, 1.0, 3.0], len(y), p=[0.1, 0.3, 0.3, 0.3])
    codes = np.where(np.arange(len(y)) % 11 == 0, -1, y).astype(np.int32)
    values, counted = Columns.of_matrix(X), (codes >= 0) & (weights > 0)
    alone = ColumnMoments.of_rows(values, codes, weights, classes)
    joint, gappy = JointMoments.of_rows(values, codes, weights, classes, False)
    pooled, _ = JointMoments.of_rows(values, codes, weights, classes, True)
    whole = ~np.isnan(X).any(axis=1)
    assert gappy.tolist() == np.flatnonzero(counted & ~whole).tolist()
    close(pooled.scatter[0], joint.scatter.sum(axis=0))
    for found in (alone, joint):
        close(found.bounds, [np.nanmin(X[counted], axis=0), np.nanmax(X[counted], axis=0)], 0)
    for c in range(classes):
        w = (weights * (codes == c))[:, None] * ~np.isnan(X)
        mean = np.nansum(w * X, axis=0) / w.sum(axis=0)
        close([alone.observed[c], alone.mean[c]], [w.sum(axis=0), mean])
        close(alone.squares[c], np.nansum(w * (X - mean) ** 2, axis=0))
        rows, w = X[whole], (weights * (codes == c))[whole]
        close(joint.mean[c], np.average(rows, axis=0, weights=w))
        close(joint.scatter[c], np.cov(rows.T, aweights=w, ddof=0) * w.sum())


@pytest.mark.parametrize(
    ("width", "classes", "rows"),
    [(1, 2, 1), (2, 5, WIDTH), (5, 9, WIDTH + 1), (17, 4, 37), (67, 2, 8 * WIDTH + 3)],
)
def test_scores(model, width, classes, rows):
    X, y = blobs(classes * (2 * width + 9), width, classes)
    new = blobs(rows, width, seed=1)[0]
    new[2:9] = blobs(rows, width, seed=1, gaps=0.2)[0][2:9]
    expected = textbook_joint(model.kind, model.estimate, X, y, new)
    model.fit(X, y)
    for layout in (np.ascontiguousarray, np.asfortranarray):
        close(model.predict_joint_log_proba(layout(new)), expected)
        close(model.predict_proba(layout(new)), special.softmax(expected, axis=1))


@pytest.mark.parametrize("cls", [LinearDiscriminant, QuadraticDiscriminant])
@pytest.mark.parametrize("gaps", ["nested", "nearly all"])
def test_wide_rows_of_mostly_gaps(cls, gaps):
    (X, y), rng = blobs(400, 70, 2), np.random.default_rng(0)
    if gaps == "nested":
        seen = rng.permutation(70) < rng.integers(0, 70, (12, 1))
    else:
        seen = rng.random((12, 70)) < np.linspace(0, 0.5, 12)[:, None]
    new = np.where(seen, X[:12], np.nan)
    found = cls(estimate="predictive").fit(X, y).predict_joint_log_proba(new)
    close(found, textbook_joint(cls.kind, "predictive", X, y, new))


def test_student_products_that_overflow():
    X, y = blobs(60, 9)
    new = np.full((1, 9), 1e60)
    found = NaiveBayes(estimate="predictive").fit(X, y).predict_joint_log_proba(new)
    close(found, textbook_joint("naive", "predictive", X, y, new))


def test_linear_classes_far_apart_keep_their_digits():
    X, y = blobs(200, 3, 4)
    X[y >= 2] += 1e7
    close(
        LinearDiscriminant().fit(X, y).predict_proba(X),
        textbook("linear", "unbiased", X, y, X),
        1e-6,
    )


def test_absent_columns_change_between_calls():
    X, y = blobs(60, 4)
    density = Correlated(X[:1], np.cov(X.T)[None])
    for absent in ([0], [0], [1, 3], [0]):
        values = Columns.of_matrix(X).without(np.array(absent))
        expected = marginal_log_density(values.dense(), X[0], np.cov(X.T))
        close(density.log_likelihood(values)[0, : len(y)], expected)


def plain_em(X, y, weights, pooled):
    """Maximum likelihood, a row at a time."""
    classes, width = y.max() + 1, X.shape[1]
    mean, covariance = np.zeros((classes, width)), np.tile(np.eye(width), (classes, 1, 1))
    totals = np.bincount(y, weights)
    for _ in range(500):
        sums, products = np.zeros_like(mean), np.zeros_like(covariance)
        for row, c, weight in zip(X, y, weights, strict=True):
            m, S = np.isnan(row), covariance[c]
            filled, doubt = row.copy(), np.zeros((width, width))
            if m.any():
                slope = np.linalg.solve(S[~m][:, ~m], S[~m][:, m]).T
                filled[m] = mean[c, m] + slope @ (row[~m] - mean[c, ~m])
                doubt[np.ix_(m, m)] = S[m][:, m] - slope @ S[~m][:, m]
            sums[c] += weight * filled
            products[c] += weight * (np.outer(filled, filled) + doubt)
        before, mean = covariance, sums / totals[:, None]
        covariance = products / totals[:, None, None] - mean[:, :, None] * mean[:, None]
        if pooled:
            covariance[:] = np.average(covariance, axis=0, weights=totals)
        if abs(covariance - before).max() < 1e-12:
            return mean, covariance
    raise AssertionError("EM did not come to rest")


@pytest.mark.parametrize("cls", [LinearDiscriminant, QuadraticDiscriminant])
def test_em(cls):
    X, y = blobs(120, 4, 2, gaps=0.15)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    mean, covariance = plain_em(X, y, weights, cls.kind == "linear")
    model = cls(estimate="mle").fit(X, y, weights)
    close(model.means_, mean, 1e-9)
    close(model.covariances_, covariance, 1e-9)
