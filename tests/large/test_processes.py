"""What an estimator takes with it into a pickle, a copy or another process."""

import copy
import pickle
from multiprocessing import Pipe

import numpy as np
import pytest

import culmen
from culmen import BayesClassifier, DataError, LinearDiscriminant, PerGroup, QuadraticDiscriminant

FULL = [LinearDiscriminant, QuadraticDiscriminant]


@pytest.fixture
def rows():
    """Row 7 has a gap, and no value that is its column's lowest or highest."""
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    X = rng.normal(size=(400, 3)) @ (np.eye(3) + 0.5) + y[:, None]
    X[rng.random(X.shape) < 0.1] = np.nan
    X[7] = 0.123456789, np.nan, 0.987654321
    return X, y


def stored(model):
    return pickle.loads(pickle.dumps(model))


def piped(model):
    near, far = Pipe()
    with near, far:
        near.send(model)
        return far.recv()


@pytest.mark.parametrize(
    "learn",
    [
        *(lambda X, y, make=make: make().fit(X, y) for make in (*FULL, BayesClassifier)),
        lambda X, y: LinearDiscriminant().partial_fit(X, y),
        lambda X, y: QuadraticDiscriminant().fit(X, y).with_priors([1, 9]),
        lambda X, y: QuadraticDiscriminant().fit(X, y).merge(QuadraticDiscriminant().fit(X, y)),
        lambda X, y: PerGroup(LinearDiscriminant(), 3).fit(np.c_[X, np.arange(400) // 200], y),
    ],
)
def test_a_pickle_holds_no_training_row(rows, learn):
    X, y = rows
    model = learn(X, y)
    data = pickle.dumps(model)
    assert X[7, 0].tobytes() not in data and X[7, 2].tobytes() not in data
    new = np.c_[X, y][:, : model.n_features_in_]
    np.testing.assert_array_equal(pickle.loads(data).predict_proba(new), model.predict_proba(new))


@pytest.mark.parametrize("make", FULL)
@pytest.mark.parametrize("carry", [piped, copy.deepcopy, lambda model: stored(model) and model])
def test_what_is_not_stored_still_merges_exactly(rows, assert_same, make, carry):
    X, y = rows
    first, second = carry(make().fit(X[:150], y[:150])), carry(make().fit(X[150:], y[150:]))
    assert_same(first.merge(second), make().fit(X, y))


@pytest.mark.parametrize("make", FULL)
def test_stored_models_with_gaps_merge_closely_or_not_at_all(rows, make):
    def halves(X, y):
        middle = len(y) // 2
        return (stored(make().fit(X[own], y[own])) for own in (slice(middle), slice(middle, None)))

    first, second = halves(*rows)
    with pytest.raises(DataError, match="filled for good"):
        first.merge(second)
    rng, y = np.random.default_rng(1), np.arange(6000) % 2
    X = rng.normal(size=(6000, 3)) @ (np.eye(3) + 0.5) + y[:, None]
    X[rng.random(X.shape) < 0.1] = np.nan
    first, second = halves(X, y)
    merged, whole = first.merge(second), make().fit(X, y)
    np.testing.assert_allclose(merged.predict_proba(X), whole.predict_proba(X), atol=0.02)


@pytest.mark.filterwarnings("ignore::culmen.DataWarning")
@pytest.mark.parametrize("make", FULL)
def test_a_stored_model_that_never_measured_a_column_is_not_mixed_in(rows, make, tmp_path):
    X, y = rows
    X[:200, :] = np.nan_to_num(X[:200])
    X[:200, 1] = np.nan
    blind = make().fit(X[:200], y[:200])
    blind.save(tmp_path / "blind.json")
    for old in stored(blind), culmen.load(tmp_path / "blind.json"):
        with pytest.raises(DataError, match="'x1' measured too seldom"):
            make().fit(X[200:], y[200:]).merge(old)
        with pytest.raises(DataError, match="'x1' measured too seldom"):
            old.partial_fit(X[200:], y[200:])
        np.testing.assert_array_equal(old.predict_proba(X), blind.predict_proba(X))
        old.partial_fit(X[:200], y[:200])
