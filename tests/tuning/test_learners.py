"""Every learner of the default model, alone and with the weight forced on it."""

import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from engine.support import close

import culmen
from culmen.tuning import auto
from culmen.tuning.stacking import Stack

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")


@pytest.fixture(scope="module")
def table():
    rng, y = np.random.default_rng(0), np.arange(900) % 3
    blank = rng.random((900, 3)) < np.where(np.eye(3)[y], 0.7, 0.05)
    cells = np.where(blank, np.nan, rng.normal(y[:, None], 1, (900, 3)))
    sites = np.array(list("pqrs"))[y + rng.integers(2, size=900)]
    counts = rng.poisson(np.array([[9, 1], [5, 5], [1, 9]])[y]).T
    table = pl.DataFrame(cells, list("abc"), nan_to_null=True)
    return table.with_columns(site=sites, d=counts[0], e=counts[1], y=y)


@pytest.fixture(params=auto.LEARNERS)
def fit(request, monkeypatch):
    def fit(table, weight=0.5):
        def forced(validation, scores, floors):
            weights = np.full(len(scores), weight / len(scores))
            return Stack(weights, weights, np.zeros(len(validation.sizes)))

        monkeypatch.setattr(auto, "LEARNERS", (request.param,))
        monkeypatch.setattr(auto, "stack", forced)
        return culmen.BayesClassifier(families=dict.fromkeys("de", "multinomial")).fit(table, "y")

    return fit


def test_its_evidence_follows_its_weight(fit, table):
    half, whole = (fit(table, weight).predict_log_proba(table) for weight in (0.5, 1.0))
    close(2 * np.diff(half), np.diff(whole), 1e-8)
    assert np.mean(whole.argmax(axis=1) == table["y"].to_numpy()) > 0.6
    close(fit(table, 0.0).predict_proba(table), 1 / 3)


def test_the_account_names_it_only_if_it_has_weight(fit, table):
    assert "priors alone" not in fit(table).account_
    assert "priors alone" in fit(table, 0.0).account_


def test_it_learns_the_same_from_any_parts(fit, table, monkeypatch):
    monkeypatch.setattr("culmen.fitting.sample.ROWS", 300)
    by_site = table.sort("site", descending=True).lazy()
    whole = fit(by_site)
    monkeypatch.setattr("culmen.fitting.lazy.PART_CELLS", 1)
    close(fit(by_site).predict_proba(table), whole.predict_proba(table), 1e-8)


def test_it_is_saved_explained_and_exported(fit, table, tmp_path):
    fit(table).save(tmp_path / "m.json")
    model, X = culmen.load(tmp_path / "m.json"), table.drop("y")[:40]
    close(model.explain(X[0]).posterior, model.predict_proba(X)[0])
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (a, b, c, site, d, e)")
        database.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?)", X.rows())
        scored = [row[-3:] for row in database.execute(model.to_sql("t"))]
    close(scored, fit(table).predict_proba(X), 1e-9)
