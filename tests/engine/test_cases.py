"""Awkward numbers, for every fixed model and kind of estimate."""

import numpy as np
import polars as pl
import pytest
from engine.support import MEASUREMENTS, are_probabilities, birds, blobs, close, notes, penguins
from msgspec.structs import replace
from scipy import sparse
from sklearn.base import clone

from culmen import DataError, DataWarning, NaiveBayes, QuadraticDiscriminant, limits
from culmen.families.categorical import Categorical
from culmen.model.term import Term
from culmen.model.transforms import Bins
from culmen.tables.values import Columns


def posterior(model, X, y, new=None, weights=None):
    return clone(model).fit(X, y, weights).predict_proba(X if new is None else new)


def test_other_units_and_a_large_offset(model):
    X, y = penguins()
    moved = X * [1e-3, 1e100, 1, 1e-100] + [0, 0, 1.7e9, 0]
    close(posterior(model, moved, y), posterior(model, X, y), 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int64])
def test_number_types(model, dtype):
    X, y = penguins()
    X = (X / [1, 1, 1, 30]).astype(dtype)
    assert (posterior(model, X, y) == posterior(model, X.astype(float), y)).all()


def test_nist_numacc4(cls):
    x = np.array([10000000.2, *[10000000.1, 10000000.3] * 500])
    model = cls().fit(np.concatenate([x, x])[:, None], np.repeat([0, 1], len(x)))
    np.testing.assert_allclose(model.means_, 10000000.2, rtol=1e-15)
    np.testing.assert_allclose(np.sqrt(model.covariances_), 0.1, rtol=1e-8)


@pytest.mark.parametrize(("value", "why"), [(0.1, "never varies"), (np.nan, "is empty")])
def test_a_constant_column_is_no_evidence(model, value, why):
    X, y = blobs()
    with pytest.warns(DataWarning, match=f"{why}: 'x0'"):
        found = posterior(model, np.insert(X, 0, value, 1), y, np.insert(X, 0, 1e6, 1))
    close(found, posterior(model, X, y))


def test_only_constant_columns_leave_the_prior(model):
    with pytest.warns(DataWarning, match="never varies"):
        close(posterior(model, np.ones((4, 2)), [0, 1, 1, 1]), [[0.25, 0.75]] * 4)


def test_a_copied_column_is_named(model):
    X, y = penguins()
    with pytest.warns(DataWarning, match="'x4'"):
        found = posterior(model, np.column_stack([X, X[:, 0]]), y)
    if model.kind != "naive":
        close(found, posterior(model, X, y))


@pytest.mark.parametrize("gaps", [0.0, 0.05])
def test_a_summed_column_costs_nothing(model, gaps, quiet):
    X, y = blobs(300)
    wide = np.column_stack([X, X[:, 0] + 3 * X[:, 2]])
    gappy = np.where(np.random.default_rng(0).random(wide.shape) < gaps, np.nan, wide)
    if model.kind == "naive":
        assert model.fit(gappy, y).score(wide, y) > 0.5
    else:
        close(model.fit(gappy, y).predict_proba(wide), posterior(model, X, y), 1e-9 + 3 * gaps)
        assert "follows exactly" in notes(model)


def test_of_two_copies_the_fuller_one_stays():
    X, y = blobs()
    sparse_copy = np.where(np.arange(len(y)) % 2, X[:, 0], np.nan)
    with pytest.warns(DataWarning, match="other columns: 'x0'"):
        QuadraticDiscriminant().fit(np.column_stack([sparse_copy, X]), y)


@pytest.mark.parametrize("rounding", [0.0, 1e-17])
def test_a_column_constant_in_one_class(model, rounding, quiet):
    X, y = blobs()
    X[y == 0, 1] = 0.1 + rounding * (np.arange(30) % 2)
    if model.kind == "quadratic" and rounding:
        model.shrinkage = 0.5
    joint = model.fit(X, y).predict_joint_log_proba(X)
    assert -1000 < joint.min() < joint.max() < 5
    assert ("no variation in 'x1'" in notes(model)) == (model.kind != "linear")


def test_a_column_that_separates_is_used_and_named(model):
    X, y = blobs()
    X[:, 1] = 10 * y
    with pytest.warns(DataWarning, match="possible leak of the answer: 'x1'"):
        assert (model.fit(X, y).predict(X) == y).all()
    assert model.predict_log_proba(X).min() > -1e4


def test_a_category_that_separates_is_named(cls):
    X = birds().select("bill_depth_mm", code=pl.col("species").str.head(1))
    with pytest.warns(DataWarning, match="possible leak of the answer: 'code'"):
        cls().fit(X, birds()["species"])


def test_a_category_of_one_class_is_no_leak(cls, quiet):
    X = birds().select("bill_depth_mm", pl.when(species="Gentoo").then("sex"))
    assert "leak" not in notes(cls().fit(X, birds()["species"]))


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("width", [1, 3])
def test_a_tiny_class_borrows_spread(model, rows, width):
    X, y = blobs(width=width)
    y[:rows], X[:rows] = 7, 20 + 1e-6 * X[:rows]
    with pytest.warns(DataWarning, match="borrowed for class 7"):
        model.fit(X, y)
    assert model.predict(np.full((1, width), 20.5)) == [7]
    variances = model.covariances_.diagonal(0, 1, 2)
    assert (variances[3] > 0.3 * variances[:3].min(axis=0)).all()


def test_a_tiny_class_does_not_borrow_from_itself(cls, quiet):
    X, y = blobs(classes=1)
    y[:2], X[:2] = 7, 20 + 1e-6 * X[:2]
    variances = cls().fit(X, y).covariances_.diagonal(0, 1, 2)
    assert (variances[1] > 0.3 * variances[0]).all()


def test_a_lone_row_takes_the_whole_pooled_spread():
    X, y = blobs()
    y[0] = 7
    with pytest.warns(DataWarning, match="borrowed for class 7"):
        slight, full = (QuadraticDiscriminant(pooling=p).fit(X, y) for p in (0.001, 1.0))
    close(slight.covariances_[3], full.covariances_[3])


@pytest.mark.parametrize("weight", [1, 20])
@pytest.mark.parametrize("gaps", [0.0, 0.05])
def test_more_columns_than_rows(model, weight, gaps, quiet):
    rng, y = np.random.default_rng(0), np.arange(116) % 2
    X = rng.normal(size=(116, 30)) + 1.5 * y[:, None]
    train, new = np.where(rng.random((16, 30)) < gaps, np.nan, X[:16]), X[16:]
    found = model.fit(train, y[:16], weight).predict_proba(new)
    assert (found.argmax(axis=1) == y[16:]).mean() > 0.9
    assert "Left out" not in notes(model)
    if not gaps:
        assert ("do not settle" in notes(model) or weight > 1) or model.kind == "naive"
        units = np.logspace(-9, 9, 30)
        other = posterior(model, (train * units)[:, ::-1], y[:16], (new * units)[:, ::-1], weight)
        close(other, found, 1e-7)


@pytest.mark.parametrize("cells", [1, 4])
@pytest.mark.parametrize("estimator", [NaiveBayes(), QuadraticDiscriminant()])
def test_a_wild_row_leaves_other_classes_alone(estimator, cells, quiet):
    X, y = penguins()
    wild = X.copy()
    wild[0, :cells] = -999_999_999
    clean, found = (clone(estimator).fit(table, y) for table in (X, wild))
    close(found.predict_joint_log_proba(X)[:, 1:], clean.predict_joint_log_proba(X)[:, 1:])
    assert "Left out" not in notes(found)


@pytest.mark.parametrize("cls", [NaiveBayes, QuadraticDiscriminant])
def test_a_typo_is_not_lent_on(cls, quiet):
    X, y = blobs()
    y[0], X[1, 0] = 7, 1e9
    assert cls().fit(X, y).covariances_[3].max() < 5


@pytest.mark.parametrize("far", [1e6, -1e6, 1e200, -1e300])
def test_far_rows(model, far):
    X, y = blobs()
    new = np.array([[far, 0, 0], [far, -far, far], [far, np.nan, 1], [0, 0, 0]])
    model.fit(X, y)
    are_probabilities(model.predict_proba(new))
    assert np.isfinite(model.predict_log_proba(new)).all()
    assert (model.typicality(new)[:3] < 1e-20).all()
    close(model.predict_proba(new)[3], model.predict_proba(new[3:])[0])
    if model.estimate != "predictive":
        assert model.predict_log_proba(new)[0].min() < -1e4


def test_thousands_of_columns(model, quiet):
    rng, width = np.random.default_rng(0), 3000 if model.kind == "naive" else 300
    X, y = rng.normal(size=(40, width)) * 1e-3, np.arange(40) % 2
    are_probabilities(posterior(model, X, y, X * 50))


@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_infinity_is_named(model, value):
    X, y = blobs()
    bad = X.copy()
    bad[41, 2], bad[41, 0] = value, np.nan
    with pytest.raises(DataError, match=r"Row 41, column 'x2'.*infinite"):
        model.fit(bad, y)
    model.fit(X, y)
    for method in (model.predict, model.predict_joint_log_proba, model.typicality):
        with pytest.raises(DataError, match=r"Row 41, column 'x2'.*infinite"):
            method(bad)


@pytest.mark.parametrize("weight", [0.0, 1.0])
def test_infinity_is_no_gap_in_a_binned_column(weight):
    density = Categorical((np.array([[0.2, 0.8], [0.7, 0.3]]),))
    term = Term((0,), density, (Bins((0.0,)),), weight, describes=False)
    model = replace(NaiveBayes().fit(*blobs(width=1, classes=2)).model_, terms=(term,))
    with pytest.raises(DataError, match=r"Row 1, column 'x0'.*infinite"):
        model.posterior(Columns.of_matrix(np.array([[1.0], [np.inf]])))


def test_numbers_whose_squares_do_not_exist(cls):
    X, y = blobs()
    with pytest.raises(DataError, match=r"'x1'.*too small.*unit"):
        cls().fit(X * [1, 1e-170, 1], y)
    X[:, 1] = 1e200 * y
    with pytest.raises(DataError, match=r"'x1'.*too large.*unit"):
        cls().fit(X, y)


@pytest.mark.parametrize("family", ["poisson", "multinomial"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("value", [-1.0, np.inf])
def test_impossible_counts(family, form, value):
    X, y = np.arange(40.0).reshape(20, 2), np.arange(20) % 2
    model = NaiveBayes(families=family).fit(form(X), y)
    X[17, 1] = value
    for call in (lambda: model.predict(form(X)), lambda: clone(model).fit(form(X), y)):
        with pytest.raises(DataError, match="Row 17, column 'x1'"):
            call()


@pytest.mark.parametrize("gaps", [0.0, 0.1])
def test_one_row_at_a_time_with_late_classes(model, gaps, quiet):
    X, y = blobs(36, gaps=gaps)
    for row in np.argsort(y):
        are_probabilities(model.partial_fit(X[[row]], y[[row]]).predict_proba(X))
    close(model.predict_proba(X), posterior(model, X, y), 1e-7)


def test_rows_of_no_weight_or_no_label_are_absent(model):
    X, y = blobs()
    more = np.vstack([[np.inf, 1e300, np.nan], X])
    expected = posterior(model, X, y)
    close(posterior(model, more, [y[0], *y], X, [0, *np.ones(len(y))]), expected)
    found = posterior(model, more, [5, *y], X, [0, *np.ones(len(y))])
    close(found, np.column_stack([expected, np.zeros(len(y))]))
    close(posterior(model, more, [None, *y], X), expected)


def test_weights_that_sum_to_one(model, quiet):
    X, y = blobs()
    found = posterior(model, X, y, weights=np.full(len(y), 1 / len(y)))
    are_probabilities(found)
    if model.estimate != "predictive":
        close(found, posterior(type(model)(estimate="mle"), X, y))


@pytest.mark.parametrize("weight", [1e-100, 1e100])
@pytest.mark.parametrize("gaps", [0.0, 0.05])
def test_extreme_weights(model, weight, gaps, quiet):
    X, y = blobs(gaps=gaps)
    are_probabilities(model.fit(X, y, weight).predict_proba(X))
    assert np.isfinite(model.typicality(X)).all()
    # Light weights are few rows, which Student-t tails and EM's pretend row both heed.
    if weight > 1 or not (gaps or model.estimate == "predictive"):
        close(model.predict_proba(X), posterior(type(model)(estimate="mle"), X, y), 1e-8)


def test_a_prior_of_zero_never_wins(model):
    X, y = blobs()
    X[y == 1] += 1e4
    found = posterior(model.set_params(priors=[1, 0, 3]), X, y)
    are_probabilities(found)
    assert not found[:, 1].any()


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ([1, -1, 1], "0 or more"),
        ([0, 0, 0], "not all 0"),
        ([1, np.nan, 1], "0 or more"),
        ([1, 1], "2 priors for 3 classes"),
        ({"Adelie": 1, "Gentoo": 1}, "No prior is given for class 'Chinstrap'"),
        ({"Adelie": 1, "Chinstrap": 1, "Gento": 1}, "Did you mean 'Gentoo'"),
        ("equal", "'uniform'"),
    ],
)
def test_bad_priors(cls, priors, message):
    with pytest.raises(DataError, match=message):
        cls(priors=priors).fit(*penguins())


def test_other_priors_only_shift_the_log_odds(model):
    X, y = penguins()
    priors = {"Gentoo": 1, "Adelie": 7, "Chinstrap": 2}
    other = clone(model).set_params(priors=priors).fit(X, y)
    shift = other.predict_joint_log_proba(X) - model.fit(X, y).predict_joint_log_proba(X)
    close(shift - np.log([0.7, 0.2, 0.1] / model.priors_), 0.0)
    assert (other.covariances_ == model.covariances_).all()
    assert (model.with_priors(priors).predict_proba(X) == other.predict_proba(X)).all()
    assert model.priors is None


def test_nothing_measured_gives_the_prior(model):
    model.fit(*penguins())
    close(model.predict_proba(np.full((1, 4), np.nan))[0], model.priors_, 1e-15)


@pytest.mark.parametrize("also", [False, True])
def test_a_column_never_measured_in_one_class(model, also):
    X, y = blobs(150)
    train = X.copy()
    train[y == 0, 2] = np.nan
    train[y == 1, 1] = np.nan if also else train[y == 1, 1]
    with pytest.warns(DataWarning, match="Never measured in class"):
        model.fit(train, y)
    assert "borrowed" not in notes(model)
    X[:, 1] = np.nan if also else X[:, 1]
    with_it, without = (model.predict_proba(t) for t in (X * [1, 1, 5], X * [1, 1, np.nan]))
    close(with_it[:, 0], without[:, 0])
    assert abs(with_it - without).max() > 0.1
    assert np.isnan(model.means_[0, 2])
    if not also and model.estimate != "predictive":
        close(without, posterior(model, X[:, :2], y))


def test_a_reserved_class_does_not_count_against_few_rows(cls, quiet):
    X, y = blobs(8, 3, 2)
    X[[0, 1, 2], [0, 1, 2]] = np.nan
    found = cls().partial_fit(X, y, classes=[0, 1, 2]).predict_proba(X)
    close(found[:, :2], posterior(cls(), X, y))


def test_gaps_that_depend_on_the_class_are_reported(cls):
    X, y = blobs(300)
    X[(y == 0) & (np.arange(300) % 4 > 0), 1] = np.nan
    with pytest.warns(DataWarning, match="missing depends on the class: 'x1'"):
        cls().fit(X, y)


def test_an_unseen_category_counts_as_missing(model):
    model.fit(birds().select("island", *MEASUREMENTS), birds()["species"])
    with pytest.warns(DataWarning, match=r"'island': 342 .*'Anvers'"):
        found = model.predict_proba(birds().with_columns(island=pl.lit("Anvers")))
    close(found, model.predict_proba(birds().with_columns(island=None)), 0)


def test_columns_are_matched_by_name(model):
    X, y = penguins()
    model.fit(birds().select(MEASUREMENTS), y)
    shuffled = birds()[::, ::-1].rename({"body_mass_g": "Body Mass G"})
    close(model.predict_proba(shuffled), model.predict_proba(X), 0)


def test_an_absent_column(model):
    X, y = penguins()
    model.fit(birds().select(MEASUREMENTS), y)
    with pytest.warns(DataWarning, match="lacks 'body_mass_g'"):
        found = model.predict_proba(birds().drop("body_mass_g"))
    close(found, model.predict_proba(X * [1, 1, 1, np.nan]))
    with pytest.raises(DataError, match=r"needs the column 'body_mass_g'.*'body_mass_kg'"):
        model.predict(birds().rename({"body_mass_g": "body_mass_kg"}))
    with pytest.raises(DataError, match="The table lacks"):
        model.predict(birds().select("year"))


def test_slips_fit_no_class(model):
    X, y = penguins()
    slips = np.array([X[0] / [1, 1, 1, 1000], X[0, [1, 0, 2, 3]], [*X[0, :3], 30_000]])
    assert (model.fit(X, y).typicality(slips) < 1e-6).all()
    assert (model.typicality(X).max(axis=1) < 0.001).sum() <= 3


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.empty((0, 2)), [], "no rows"),
        (np.eye(2), [None, np.nan], "no rows"),
        (np.eye(2), ["a", "a"], "one class"),
        (np.eye(2), [0.5, 1.5], "continuous"),
        (np.eye(2), [0, 1, 1], "2 rows but 3 labels"),
        (np.eye(2), np.array(["a", 1], object), "mix text and numbers"),
        ([1.0, 2.0], [0, 1], "Reshape"),
        ([[1.0, 2.0], [1.0]], [0, 1], "same number of values"),
    ],
)
def test_tables_that_cannot_be_fitted(cls, X, y, message):
    with pytest.raises(DataError, match=message):
        cls().fit(X, y)


@pytest.mark.parametrize("weight", [-1.0, np.nan, np.inf, 1e200])
def test_bad_weights(weight):
    with pytest.raises(DataError, match="Row 1, column 'sample_weight'"):
        NaiveBayes().fit(np.eye(3), [0, 1, 1], [1, weight, 1])


def test_no_rows_to_score(model):
    assert model.fit(*blobs()).predict_proba(np.empty((0, 3))).shape == (0, 3)


def test_limits_are_stated_in_the_refusal():
    y = np.arange(limits.CLASSES + 1)
    with pytest.raises(DataError, match=f"Too many classes.*{limits.CLASSES:,}"):
        NaiveBayes().fit(y[:, None], y)
    y = np.arange(limits.LEVELS + 1)
    with pytest.raises(DataError, match="Too many categories in column 'x0'"):
        NaiveBayes(families="categorical").fit(y[:, None], y % 2)
