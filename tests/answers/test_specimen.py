"""One row: its likeliest classes, what its measurements are worth, and what to measure next."""

import json

import numpy as np
import polars as pl
import pytest
from engine.support import close
from matplotlib.figure import Figure
from scipy import integrate, spatial, special, stats

import culmen
from culmen import BayesClassifier, LinearDiscriminant, NaiveBayes, QuadraticDiscriminant

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")
every_model = pytest.mark.parametrize(
    "kind", [NaiveBayes, LinearDiscriminant, QuadraticDiscriminant, BayesClassifier]
)
BIRDS = culmen.penguins().drop("year", "sex", "island")
BIRD = {"flipper_length_mm": 197, "bill_depth_mm": 17.0}


def crowd(rng, rows, classes=12, width=10):
    y = np.arange(rows) % classes
    means = np.random.default_rng(1).normal(0, 0.6, (classes, width))
    return pl.DataFrame(means[y] + rng.normal(size=(rows, width))), y


@every_model
def test_the_ranking_agrees_with_the_models_other_answers(kind):
    model, row = kind().fit(BIRDS, "species"), pl.DataFrame(BIRD)
    ranking = model.explain(BIRD).ranking
    order = np.argsort(-model.predict_proba(row)[0])
    assert [c.label for c in ranking] == model.classes_[order].tolist()
    figures = model.predict_proba(row), *model.predict_interval(row), model.typicality(row)
    close(
        [[c.probability, c.low, c.high, c.typicality] for c in ranking], np.vstack(figures).T[order]
    )


def test_the_distance_is_mahalanobiss():
    model = QuadraticDiscriminant().fit(BIRDS, "species")
    cells = BIRDS.filter(species="Gentoo").select(BIRD.keys()).drop_nulls().to_numpy()
    expected = spatial.distance.mahalanobis(
        [*BIRD.values()], cells.mean(0), np.linalg.inv(np.cov(cells.T))
    )
    assert {c.label: c.distance for c in model.explain(BIRD).ranking}["Gentoo"] == pytest.approx(
        expected
    )


def test_many_classes_print_in_a_screen():
    X, y = crowd(np.random.default_rng(0), 900, 30)
    explanation = LinearDiscriminant().fit(X, y).explain(X[0, :8].row(0, named=True))
    assert len(repr(explanation).splitlines()) < 28 and "(25 more)" in repr(explanation)
    assert len(json.loads(json.dumps(explanation.to_dict(), allow_nan=False))["ranking"]) == 30


def test_known_parameters_give_the_exact_accuracy_and_gain():
    model = NaiveBayes.from_params(
        means={0: {"a": 0, "b": 0, "c": 0}, 1: {"a": 1, "b": 2, "c": 0}}, sds=1
    )
    assert model.explain({"a": 3}).expected_accuracy == pytest.approx(
        stats.norm.cdf(0.5), abs=0.015
    )
    assert model.explain({}).expected_accuracy == 0.5
    left = integrate.quad(lambda x: -stats.norm.pdf(x) * special.log_expit(2 - 2 * x), -9, 9)[0]
    explanation = model.explain({"a": 0.5})
    assert explanation.next == ["b", "c"]
    close(list(explanation.gains.values()), [1 - left / np.log(2), 0], 0.04)


@every_model
@pytest.mark.parametrize("width", [2, 5, 10])
def test_the_expected_accuracy_is_that_on_new_rows(kind, width):
    rng = np.random.default_rng(0)
    model, (new, y) = kind().fit(*crowd(rng, 600)), crowd(rng, 6_000)
    expected = model.explain(new[0, :width].row(0, named=True)).expected_accuracy
    assert expected == pytest.approx(model.score(new[:, :width], y), abs=0.05)


@pytest.mark.parametrize("kind", [LinearDiscriminant, QuadraticDiscriminant, BayesClassifier])
def test_next_passes_over_a_column_that_repeats_what_is_known(kind):
    rng, y = np.random.default_rng(0), np.arange(1_000) % 2
    left = 2 * y + rng.normal(size=1_000)
    X = pl.DataFrame(
        {
            "left": left,
            "right": left + rng.normal(0, 0.1, 1_000),
            "other": y + rng.normal(size=1_000),
        }
    )
    model = kind().fit(X, y)
    assert model.explain({}).next[2] == "other" and model.explain({"left": 1}).next == [
        "other",
        "right",
    ]
    assert model.explain(X[0]).next == []


@every_model
def test_next_depends_on_which_classes_are_in_doubt(kind):
    model = kind().fit(culmen.penguins().drop("year", "sex"), "species")
    assert model.explain({"flipper": 190}).next[0] == "bill_length_mm"
    assert model.explain({"bill_length": 50}).next[0] != "body_mass_g"
    assert "Measure next" in repr(model.explain({"flipper": 190}))


def test_of_very_many_columns_the_telling_ones_are_found():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = rng.normal(size=(200, 300))
    X[:, 217] += 2 * y
    found = NaiveBayes().fit(X, y).explain({0: 0.0}).next
    assert found[0] == "x217" and len(found) == 100


@pytest.mark.parametrize("kind", [LinearDiscriminant, BayesClassifier])
def test_the_canonical_plot_marks_it(kind):
    model, row = kind().fit(BIRDS, "species"), pl.DataFrame(BIRD)
    expected = LinearDiscriminant().fit(BIRDS, "species").transform(row)
    for point in (BIRD, model.explain(BIRD)):
        ax = culmen.plot.canonical(model, BIRDS, "species", point=point, ax=Figure().subplots())
        (star,) = (line for line in ax.lines if line.get_marker() == "*")
        close(star.get_xydata(), expected, 1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_a_model_that_has_learnt_its_rows_by_heart_expects_no_more_than_chance(seed):
    X = np.random.default_rng(seed).normal(size=(40, 20))
    assert QuadraticDiscriminant().fit(X, np.arange(40) % 2).explain(X[0]).expected_accuracy < 0.65
