"""How far apart classes are, and canonical analysis."""

import numpy as np
import polars as pl
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from culmen import DataError, LinearDiscriminant, NaiveBayes, separation

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")


def test_penguin_dimorphism(sexing):
    result = separation(*sexing, by="species")
    table = result.table
    assert table.select("group", pl.col("distance", "low", "high").round(2)).rows() == [
        ("Gentoo", 3.04, 2.53, 3.62),
        ("Adelie", 2.52, 2.10, 2.99),
        ("Chinstrap", 2.46, 1.84, 3.16),
    ]
    assert table["ranks_first"][0] == pytest.approx(0.86, abs=0.02)
    assert not result.established and "not established" in result.verdict
    X, y = sexing
    assert separation(X.drop("species"), y, X["species"].to_numpy()).table.equals(table)


def test_differences_by_measurement(birds, sexing):
    table = separation(*sexing, by="species").measurements
    row = table.filter(group="Adelie", measurement="mass").row(0, named=True)
    female, male = (birds.filter(species="Adelie", sex=sex)["mass"] for sex in ("female", "male"))
    step = male.mean() - female.mean()
    assert row["percent"] == pytest.approx(100 * step / female.mean())
    assert row["effect_size"] == pytest.approx(step / np.sqrt((male.var() + female.var()) / 2))


@pytest.mark.parametrize("truth", [1.5, 40.0])
def test_the_distance_is_unbiased_and_its_interval_covers(truth):
    rng, y = np.random.default_rng(0), np.arange(30) % 2
    tables = rng.normal(size=(300, 30, 5)) + np.outer(y, [truth, 0, 0, 0, 0])
    found = [separation(X, y).distances[0] for X in tables]
    assert np.mean([own.distance**2 for own in found]) == pytest.approx(truth**2, rel=0.07)
    assert np.mean([own.low < truth < own.high for own in found]) == pytest.approx(0.95, abs=0.03)


def test_a_clear_leader_is_established_and_a_tiny_group_is_not_ranked():
    y, by = np.arange(204) % 2, np.repeat(["far", "near", "tiny"], [100, 100, 4])
    X = np.random.default_rng(1).normal(size=(204, 3)) + (3 * y * (by == "far"))[:, None]
    result = separation(X, y, by)
    assert result.established and "not established" not in str(result)
    assert result.table["group"].to_list() == ["far", "near", "tiny"]
    assert result.table["distance"][2] is None and "too few rows" in str(result)


@pytest.mark.parametrize(
    ("table", "wilks"), [("penguins", 0.018785430460987389), ("iris", 0.023438630650878204)]
)
def test_canonical_analysis_equals_rs(tables, reference, table, wilks):
    found = LinearDiscriminant().fit(*tables[table]).canonical_
    scaling = reference(f"{table}_lda_scaling")[:, 1:].to_numpy()
    np.testing.assert_allclose(found.raw * np.sign(found.raw[0] * scaling[0]), scaling, 1e-10)
    trace = reference(f"{table}_lda_trace")["proportion_of_trace"]
    np.testing.assert_allclose(found.proportions, trace, 1e-10)
    assert found.wilks_lambda == pytest.approx(wilks, rel=1e-10)
    assert found.table["wilks_lambda"][0] == pytest.approx(wilks, rel=1e-10)


def test_canonical_scores_have_the_stated_moments(tables):
    X, y = tables["iris"]
    model = LinearDiscriminant()
    scores, found = model.fit_transform(X, y), model.canonical_
    np.testing.assert_allclose(scores, X @ found.raw + found.constants, atol=1e-12)
    within, residuals = scores - found.centroids[y], X - model.means_[y]
    np.testing.assert_allclose(within.T @ within / 147, np.eye(2), atol=1e-12)
    np.testing.assert_allclose(np.corrcoef(residuals.T, within.T)[:4, 4:], found.structure)
    np.testing.assert_allclose(found.standardised.T, found.raw.T * residuals.std(axis=0, ddof=3))
    np.testing.assert_allclose(1 - within.var(axis=0) / scores.var(axis=0), found.correlations**2)
    assert "wilks_lambda" in str(found) and "<table>" in found._repr_html_()


def test_a_gap_gets_the_score_that_the_other_columns_predict(tables):
    X, y = tables["iris"]
    model, gappy = LinearDiscriminant().fit(X, y), X.copy()
    gappy[:, 3], gappy[0] = np.nan, np.nan
    scores = model.transform(gappy)
    np.testing.assert_allclose(scores[0], 0.0, atol=1e-12)
    assert np.corrcoef(scores[1:, 0], model.transform(X)[1:, 0])[0, 1] > 0.99


def test_transform_in_a_pipeline(measured):
    X, y = measured[0].to_pandas(), measured[1].to_pandas()
    steps = make_pipeline(LinearDiscriminant(), NaiveBayes()).set_output(transform="pandas")
    assert steps.fit(X, y).score(X, y) > 0.97
    assert steps[-1].feature_names_in_.tolist() == ["LD1", "LD2"]


def test_categories_alone_have_no_canonical_analysis(birds):
    model = LinearDiscriminant().fit(birds.select("island"), birds["species"])
    assert not hasattr(model, "canonical_")
    with pytest.raises(DataError, match="numeric column"):
        model.transform(birds)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_transformer_passes_scikit_learns_checks():
    results = check_estimator(LinearDiscriminant(), on_fail=None)
    # The checks of a classifier are in tests/engine.
    statuses = [own["status"] for own in results if "transformer" in own["check_name"]]
    assert len(statuses) >= 4 and set(statuses) == {"passed"}
