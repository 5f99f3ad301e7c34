"""Calls, abstentions, and rows that fit no class."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import kstest

from culmen import BayesClassifier, DataError, LinearDiscriminant, NaiveBayes, QuadraticDiscriminant

KINDS = [NaiveBayes, LinearDiscriminant, QuadraticDiscriminant]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("estimate", ["unbiased", "mle", "predictive"])
@pytest.mark.parametrize("gaps", [0.0, 0.3])
def test_typicality_is_uniform_with_ten_rows_a_class(kind, estimate, gaps):
    rng, y, found = np.random.default_rng(0), np.arange(20) % 2, []
    mixing = np.eye(4) if kind is NaiveBayes else rng.normal(size=(4, 4))
    for _ in range(300):
        model = kind(estimate=estimate).fit(rng.normal(size=(20, 4)) @ mixing + y[:, None], y)
        fresh = rng.normal(size=(20, 4)) @ mixing
        fresh[:, 1:][rng.random((20, 3)) < gaps] = np.nan
        found.append(model.typicality(fresh)[:, 0])
    assert kstest(np.ravel(found), "uniform").statistic < 0.035
    assert np.mean(np.array(found) < 0.05) == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("kind", KINDS)
def test_typicality_is_uniform_after_training_with_gaps(kind):
    rng, y, found = np.random.default_rng(1), np.arange(80) % 2, []
    for _ in range(100):
        X = rng.normal(size=(80, 4))
        X[rng.random(X.shape) < 0.2] = np.nan
        found.append(kind().fit(X, y).typicality(rng.normal(size=(60, 4)))[:, 0])
    assert kstest(np.ravel(found), "uniform").statistic < 0.05
    assert np.mean(np.array(found) < 0.05) == pytest.approx(0.05, abs=0.025)


@pytest.mark.parametrize("kind", [*KINDS, BayesClassifier])
def test_wrong_units_and_swapped_columns_are_atypical(measured, kind):
    X, y = measured
    model = kind().fit(X, y)
    assert (model.decide(X)["status"] == "atypical").sum() <= 1
    for wrong in [
        X.with_columns(pl.col("mass") / 1000),
        X.with_columns(mass=30_000),
        X.with_columns(length="depth", depth="length"),
    ]:
        table = model.decide(wrong)
        assert (table["status"] == "atypical").all()
        assert table["decision"].is_null().all()
    assert model.explain(X[0].with_columns(mass=30_000)).out_of_line == ("mass",)


def test_certainty_and_no_data(measured):
    X, y = measured
    model = NaiveBayes().fit(X, y)
    table = model.decide(X, certainty=0.99).filter(pl.col("status") != "atypical")
    assert table.filter(status="called")["probability"].min() >= 0.99
    assert table.filter(status="undecided")["probability"].max() < 0.993
    assert (table["decision"].is_null() == (table["status"] == "undecided")).all()
    empty = model.decide(np.full((1, 4), np.nan)).row(0)
    assert empty[:3] == (None, "no_data", "Adelie") and empty[4] is None
    assert empty[5:] == pytest.approx(model.priors_)
    with pytest.raises(DataError, match="from 0 to 1"):
        model.decide(X, certainty=95)


def test_costs_choose_the_least_expected_loss(measured):
    X, y = measured[0].select("flipper"), measured[1]
    model, costs = NaiveBayes().fit(X, y), np.array([[0, 1, 1], [9, 0, 1], [1, 1, 0]])
    table = model.decide(X, costs=costs)
    expected = model.classes_[(model.predict_proba(X) @ costs).argmin(axis=1)]
    assert table["decision"].to_list() == expected.tolist() != table["likeliest"].to_list()
    assert model.decide(X, costs={"Chinstrap": {"Adelie": 9}}).equals(table)
    never = model.with_priors([1, 0, 1]).decide(X, costs=[[0, 0.1, 1], [1, 0, 1], [1, 0.1, 0]])
    assert "Chinstrap" not in never["decision"]
    with pytest.raises(DataError, match="3 x 3"):
        model.decide(X, costs=[[0, 1], [1, 0]])
