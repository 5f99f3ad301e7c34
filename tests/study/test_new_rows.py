"""A fitted model, scored as it is."""

import warnings

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

import culmen
from culmen import DataError, DataWarning, LinearDiscriminant, PerGroup, evaluate

MODELS = ["NaiveBayes", "LinearDiscriminant", "QuadraticDiscriminant", "BayesClassifier"]


@pytest.fixture(scope="module")
def seasons(birds):
    table = birds.select("species", "length", "depth", "flipper", "mass", "sex")
    return table.filter(birds["year"] < 2009), table.filter(birds["year"] == 2009)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("grouped", [False, True])
def test_it_gives_the_models_own_probabilities(seasons, name, grouped, tmp_path):
    old, new = seasons
    model = getattr(culmen, name)()
    model = (PerGroup(model, "species") if grouped else model).fit(old, "sex")
    found = evaluate(model, new, "sex", refit=False)
    chances, known = model.predict_proba(new), new["sex"].is_not_null()
    assert found.probabilities == pytest.approx(chances)
    assert found.log_loss == pytest.approx(
        metrics.log_loss(new["sex"].drop_nulls(), chances[known])
    )
    right = round(model.score(new, "sex") * known.sum())
    assert found.accuracy_interval == pytest.approx(
        proportion_confint(right, known.sum(), method="wilson")
    )
    assert found.learning_curve is None and found.to_dict()["permutation"]["p_value"] == 0.005
    assert not found.notes
    if name == "LinearDiscriminant":
        found.report(tmp_path / "new.html")
        page = (tmp_path / "new.html").read_text("utf-8")
        assert "fitted beforehand" in page and "could not be drawn" not in page


@pytest.mark.parametrize("name", MODELS)
def test_a_mix_up_of_old_and_new_rows_is_named(seasons, name):
    old, new = seasons
    model = getattr(culmen, name)().fit(old, "sex")
    with pytest.warns(DataWarning, match="fitted afresh.*refit=False"):
        evaluate(model, new, "sex")
    with pytest.warns(DataWarning, match="very rows that the model learnt from"):
        evaluate(model, old, "sex", refit=False)
    with warnings.catch_warnings():
        warnings.simplefilter("error", DataWarning)
        evaluate(model, new, "sex", refit=True)
        evaluate(model, old, "sex")


def test_labels_are_matched_as_categories_are(seasons):
    old, new = seasons
    model = LinearDiscriminant().fit(old, "sex")
    expected = evaluate(model, new, "sex", refit=False).accuracy
    assert evaluate(model, new, new["sex"].str.to_uppercase(), refit=False).accuracy == expected
    with pytest.warns(DataWarning, match="no class 'chick'"):
        found = evaluate(model, new, new["sex"].fill_null("chick"), refit=False)
    assert found.accuracy == expected and sum(found.unscored.values()) == 3
    with pytest.raises(DataError, match="model's classes are"):
        evaluate(model, new, new["species"], refit=False)


def test_rows_of_one_class_can_be_scored(seasons):
    old, new = seasons
    model, males = LinearDiscriminant().fit(old, "sex"), new.filter(sex="male")
    found = evaluate(model, males, "sex", refit=False)
    assert found.accuracy == model.score(males, "sex") and np.isnan(found.auc)
    assert found.to_dict()["roc"] == [] and "Accuracy" in str(found)


def test_subjects_widen_the_interval(seasons):
    old, new = seasons
    model, new = LinearDiscriminant().fit(old, "sex"), new.drop_nulls()
    ringed = pl.concat([new.with_columns(ring=pl.format("R{}", pl.row_index()))] * 4)
    once, often = (evaluate(model, rows, "sex", refit=False) for rows in (new, ringed))
    assert often.accuracy_interval == pytest.approx(once.accuracy_interval, abs=0.005)


def test_it_needs_a_fitted_model(seasons):
    with pytest.raises(DataError, match="give a fitted one"):
        evaluate(LinearDiscriminant(), seasons[0], "sex", refit=False)


def test_rows_of_one_class_get_a_report(seasons, tmp_path):
    old, new = seasons
    found = evaluate(
        LinearDiscriminant().fit(old, "sex"), new.filter(sex="male"), "sex", refit=False
    )
    found.report(tmp_path / "males.html")
    assert "could not be drawn" not in (tmp_path / "males.html").read_text("utf-8")


@pytest.mark.filterwarnings("ignore::culmen.DataWarning")
@pytest.mark.parametrize(
    "change", [pl.lit("chick").alias("sex"), pl.col(pl.Float64, pl.Int64) * None]
)
def test_a_group_that_cannot_be_scored_is_counted_apart(seasons, change):
    old, new = seasons
    model, gentoo = (
        PerGroup(LinearDiscriminant(), "species").fit(old, "sex"),
        pl.col("species") == "Gentoo",
    )
    rest = new.filter(~gentoo)
    found = evaluate(
        model, pl.concat([rest, new.filter(gentoo).with_columns(change)]), "sex", refit=False
    )
    assert found.accuracy == model.score(rest, "sex")
    assert list(found.parts) == ["Adelie", "Chinstrap"] and sum(found.unscored.values()) > 40


@pytest.mark.filterwarnings("ignore::culmen.DataWarning")
def test_a_report_on_the_training_rows_says_so_at_the_top(seasons, tmp_path):
    old = seasons[0]
    evaluate(LinearDiscriminant().fit(old, "sex"), old, "sex", refit=False).report(
        tmp_path / "it.html"
    )
    assert "On what look like its own training rows" in (tmp_path / "it.html").read_text("utf-8")
