"""Categories as 0/1 columns in the linear model, and redundant columns that stand in."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from engine.support import ESTIMATES, close

import culmen
from culmen import LinearDiscriminant, QuadraticDiscriminant


def colonies(gaps=0.0, levels=4, rows=240):
    """Colonies differ in size far more than the sexes do."""
    rng = np.random.default_rng(0)
    y, colony = np.arange(rows) % 2, rng.integers(levels, size=rows)
    X = pd.DataFrame(rng.normal(size=(rows, 2)) + (3 * y + 5 * colony)[:, None], columns=["a", "b"])
    X["colony"] = np.array([f"c{own:02}" for own in range(levels)], object)[colony]
    X["adult"] = np.where(rng.random(rows) < 0.4 + 0.2 * y, "yes", "no").astype(object)
    return X.mask(rng.random(X.shape) < gaps), y


def as_numbers(X):
    text = [name for name in ("colony", "adult") if name in X]
    parts = [
        pd.get_dummies(X[name], drop_first=True, dtype=float).mask(X[name].isna()) for name in text
    ]
    return pd.concat([X.drop(columns=text), *parts], axis=1)


@pytest.mark.parametrize("estimate", ESTIMATES)
@pytest.mark.parametrize("gaps", [0.0, 0.1])
@pytest.mark.parametrize("columns", [["a", "colony", "b", "adult"], ["colony", "adult"]])
def test_a_category_acts_as_its_indicators(estimate, gaps, columns):
    X, y = colonies(gaps)
    X, make = X[columns], lambda: LinearDiscriminant(estimate=estimate)
    twin = as_numbers(X)
    close(make().fit(X, y).predict_proba(X), make().fit(twin, y).predict_proba(twin), 1e-9)
    held_out = (culmen.evaluate(make(), own, y).probabilities for own in (X, twin))
    close(*held_out, 1e-8)


def test_it_allows_for_the_colony():
    assert culmen.evaluate(LinearDiscriminant(), *colonies()).accuracy > 0.95


@pytest.mark.parametrize("levels", [4, 23])
@pytest.mark.parametrize("gaps", [0.0, 0.1])
def test_levels_may_arrive_late_and_grow_too_many(levels, gaps):
    X, y = colonies(gaps, levels)
    order = np.argsort(X["colony"].fillna("z").to_numpy(), kind="stable")[::-1]
    model, whole = LinearDiscriminant(), LinearDiscriminant().fit(X, y)
    for rows in np.array_split(order, 30):
        model.partial_fit(X.iloc[rows], y[rows])
    assert ("colony" in whole.model_.indicators) == (levels <= 20)
    close(model.predict_proba(X), whole.predict_proba(X), 1e-8)


def test_passes_over_a_stream_give_the_same_model(monkeypatch):
    monkeypatch.setattr("culmen.fitting.tally.HELD_BYTES", 0)
    monkeypatch.setattr("culmen.fitting.lazy.PART_CELLS", 1)
    X, y = colonies(0.1, rows=900)
    table = pl.from_pandas(X.assign(y=y)).sort("colony", descending=True)
    streamed = LinearDiscriminant().fit(table.lazy(), "y")
    close(streamed.predict_proba(X), LinearDiscriminant().fit(X, y).predict_proba(X), 1e-8)


def test_a_saved_model_learns_a_new_first_level(tmp_path):
    X, y = colonies()
    late = (X["colony"] == "c00").to_numpy()
    LinearDiscriminant().fit(X[~late], y[~late]).save(tmp_path / "m.json")
    grown = culmen.load(tmp_path / "m.json").partial_fit(X[late], y[late])
    close(grown.predict_proba(X), LinearDiscriminant().fit(X, y).predict_proba(X))


@pytest.mark.parametrize("kind", [LinearDiscriminant, QuadraticDiscriminant])
@pytest.mark.parametrize("estimate", ["unbiased", "mle"])
@pytest.mark.parametrize("given", [["mean"], ["left", "mean"], ["twice", "mean", "wing"]])
def test_a_redundant_column_stands_in(kind, estimate, given, tmp_path, quiet):
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    X = pd.DataFrame(rng.normal(size=(120, 3)) + y[:, None] + 40, columns=["left", "right", "wing"])
    X = X.assign(mean=(X.left + X.right) / 2, twice=X.left + X.right + 1)
    kind(estimate=estimate).fit(X, y).save(tmp_path / "m.json")
    model, own = culmen.load(tmp_path / "m.json"), [name for name in given if name != "twice"]
    alone = kind(estimate=estimate).fit(X[own], y)
    close(model.predict_proba(X[given]), alone.predict_proba(X), 1e-4)
    close(model.typicality(X[given]), alone.typicality(X), 1e-4)
    assert model.explain({"mean": 41}).status == "called"
    close(model.predict_proba(X), kind(estimate=estimate).fit(X.iloc[:, :3], y).predict_proba(X))
