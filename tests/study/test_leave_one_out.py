"""The closed forms against R, and against refitting row by row."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.base import clone

from culmen import LinearDiscriminant, NaiveBayes, QuadraticDiscriminant, evaluate

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")
KINDS = [NaiveBayes, LinearDiscriminant, QuadraticDiscriminant]
EXACT = "exact leave-one-out"


def refits(model, X, y, weights=None, whole=False):
    """The slow way, under the full sample's priors."""
    weights = np.ones(len(y)) if weights is None else weights
    full = clone(model).fit(X, y, weights)
    priors, out = dict(zip(full.classes_, full.priors_, strict=True)), []
    for row in range(len(y)):
        left = weights.copy()
        left[row] -= left[row] if whole else min(left[row], 1)
        present = set(y[left > 0])
        own = clone(model).set_params(priors={c: priors[c] for c in present}).fit(X, y, left)
        found = dict(zip(own.classes_, own.predict_proba(X[row : row + 1])[0], strict=True))
        out.append([found.get(c, 0.0) for c in full.classes_])
    return np.array(out)


def check(model, X, y, weights=None, whole=False):
    result = evaluate(model, X, y, groups=False, sample_weight=weights)
    assert result.method == EXACT
    expected = refits(model, X, y, weights, whole)
    np.testing.assert_allclose(result.probabilities, expected, rtol=0, atol=1e-9)


def blobs(rng, classes=3, each=9, width=3):
    y = rng.permutation(np.repeat(np.arange(classes), each + np.arange(classes)))
    X = rng.normal(size=(len(y), width)) @ (np.eye(width) + rng.normal(0, 0.2, (width, width)))
    return (X + rng.normal(size=(classes, width))[y] + 50) * 10.0 ** rng.integers(-3, 4, width), y


@pytest.mark.parametrize("table", ["penguins", "iris"])
@pytest.mark.parametrize(
    ("name", "kind"), [("lda", LinearDiscriminant), ("qda", QuadraticDiscriminant)]
)
def test_equals_mass(tables, reference, table, name, kind):
    expected = reference(f"{table}_{name}_loo").select("^p_.*$").to_numpy()
    np.testing.assert_allclose(evaluate(kind(), *tables[table]).probabilities, expected, 1e-10)


def test_sas_finds_four_errors_in_iris(tables):
    assert evaluate(QuadraticDiscriminant(), *tables["iris"]).accuracy == pytest.approx(146 / 150)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("estimate", ["unbiased", "mle", "predictive"])
@settings(max_examples=8)
@given(
    seed=st.integers(0, 10**6),
    classes=st.integers(2, 4),
    width=st.integers(1, 4),
    weighting=st.sampled_from(["none", "counts", "fractions"]),
    outlier=st.sampled_from([0, 1e3, 1e9]),
)
def test_equals_refits(kind, estimate, seed, classes, width, weighting, outlier):
    rng = np.random.default_rng(seed)
    X, y = blobs(rng, classes, 8, width)
    X[0, 0] += outlier * X[:, 0].std()
    weights = {
        "none": None,
        "counts": rng.integers(1, 4, len(y)) * (np.arange(len(y)) != 3) * 1.0,
        "fractions": rng.uniform(0.9, 3, len(y)),
    }[weighting]
    check(kind(estimate=estimate), X, y, weights, whole=weighting == "fractions")


@pytest.mark.parametrize("kind", KINDS)
def test_a_weight_of_two_is_a_repeated_row(kind):
    X, y = blobs(np.random.default_rng(0))
    weights = np.arange(len(y)) % 3 + 1
    weighted = evaluate(kind(), X, y, sample_weight=weights)
    repeated = evaluate(kind(), X.repeat(weights, 0), y.repeat(weights))
    np.testing.assert_allclose(weighted.probabilities.repeat(weights, 0), repeated.probabilities)
    assert weighted.accuracy_interval == pytest.approx(repeated.accuracy_interval)
    assert weighted.auc == pytest.approx(repeated.auc)


@pytest.mark.parametrize("kind", KINDS)
def test_categories_copies_constants_and_empty_rows(kind):
    rng = np.random.default_rng(1)
    X, y = blobs(rng)
    X[4] = np.nan
    table = pd.DataFrame(X, columns=list("abc")).assign(
        copy=2 * X[:, 0], flat=X[:, 0] * 0 + 7, kind=rng.choice(["u", "v", None], len(y))
    )
    table.loc[2, "kind"] = "only once"
    if kind is LinearDiscriminant:
        # There a category is among the correlated columns, whose gaps leave no closed form.
        table["kind"] = table["kind"].fillna("w").where(table["a"].notna())
    check(kind(), table, y)


@pytest.mark.parametrize("estimate", ["unbiased", "predictive"])
@pytest.mark.parametrize("smoothing", [0.0, 0.5])
def test_naive_with_gaps_and_every_family(estimate, smoothing):
    rng = np.random.default_rng(2)
    X, y = blobs(rng, each=12)
    rare = np.arange(len(y)) == 5
    counts = np.column_stack([rng.poisson(2 + y), rng.poisson(y), rare, rng.integers(0, 3, len(y))])
    X = np.column_stack([X, counts, rng.poisson(3, (len(y), 3))])
    X[rng.random(X.shape) < 0.12] = np.nan
    names = ["poisson"] * 3 + ["categorical"] + ["multinomial"] * 3
    families = dict(enumerate(names, 3))
    check(NaiveBayes(families=families, estimate=estimate, smoothing=smoothing), X, y)


def test_sparse_counts():
    rng = np.random.default_rng(3)
    y = np.arange(30) % 3
    check(NaiveBayes(families="multinomial"), csr_array(rng.poisson(0.4, (30, 12))), y)


@pytest.mark.parametrize("priors", [None, [1, 2, 3], {0: 1, 1: 1, 2: 5}])
def test_a_class_of_one_row_is_refitted_without_it(priors):
    X, y = blobs(np.random.default_rng(4), 2)
    y[0] = 2
    check(LinearDiscriminant(priors=priors), X, y)


@pytest.mark.parametrize("kind", KINDS)
def test_classes_that_can_barely_spare_a_row(kind):
    check(kind(), *blobs(np.random.default_rng(5), 2, 3, 2))


def test_many_chunks_agree_with_a_refit():
    rng = np.random.default_rng(6)
    X, y = blobs(rng, 3, 40_000, 2)
    for model in (kind(estimate="predictive", priors="uniform") for kind in KINDS):
        found = evaluate(model, X, y).probabilities[-1]
        np.testing.assert_allclose(found, model.fit(X[:-1], y[:-1]).predict_proba(X[-1:])[0], 1e-9)


def test_folds_where_no_formula_is_exact():
    X, y = blobs(np.random.default_rng(7))
    gappy = X.copy()
    gappy[0, 0] = np.nan
    for model, rows in [
        (LinearDiscriminant(shrinkage=0.2), X),
        (QuadraticDiscriminant(pooling=0.2), X),
        (LinearDiscriminant(), gappy),
    ]:
        assert evaluate(model, rows, y).method == "10-fold cross-validation"
