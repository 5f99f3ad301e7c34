"""Metrics, groups, samples, and what a study prints."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import culmen
from culmen import BayesClassifier, DataError, LinearDiscriminant, NaiveBayes, PerGroup, evaluate
from culmen.fitting.sources import Layout, Memory, Stream
from culmen.model.decide import is_sure
from culmen.model.recipe import make_recipe
from culmen.model.training import training_batch
from culmen.study.run import study

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")


@pytest.mark.parametrize("classes", [2, 3])
def test_metrics_equal_scikit_learns(classes):
    rng = np.random.default_rng(0)
    y, weights = np.arange(200) % classes, rng.integers(1, 4, 200)
    result = evaluate(NaiveBayes(), rng.poisson(3 + y[:, None], (200, 2)), y, sample_weight=weights)
    p, by = result.probabilities, {"sample_weight": weights}
    calls, scores = p.argmax(axis=1), p if classes > 2 else p[:, 1]
    assert result.accuracy == pytest.approx(metrics.accuracy_score(y, calls, **by))
    assert result.log_loss == pytest.approx(metrics.log_loss(y, p, **by))
    assert result.brier == pytest.approx(metrics.brier_score_loss(y, scores, **by))
    assert result.auc == pytest.approx(metrics.roc_auc_score(y, scores, multi_class="ovr", **by))
    assert (result.confusion[:, 1:].to_numpy() == metrics.confusion_matrix(y, calls, **by)).all()
    precision = metrics.precision_score(y, calls, average=None, **by)
    np.testing.assert_allclose(result.per_class["precision"], precision)
    test = binomtest(int(weights[calls == y].sum()), int(weights.sum()))
    assert result.accuracy_interval == pytest.approx(test.proportion_ci(method="wilson"))
    sure = is_sure(result.fitted, p, 0.6)
    assert sure.any() and p[sure].max(axis=1).min() >= 0.6
    step = result.coverage.row(1, named=True)
    assert step["called"] == weights[sure].sum()
    assert step["accuracy"] == pytest.approx(np.average((calls == y)[sure], weights=weights[sure]))
    bins = result.calibration
    assert (bins["rows"] * bins["accuracy"]).sum() == pytest.approx(weights[calls == y].sum())


def test_groups_are_held_out_whole(birds):
    table = birds.drop_nulls("mass")
    X, y = table.select("length", "depth").to_numpy(), table["species"].to_numpy()
    model = LinearDiscriminant(priors="uniform")
    expected = cross_val_predict(
        model, X, y, groups=table["year"], cv=LeaveOneGroupOut(), method="predict_proba"
    )
    np.testing.assert_allclose(evaluate(model, X, y, table["year"]).probabilities, expected)
    named = evaluate(model, table.select("length", "year", "depth"), y, groups="year")
    np.testing.assert_allclose(named.probabilities, expected)
    assert named.features == ["length", "depth"]
    assert "whole groups" in named.method


def test_groups_expose_a_model_that_only_knows_its_subjects():
    rng = np.random.default_rng(1)
    subject = np.repeat(np.arange(24), 8)
    X, y = rng.normal(size=(24, 20))[subject] + rng.normal(0, 0.05, (192, 20)), subject % 2
    naive, honest = (evaluate(LinearDiscriminant(), X, y, own) for own in (False, subject))
    assert naive.accuracy > 0.9 > 0.75 > honest.accuracy
    assert np.ptp(honest.accuracy_interval) > 0.3


@pytest.mark.parametrize("priors", [None, [1, 2, 3], {"Adelie": 1, "Chinstrap": 0, "Gentoo": 3}])
def test_folds_may_lack_a_class_or_a_level(birds, priors):
    X = birds.select("length", "depth", "island")
    result = evaluate(NaiveBayes(priors=priors), X, birds["species"], groups=birds["island"])
    np.testing.assert_allclose(result.probabilities.sum(axis=1), 1.0)
    assert result.per_class["recall"].to_list()[1:] == [0.0, 0.0]
    assert np.isfinite(result.log_loss)


def test_folds_share_out_the_repeats_of_a_frequency_table():
    X, y = pl.DataFrame({"kind": list("aabb")}), ["yes", "no", "yes", "no"]
    model = LinearDiscriminant()
    result = evaluate(model, X, y, select=1, sample_weight=[83, 17, 21, 79])
    assert result.method.startswith("10-fold")
    assert result.accuracy == pytest.approx(0.81)
    np.testing.assert_allclose(result.probabilities, result.model.predict_proba(X), atol=0.01)


def test_the_self_tuning_model_is_tuned_in_each_fold(measured):
    result = evaluate(BayesClassifier(), *measured)
    assert result.method.startswith("5-fold") and "tuning" in result.method
    assert isinstance(result.model, BayesClassifier)
    assert result.accuracy > 0.96


def test_unlabelled_rows_get_the_full_models_probabilities(sexing):
    X, y = sexing[0].drop("species"), sexing[1]
    model = LinearDiscriminant()
    result, idle = evaluate(model, X, y), y.is_null().to_numpy()
    np.testing.assert_allclose(result.probabilities[idle], result.model.predict_proba(X)[idle])
    assert result.scores.total == 333
    assert not model.__sklearn_is_fitted__()


@pytest.mark.parametrize("by", [None, "group"])
def test_a_weighted_sample_stands_for_its_table(by, monkeypatch):
    rng = np.random.default_rng(2)
    y = (np.arange(20_000) % 10 == 0) * 1
    X = pl.DataFrame({"x": rng.normal(2.0 * y)})
    X = X.with_columns(group=rng.choice(["a", "b"], len(y))) if by else X
    whole, recipe = training_batch(X, y), make_recipe("linear")
    monkeypatch.setattr("culmen.fitting.sample.ROWS", 2000)
    result = study(Stream([whole], Layout(whole.schema, by)), recipe)
    truth = study(Memory(whole, by), recipe)
    for key, model in truth.fitted.members.items():
        assert result.fitted.members[key].counts.tolist() == model.counts.tolist()
    assert result.counts == truth.counts == {0: 18_000, 1: 2000}
    assert "all 20,000 rows" in result.text() and 1900 < len(result.scores.codes) < 2900
    low, high = result.accuracy_interval
    assert low < truth.accuracy < high
    assert high - low > 2.5 * np.ptp(truth.accuracy_interval)


def test_tables_come_in_the_callers_library(measured):
    result = evaluate(NaiveBayes(), measured[0].to_pandas(), measured[1].to_pandas())
    for table in result.confusion, result.suspects, result.per_class, result.separation.table:
        assert isinstance(table, pd.DataFrame)
    assert pickle.loads(pickle.dumps(result)).accuracy == result.accuracy


def test_the_dimorphism_study_fits_one_screen(sexing):
    result = evaluate(PerGroup(LinearDiscriminant(priors="uniform"), "species"), *sexing)
    text = str(result)
    for words in "133 of 146", "60 of 68", "109 of 119", "most in Gentoo", "not established":
        assert words in " ".join(text.split())
    assert len(text.splitlines()) <= 26 and max(map(len, text.splitlines())) <= 100
    data = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert data["groups"]["Chinstrap"]["accuracy"] == pytest.approx(60 / 68)
    assert data["separation"]["established"] is False


def test_names_stay_text():
    y = np.array(["<b>x</b>", "\x1b[2Jy", "truth"])[np.arange(30) % 3]
    result = evaluate(NaiveBayes(), np.random.default_rng(3).normal(size=(30, 2)), y)
    assert "<b>" not in result._repr_html_() and "&lt;b&gt;" in result._repr_html_()
    assert "\x1b" not in str(result)
    assert result.confusion.shape == (3, 4)


def test_bad_requests_name_their_cause(measured):
    X, y = measured
    for words, options in [
        ("two or more", {"groups": np.zeros(342)}),
        ("3 values in groups", {"groups": [1, 2, 3]}),
        ("no column 'site'", {"groups": "site"}),
        ("from 1 to 4", {"select": 5}),
        ("from 1 to 4", {"select": 0}),
    ]:
        with pytest.raises(DataError, match=words):
            evaluate(NaiveBayes(), X, y, **options)
    with pytest.raises(DataError, match=r"not its class: \w+\(\), with brackets"):
        evaluate(NaiveBayes, X, y)
    with pytest.raises(DataError, match="one class"):
        evaluate(NaiveBayes(), X, np.zeros(342))
    with pytest.raises(DataError, match="no rows"):
        culmen.rank_features(NaiveBayes(), X, [None] * 342)


@pytest.mark.parametrize("seed", range(5))
def test_near_copies_are_found_in_two_columns_and_strangers_are_not(seed):
    rng, subject = np.random.default_rng(seed), np.repeat(np.arange(50), 5)
    X = rng.normal(size=(50, 2))[subject] + rng.normal(0, 0.05, (250, 2))
    assert "nearly identical" in evaluate(LinearDiscriminant(), X, subject % 2).method
    assert (
        "identical"
        not in evaluate(LinearDiscriminant(), rng.normal(size=(250, 2)), subject % 2).method
    )
