"""Thresholds and interactions."""

import numpy as np
import polars as pl
import pytest
from engine.support import close
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

import culmen
from culmen import BayesClassifier
from culmen.families.trees import Trees
from culmen.tables.values import Columns
from culmen.tuning import sample

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")


def rules(rows, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X, plan = rng.random((rows, 8)), rng.integers(6, size=rows)
    y = ((X[:, 0] > 0.7) & (plan == 2)) | ((X[:, 1] < 0.3) ^ (X[:, 2] > 0.6))
    y = np.where(rng.random(rows) < 0.03, ~y, y) + (classes - 2) * (X[:, 3] > 0.8)
    return pl.DataFrame(X).with_columns(plan=np.array(list("abcdef"))[plan]), y


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("gaps", [0.0, 0.1])
def test_rules_are_learnt_as_well_as_by_boosting(classes, gaps):
    (X, y), rng = rules(6000, classes), np.random.default_rng(1)
    X = X.with_columns(
        pl.when(pl.Series(rng.random(6000) >= gaps)).then(name) for name in X.columns
    )
    coded = X.to_dummies("plan").to_numpy()
    model = BayesClassifier().fit(X[:3000], y[:3000])
    peer = HistGradientBoostingClassifier(random_state=0).fit(coded[:3000], y[:3000])
    ours, theirs = model.predict_proba(X[3000:]), peer.predict_proba(coded[3000:])
    assert "trees" in model.account_ and log_loss(y[3000:], ours) < log_loss(y[3000:], theirs)
    close(model.predict_proba(X.clear(1))[0], model.priors_)


def test_a_gap_is_the_average_of_both_ways():
    splits = {
        "parent": [0, 1, 0],
        "input": [0, 1, 2],
        "threshold": [0, 2, 5],
        "share": [0.25, 0.5, 0.1],
    }
    arrays = {name: np.array(values, float) for name, values in splits.items()}
    trees = Trees(("<=", "=", ">"), (3,), **arrays, value=np.array([[1.0, 10, 100, 1000]]))
    nan = np.nan
    rows = np.array(
        [[0, 2, 6], [1, 2, 6], [1, 3, 6], [0, 0, 5], [nan, 2, 6], [1, nan, 0], [0, 0, nan]]
    )
    found = trees.log_likelihood(Columns.of_matrix(rows))[:, :7] + trees.average[:, None]
    close(found, [[0] * 7, [1, 10, 100, 1000, 7.75, 55, 900.1]])
    counts = trees.tally(Columns.of_matrix(rows), np.array([0, 0, 0, 0, 1, 1, -1]), np.full(7, 2.0))
    close(counts, [[2, 2, 2, 2], [0.5, 2.5, 1, 0]])


@pytest.mark.parametrize("rows", [600, 5000])
def test_row_order_column_order_and_units_change_nothing_even_past_the_sample(rows, monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 3000)
    (X, y), order = rules(rows), np.random.default_rng(0).permutation(rows)
    other = X.select(X.columns[::-1]).with_columns(pl.col("column_1") * -1e3 + 7)
    first = BayesClassifier().fit(X, y)
    assert "trees" in first.account_
    close(
        BayesClassifier().fit(other[order], y[order]).predict_proba(other[order[:9]]),
        first.predict_proba(X[order[:9]]),
        1e-6,
    )


def test_copies_in_a_large_table_earn_no_confidence(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 3000)
    rng = np.random.default_rng(0)
    X, y = np.repeat(rng.normal(size=(400, 4)), 20, axis=0), np.repeat(np.arange(400) % 2, 20)
    assert (
        BayesClassifier().fit(X, y).predict_proba(rng.normal(size=(200, 4))).max(axis=1).mean()
        < 0.6
    )


def test_a_column_that_is_mostly_zero_is_ranked_by_what_it_tells():
    rng, y = np.random.default_rng(0), np.arange(3000) % 2
    gain = np.where(rng.random(3000) < 0.02 + 0.4 * y, rng.lognormal(3 + y, 1.5), 0.0)
    X = pl.DataFrame({"weak": rng.normal(0.4 * y), "gain": gain, "noise": rng.normal(size=3000)})
    ranked = culmen.rank_features(BayesClassifier(), X, y, size=1)
    assert ranked["features"].to_list() == [["gain"], ["weak"], ["noise"]]
    alone = culmen.evaluate(BayesClassifier(), X.select("gain"), y)
    assert ranked["log_loss"][0] == pytest.approx(alone.log_loss, rel=0.03)
