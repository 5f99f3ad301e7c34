"""The laws that every family obeys in every model."""

from typing import NamedTuple

import numpy as np
import pytest
from engine.support import ESTIMATES, blobs, close
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import culmen
from culmen import BayesClassifier, LinearDiscriminant, NaiveBayes, QuadraticDiscriminant

pytestmark = pytest.mark.usefixtures("quiet")
FIXED = [
    (NaiveBayes, "nnn"),
    (NaiveBayes, "ccc"),
    (NaiveBayes, "ppp"),
    (NaiveBayes, "mmm"),
    (NaiveBayes, "ncpmnm"),
    (LinearDiscriminant, "nnn"),
    (LinearDiscriminant, "ncnc"),
    (QuadraticDiscriminant, "nnn"),
    (QuadraticDiscriminant, "ncnc"),
]
# The default model chooses its shape on folds, so other rows or columns may give another shape.
EVERY = [*FIXED, (BayesClassifier, "nnn"), (BayesClassifier, "ncnc")]
FAMILIES = {"n": "normal", "c": "categorical", "p": "poisson", "m": "multinomial"}


class Case(NamedTuple):
    """A table, rows to score, and a way to fit any table of the same columns."""

    X: np.ndarray
    y: np.ndarray
    new: np.ndarray
    families: str
    estimator: object
    rng: np.random.Generator

    def blank(self, columns=slice(None)):
        estimator = clone(self.estimator)
        if estimator.kind == "naive":
            letters = np.array(list(self.families))[columns]
            estimator.families = {j: FAMILIES[letter] for j, letter in enumerate(letters)}
        return estimator

    def table(self, X, columns=slice(None)):
        if "c" not in self.families:
            return X[:, columns]
        cells = X.astype(object)
        for j in np.flatnonzero([letter == "c" for letter in self.families]):
            cells[:, j] = [None if np.isnan(x) else "abcd"[int(x)] for x in X[:, j]]
        return cells[:, columns]

    def fit(self, rows=slice(None), weights=None, columns=slice(None)):
        return self.blank(columns).fit(self.table(self.X[rows], columns), self.y[rows], weights)

    def scores(self, model, columns=slice(None)):
        return model.predict_proba(self.table(self.new, columns))

    def agrees(self, model, columns=slice(None)):
        close(self.scores(model, columns), self.scores(self.fit()), 1e-7)


def draw_case(data, cls, families, gaps=(0.0, 0.1), small_class=True):
    seed, width = data.draw(st.integers(0, 2**31)), len(families)
    rng, gap = np.random.default_rng(seed), data.draw(st.sampled_from(gaps))
    X, y = blobs(data.draw(st.integers(80, 130)), width, data.draw(st.integers(2, 3)), seed)
    for j, letter in enumerate(families):
        if letter == "c":
            X[:, j] = np.digitize(X[:, j], [-1, 0, 1])
        elif letter != "n":
            X[:, j] = rng.poisson(np.exp(X[:, j].clip(-2, 2)) + 0.5)
    new = np.where(rng.random((8, width)) < 0.2, np.nan, X[-8:])
    # A class of one to three rows takes the paths that borrow spread.
    small = data.draw(st.sampled_from([0, 0, 1, 2, 3])) if small_class else 0
    y[:small] = 9
    X[small:][rng.random(X[small:].shape) < gap] = np.nan
    estimator = cls()
    if hasattr(estimator, "estimate"):
        estimator.estimate = data.draw(st.sampled_from(ESTIMATES))
    for name in ("shrinkage", "pooling"):
        if hasattr(estimator, name):
            setattr(estimator, name, data.draw(st.sampled_from([0.0, 0.0, 0.3])))
    return Case(X, y, new, families, estimator, rng)


def law(models):
    return lambda test: pytest.mark.parametrize(("cls", "families"), models)(
        settings(max_examples=8)(given(data=st.data())(test))
    )


@law(FIXED)
def test_merged_equals_whole(cls, families, data):
    case = draw_case(data, cls, families)
    order = np.argsort(case.y) if data.draw(st.booleans()) else np.arange(len(case.y))
    parts = np.split(order, np.sort(case.rng.choice(np.arange(1, len(order)), 2, replace=False)))
    if cls.kind != "naive":
        # Without `families`, each part must show which columns are text.
        parts = [np.append(part, np.isfinite(case.X).all(axis=1).argmax()) for part in parts]
    grown, pieces = case.blank(), []
    for part in parts:
        grown.partial_fit(case.table(case.X[part]), case.y[part])
        pieces.append(case.blank().partial_fit(case.table(case.X[part]), case.y[part]))
    whole = case.scores(case.fit(np.concatenate(parts)))
    close(case.scores(grown), whole, 1e-7)
    close(case.scores(pieces[2].merge(pieces[0].merge(pieces[1]))), whole, 1e-7)


@law(FIXED)
def test_a_weight_is_a_number_of_rows(cls, families, data):
    case = draw_case(data, cls, families)
    weights = case.rng.integers(0, 4, len(case.y))
    weights[np.unique(case.y, return_index=True)[1]] += 1  # A class of no weight would stay listed.
    repeated = case.fit(np.repeat(np.arange(len(weights)), weights))
    close(case.scores(case.fit(weights=weights)), case.scores(repeated), 1e-7)


@law(EVERY)
def test_units_and_offsets_do_not_matter(cls, families, data):
    case = draw_case(data, cls, families)
    numeric = np.array([letter == "n" for letter in families])
    units = case.rng.choice([-1, 1], len(families)) * 10 ** case.rng.uniform(-30, 30, len(families))
    offsets = case.rng.uniform(-1e4, 1e4, len(families))
    X, new = (np.where(numeric, (t + offsets) * units, t) for t in (case.X, case.new))
    other = case._replace(X=X, new=new)
    close(other.scores(other.fit()), case.scores(case.fit()), 1e-7)


@law(FIXED)
def test_order_does_not_matter(cls, families, data):
    case = draw_case(data, cls, families)
    rows, columns = case.rng.permutation(len(case.y)), case.rng.permutation(len(families))
    case.agrees(case.fit(rows, columns=columns), columns)


@law(FIXED)
def test_a_missing_column_equals_the_marginal(cls, families, data):
    case = draw_case(data, cls, families, gaps=[0.0], small_class=False)
    if case.estimator.estimate == "predictive" and cls.kind != "naive":
        # The degrees of freedom of a predictive fit depend on how many columns it had.
        case.estimator.estimate = "unbiased"
    gone = data.draw(st.integers(0, len(families) - 1))
    case.new[:, gone] = np.nan
    kept = np.delete(np.arange(len(families)), gone)
    case.agrees(case.fit(columns=kept), kept)


@law(FIXED)
def test_reserved_classes_change_nothing(cls, families, data):
    case = draw_case(data, cls, families)
    model = case.blank().partial_fit(case.table(case.X), case.y, classes=[-1, *set(case.y)])
    whole = case.fit()
    close(case.scores(model), np.column_stack([np.zeros(8), case.scores(whole)]), 1e-7)
    assert model.model_.notes == whole.model_.notes


@law(EVERY)
def test_an_explanation_ends_at_the_posterior(cls, families, data):
    case = draw_case(data, cls, families)
    model, row = case.fit(), case.table(case.new)[0]
    told = model.explain({int(j): row[j] for j in case.rng.permutation(len(row))})
    close(told.posterior, case.scores(model)[0])
    for step in told.steps:
        joint = step.prior * step.likelihood
        close(step.posterior, joint / joint.sum())


@law(EVERY)
def test_a_saved_model_agrees(cls, families, tmp_path_factory, data):
    case, path = draw_case(data, cls, families), tmp_path_factory.getbasetemp() / "law.json"
    model = case.fit()
    model.save(path)
    loaded = culmen.load(path)
    assert (case.scores(loaded) == case.scores(model)).all()
    assert (loaded.typicality(case.table(case.new)) == model.typicality(case.table(case.new))).all()
