"""Credible intervals hold the truth as often as they say, and obey the usual laws."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from engine.support import close
from scipy import special, stats

import culmen
from culmen import BayesClassifier, DataError, LinearDiscriminant, NaiveBayes, QuadraticDiscriminant
from culmen.model import posterior

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")
TEXTBOOK = [NaiveBayes, LinearDiscriminant, QuadraticDiscriminant]
every_model = pytest.mark.parametrize("kind", [*TEXTBOOK, BayesClassifier])
BIRDS = culmen.penguins().drop("year", "sex")
MEANS = np.array([[0.0, 0.0, 0.0], [1.5, 1.0, 0.0]])
SHARED = 0.5 + 0.5 * np.eye(3)
SPREADS = {
    NaiveBayes: [np.eye(3), np.diag([2, 0.5, 1])],
    LinearDiscriminant: [SHARED, SHARED],
    QuadraticDiscriminant: [SHARED, np.diag([2, 0.5, 1])],
    BayesClassifier: [SHARED, SHARED],
}


def rows(kind, size, rng):
    parts = [
        rng.multivariate_normal(*pair, size) for pair in zip(MEANS, SPREADS[kind], strict=True)
    ]
    return np.vstack(parts), np.repeat([0, 1], size)


def coverage(kind, size, trials):
    rng, held = np.random.default_rng(size), []
    for _ in range(trials):
        model, new = kind().fit(*rows(kind, size, rng)), rows(kind, 15, rng)[0]
        pairs = zip(MEANS, SPREADS[kind], strict=True)
        truth = special.softmax([stats.multivariate_normal(*p).logpdf(new) for p in pairs], 0).T
        low, high = model.predict_interval(new)
        held.append((low <= truth) & (truth <= high))
    return np.mean(held)


@pytest.mark.parametrize("kind", TEXTBOOK)
@pytest.mark.parametrize("size", [10, 200])
def test_they_hold_the_true_probability(kind, size):
    assert 0.92 < coverage(kind, size, 80) < 0.98


def test_the_default_models_mostly_do():
    assert coverage(BayesClassifier, 100, 15) > 0.88


def test_a_category_has_its_beta_posterior():
    X = pl.DataFrame({"c": ["a"] * 12 + ["b"] * 28 + ["a"] * 50_000 + ["b"] * 50_000})
    model = NaiveBayes(priors="uniform").fit(X, [0] * 40 + [1] * 100_000)
    low, high = model.predict_interval(X[:1], 0.99)
    shares = stats.beta(12.5, 28.5).ppf([0.005, 0.995])
    close([low[0, 0], high[0, 0]], shares / (shares + 0.5), 0.03)


@every_model
def test_they_are_ordered_repeat_and_survive_a_file(kind, tmp_path):
    model = kind().fit(BIRDS, "species")
    (low, high), chances = model.predict_interval(BIRDS), model.predict_proba(BIRDS)
    assert ((low >= 0) & (low <= chances) & (chances <= high) & (high <= 1)).all()
    inner = model.predict_interval(BIRDS, 0.5)
    assert (low <= inner[0]).all() and (inner[1] <= high).all() and (inner[1] < high).any()
    model.save(tmp_path / "m.json")
    close(culmen.load(tmp_path / "m.json").predict_interval(BIRDS.lazy()), (low, high))
    close(model.predict_interval(BIRDS[40:43]), (low[40:43], high[40:43]))


@pytest.mark.parametrize("kind", TEXTBOOK)
def test_units_change_nothing_and_a_weight_is_a_repeat(kind):
    X, y = rows(kind, 30, np.random.default_rng(0))
    ends = kind().fit(X, y).predict_interval(X)
    close(
        kind().fit(X * [1e3, 1, 1e-3] + 7, y).predict_interval(X * [1e3, 1, 1e-3] + 7), ends, 1e-7
    )
    close(kind().fit(X * 1e100, y).predict_interval(X * 1e100), ends, 1e-7)
    twice = kind().fit(np.vstack([X, X]), np.tile(y, 2)).predict_interval(X)
    close(kind().fit(X, y, np.full(60, 2)).predict_interval(X), twice, 1e-7)
    assert np.ptp(twice, axis=0).mean() < 0.8 * np.ptp(ends, axis=0).mean()
    light = kind().fit(X, y, np.full(60, 0.5)).predict_interval(X)
    assert np.ptp(light, axis=0).mean() == pytest.approx(np.ptp(ends, axis=0).mean(), rel=0.2)


@every_model
def test_an_empty_row_keeps_its_prior_and_a_ruled_out_class_stays_out(kind):
    model = kind(priors=[1, 0, 3]).fit(BIRDS.drop("island"), "species")
    low, high = model.predict_interval(BIRDS[2:4])
    close([low[1], high[1]], [[0.25, 0, 0.75]] * 2)
    assert high[0, 1] == 0


def test_stated_parameters_have_no_doubt():
    model = NaiveBayes.from_params(means={0: 0, 1: 1}, sds=1)
    close(model.predict_interval([[0.3]]), [model.predict_proba([[0.3]])] * 2)


def test_a_few_columns_of_many_have_the_interval_of_a_model_of_those():
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    X = pl.DataFrame(rng.normal(size=(80, 30)) + y[:, None])
    few = X[:, :2]
    widths = [
        np.ptp(QuadraticDiscriminant().fit(table, y).predict_interval(few), axis=0).mean()
        for table in (X, few)
    ]
    assert widths[0] == pytest.approx(widths[1], rel=0.05)


@pytest.mark.parametrize("kind", [LinearDiscriminant, BayesClassifier])
def test_a_wide_table_has_them(kind):
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    X = rng.normal(size=(70, 600)) + 0.2 * np.append(y, y[:10])[:, None]
    low, high = kind().fit(X[:60], y).predict_interval(X[60:])
    assert (high - low).mean() > 0.2


def test_draws_that_are_not_kept_are_the_same(monkeypatch):
    ends = QuadraticDiscriminant().fit(BIRDS, "species").predict_interval(BIRDS)
    monkeypatch.setattr(posterior, "_KEPT_NUMBERS", 0)
    monkeypatch.setattr(posterior, "_BLOCK_SCORES", 500)
    close(QuadraticDiscriminant().fit(BIRDS, "species").predict_interval(BIRDS), ends)


def test_working_memory_does_not_grow_with_the_rows():
    X, y = rows(LinearDiscriminant, 200_000, np.random.default_rng(0))
    model, spare = LinearDiscriminant(n_jobs=1).fit(X[::1000], y[::1000]), []
    for count in (10, 100_000, 400_000):
        tracemalloc.start()
        model.predict_interval(X[:count])
        spare.append(tracemalloc.get_traced_memory()[1] - count * 2 * 2 * 8)
        tracemalloc.stop()
    assert spare[2] < 1.05 * spare[1]


@pytest.mark.parametrize("level", [0, 95, "0.95", 1, None])
def test_a_bad_level_is_refused(level):
    with pytest.raises(DataError, match="level must be"):
        NaiveBayes().fit(BIRDS, "species").predict_interval(BIRDS, level)


def test_an_equations_intervals_hold_the_true_numbers():
    rng, slopes, held = np.random.default_rng(1), np.linalg.solve(SHARED, MEANS[1]), []
    for _ in range(100):
        X, y = rows(LinearDiscriminant, 25, rng)
        rule, single = (LinearDiscriminant().fit(cells, y).equation(0.5) for cells in (X, X[:, :1]))
        found = [*rule.intervals.values(), rule.intercept_interval, single.cut_point_interval]
        truth = [*slopes, -slopes @ MEANS[1] / 2, 0.75]
        held.append([low <= x <= high for (low, high), x in zip(found, truth, strict=True)])
    assert (np.mean(held, axis=0) > 0.88).all() and np.mean(held) < 0.98
    assert single.cut_point == pytest.approx(X[:, 0].mean(), abs=1e-3)
    assert "The cut point" in str(single)


def test_an_equation_of_many_classes_and_categories_has_them_by_class():
    rule = LinearDiscriminant().fit(BIRDS, "species").equation()
    low, high = rule.level_intervals["island"]["Dream"]["Chinstrap"]
    assert low < rule.levels["island"]["Dream"]["Chinstrap"] < high
    assert rule.intervals["body_mass_g"]["Adelie"] == (0, 0) and rule.cut_point is None
