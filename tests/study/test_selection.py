"""Ranking columns, and honest accuracy after choosing them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import culmen
from culmen import LinearDiscriminant, NaiveBayes, QuadraticDiscriminant, evaluate, rank_features

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")
KINDS = [NaiveBayes, LinearDiscriminant, QuadraticDiscriminant]


def with_category(birds, kind, first, *others):
    """In the linear model a category is a correlated column, so its gaps would make EM run."""
    sex = pl.when(pl.col(first).is_not_null()).then(pl.col("sex").fill_null("unsexed")).alias("sex")
    return birds.select(first, sex if kind is LinearDiscriminant else "sex", *others)


def agrees_with_evaluate(model, X, y, **options):
    ranking = rank_features(model, X, y, **options)
    assert len(ranking) == 2 ** X.shape[1] - 1
    assert ranking["log_loss"].round(11).is_sorted()
    measured = X.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    for row in ranking.iter_rows(named=True):
        alone = evaluate(model, X.select(row["features"]), y, **options)
        # Every subset answers for the same rows, also those that it knows nothing of.
        weights = alone.batch.row_weights * measured
        chances, codes = alone.probabilities, alone.batch.codes
        losses = -np.log(np.maximum(chances[np.arange(len(codes)), codes], 1e-15))
        assert row["log_loss"] == pytest.approx(np.average(losses, weights=weights), abs=1e-9)
        right = chances.argmax(axis=1) == codes
        assert row["accuracy"] == pytest.approx(np.average(right, weights=weights))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("estimate", ["unbiased", "mle", "predictive"])
def test_every_subset_scores_as_it_does_alone(birds, kind, estimate):
    X, weights = with_category(birds, kind, "length", "depth", "mass"), np.arange(344) % 3
    options = {"sample_weight": weights, "groups": False}
    agrees_with_evaluate(kind(estimate=estimate), X, birds["species"], **options)


@pytest.mark.parametrize("kind", KINDS)
def test_subsets_are_ranked_by_whole_groups(birds, kind):
    X = with_category(birds, kind, "length", "depth")
    agrees_with_evaluate(kind(), X, birds["species"], groups=birds["year"])


def test_ranking_with_gaps_is_close_and_says_so(measured):
    X = measured[0].to_numpy().copy()
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    ranking = rank_features(LinearDiscriminant(), X, measured[1], 4).row(0, named=True)
    assert "approximate" in ranking["method"]
    folded = evaluate(LinearDiscriminant(), X, measured[1]).log_loss
    assert ranking["log_loss"] == pytest.approx(folded, rel=0.15)


@pytest.mark.parametrize("kind", KINDS)
def test_copies_constants_and_tiny_classes_do_no_harm(kind):
    rng = np.random.default_rng(1)
    y = np.repeat([0, 1, 2, 3], [40, 40, 2, 1])
    good = rng.normal(4.0 * y)
    X = pd.DataFrame({"flat": 3.0, "good": good, "copy": good, "half": rng.poisson(y == 0)})
    ranking = rank_features(kind(), X.assign(empty=np.nan), y)
    assert np.isfinite(ranking["log_loss"]).all()
    best = set(ranking["features"][0])
    assert best & {"good", "copy"} and not best & {"flat", "empty"}


@pytest.mark.parametrize("size", [4, None])
def test_a_wide_table_is_searched_greedily(size):
    rng = np.random.default_rng(2)
    y, X = np.arange(300) % 2, rng.normal(size=(300, 80))
    X[:, [5, 17, 40, 66]] += y[:, None]
    best = rank_features(LinearDiscriminant(), X, y, size).row(0, named=True)
    assert "greedy" in best["method"]
    assert {"x5", "x17", "x40", "x66"} <= set(best["features"])


def test_pure_noise_averages_chance():
    rng, y = np.random.default_rng(3), np.arange(30) % 2
    tables = rng.normal(size=(80, 30, 8))
    honest = [evaluate(LinearDiscriminant(), X, y, select=2) for X in tables]
    flattering = [rank_features(LinearDiscriminant(), X, y, 2)["accuracy"][0] for X in tables]
    assert np.mean([own.accuracy for own in honest]) == pytest.approx(0.5, abs=0.04)
    assert np.mean(flattering) > 0.6
    assert np.mean([own.selection.stability for own in honest]) < 0.4


def test_gentoos_best_pair(birds):
    gentoo = birds.filter(species="Gentoo")
    X = gentoo.select("length", "depth", "flipper", "mass")
    result = evaluate(LinearDiscriminant(priors="uniform"), X, gentoo["sex"], select=2)
    assert result.features == ["depth", "mass"]
    assert result.selection.stability > 0.6
    logs = result.model.predict_log_proba({"depth": [0.0, 1, 0], "mass": [0.0, 0, 1]})
    constant, depth, mass = logs[:, 1] - logs[:, 0]
    found = depth - constant, mass - constant, constant
    assert found == pytest.approx((2.4782, 0.007446, -74.96), rel=1e-4)


def test_a_model_selected_from_an_array_takes_whole_rows(tables, tmp_path):
    X, y = tables["iris"]
    result = evaluate(LinearDiscriminant(), X, y, select=2)
    columns = [int(name[1:]) for name in result.features]
    result.model.save(tmp_path / "m.json")
    expected = LinearDiscriminant().fit(X[:, columns], y).predict_proba(X[:, columns])
    np.testing.assert_allclose(culmen.load(tmp_path / "m.json").predict_proba(X), expected)


def test_the_self_tuning_model_is_ranked_by_a_fixed_one(measured):
    ranking = rank_features(culmen.BayesClassifier(), *measured, size=2)
    assert "under a fixed model" in ranking["method"][0]
    assert "length" in ranking["features"][0]
