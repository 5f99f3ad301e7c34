"""What one process pickles must work in another, whose vectors may be of another width."""

import pickle
import sys

import numpy as np
import pytest

import culmen
from culmen.families.normal.em import OpenMoments
from culmen.fitting.plan import plan_for
from culmen.kernels.lanes import WIDTH
from culmen.model.recipe import make_recipe
from culmen.model.training import training_batch
from culmen.study.canonical import canonical


@pytest.fixture(scope="module")
def rows():
    """Each class is two correlated clumps, so the default model splits it, and fills gaps."""
    rng = np.random.default_rng(0)
    y, side = rng.integers(0, 2, (2, 600))
    X = rng.normal(size=(600, 3)) @ (np.eye(3) + 0.8)
    X[:, 0] += 9 * side
    X[:, 1] += 9 * (side ^ y)
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, y


def pad_to(width, monkeypatch):
    """Kernels keep their width, and can read any multiple of it."""
    for name, module in list(sys.modules.items()):
        if name.startswith(("culmen.families", "culmen.tuning")) and hasattr(module, "WIDTH"):
            monkeypatch.setattr(module, "WIDTH", width)


def plan(X, y):
    batch = training_batch(X, y)
    found = plan_for(make_recipe("auto"), batch)
    assert any(getattr(part, "splits", ()) for part in found.blend.components)
    return found, lambda own: own.estimate(own.summarize(batch)).posterior(batch.values)


def guide(X, y):
    moments = OpenMoments.of(training_batch(X, y), pooled=False)
    return next(moments.rounds()), lambda own: moments.expectation()(own).scatter


def analysis(X, y):
    model = culmen.LinearDiscriminant().fit(X, y).model_
    return canonical(model), lambda own: own.scores(training_batch(X, y).values)


def estimator(X, y):
    X = {"a": X[:, 0], "b": X[:, 1], "site": np.where(np.arange(len(y)) % 5, "north", "south")}
    model = culmen.QuadraticDiscriminant().fit(X, y)
    return model, lambda own: own.predict_proba(X)


@pytest.mark.parametrize("make", [plan, guide, analysis, estimator])
def test_a_pickle_is_the_same_at_any_width(rows, monkeypatch, make):
    pickles, answers = [], []
    for width in (2 * WIDTH, WIDTH):
        pad_to(width, monkeypatch)
        thing, use = make(*rows)
        answers.append(use(thing))  # Whatever is worked out on first use is now there.
        pickles.append(pickle.dumps(thing))
    assert len(pickles[0]) == len(pickles[1])
    np.testing.assert_array_equal(use(pickle.loads(pickles[0])), answers[1])
