"""BayesClassifier: good probabilities, honest calls, and everything that the fixed models do."""

import pickle

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.datasets import load_wine, make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import culmen
from culmen import BayesClassifier, DataError, DataWarning
from culmen.model.summarize import summarize
from culmen.model.training import training_batch
from culmen.tuning.sample import MOST_ROWS, tuning_sample
from culmen.tuning.validation import CrossValidation

MEASURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]


@pytest.fixture(scope="module")
def birds():
    return culmen.penguins().drop_nulls(MEASURES)


@pytest.fixture(scope="module")
def species(birds):
    return BayesClassifier().fit(birds.select(MEASURES), birds["species"])


def mixed_table(seed, rows=300, gaps=0.0):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=rows)
    numbers = rng.normal(size=(rows, 3)) + y[:, None] * [1.0, 0.5, 0.0]
    numbers[:, 1] = np.exp(numbers[:, 1])
    numbers[rng.random(numbers.shape) < gaps] = np.nan
    kind = np.array(list("uvwx"))[(y + rng.binomial(1, 0.4, rows)) % 4]
    return pl.DataFrame(numbers, schema=list("abc")).with_columns(kind=kind), y


def test_evidence_weights_are_the_optimum_that_scipy_finds():
    rng = np.random.default_rng(0)
    y = np.arange(90) % 3
    validation = CrossValidation(training_batch(rng.normal(size=(90, 1)), y), 0, 1)
    truth = validation.sample.codes
    raw = rng.normal(size=(4, 3, 90)) + np.multiply.outer([1.0, 0.5, 0.0, -1.0], np.eye(3)[truth].T)
    ridge = np.diag([1.0, 2.0, 3.0, 4.0])

    def objective(w):
        logs = log_softmax(np.tensordot(w, raw, 1), axis=0)
        return -logs[truth, np.arange(90)].sum() + w @ ridge @ w / 2

    best = minimize(objective, np.ones(4), bounds=[(0, None)] * 4, tol=1e-14)
    weights, loss = validation.weigh(
        np.array([validation.relative(s) for s in raw]), ridge, np.full(4, 5.0)
    )
    np.testing.assert_allclose(weights, best.x, atol=1e-5)
    assert loss == pytest.approx(best.fun) and weights[3] == 0


def test_it_beats_logistic_regression_on_wine():
    X, y = load_wine(return_X_y=True)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    ours, theirs = (
        log_loss(y, cross_val_predict(model, X, y, cv=folds, method="predict_proba"))
        for model in (BayesClassifier(), make_pipeline(StandardScaler(), LogisticRegression()))
    )
    assert ours < theirs


def test_it_finds_clusters_and_says_so():
    X, y = make_moons(1500, noise=0.15, random_state=0)
    model = BayesClassifier().fit(X[:700], y[:700])
    assert model.score(X[700:], y[700:]) > 0.97
    assert "clusters" in model.account_.split(";")[0]


def test_it_comes_close_to_the_truth_when_that_is_linear():
    rng = np.random.default_rng(1)
    y = rng.integers(2, size=6000)
    X = rng.normal(size=(6000, 5)) + 0.8 * y[:, None]
    truth = 1 / (1 + np.exp(-0.8 * (X[1000:] - 0.4).sum(axis=1)))
    model = BayesClassifier().fit(X[:1000], y[:1000])
    assert log_loss(y[1000:], model.predict_proba(X[1000:])) < 1.03 * log_loss(y[1000:], truth)


def test_noise_earns_no_confidence():
    rng = np.random.default_rng(2)
    losses = []
    for _ in range(10):
        model = BayesClassifier().fit(rng.normal(size=(60, 10)), np.arange(60) % 2)
        losses.append(log_loss(np.arange(400) % 2, model.predict_proba(rng.normal(size=(400, 10)))))
    assert np.mean(losses) < 0.76


def test_sure_calls_from_six_birds_of_each_sex_are_right(birds):
    rng, sure, right = np.random.default_rng(3), 0, 0
    for (_,), group in birds.drop_nulls("sex").group_by("species", maintain_order=True):
        X, y = group.select(MEASURES).to_numpy(), group["sex"].to_numpy()
        for _ in range(25):
            train = np.concatenate(
                [rng.choice(np.flatnonzero(y == s), 6, False) for s in ("female", "male")]
            )
            test = np.setdiff1d(np.arange(len(y)), train)
            model = BayesClassifier().fit(X[train], y[train])
            called = model.predict_proba(X[test]).max(axis=1) >= 0.95
            sure, right = (
                sure + called.sum(),
                right + (model.predict(X[test]) == y[test])[called].sum(),
            )
    assert sure > 100 and right / sure >= 0.95


def test_slips_are_atypical_and_real_birds_are_not(birds, species):
    X = birds.select(MEASURES)
    slips = [
        X.with_columns(pl.col("body_mass_g") / 1000),
        X.with_columns(body_mass_g=30_000),
        X.with_columns(pl.col("flipper_length_mm") / 10),
        X.rename({MEASURES[0]: MEASURES[1], MEASURES[1]: MEASURES[0]}),
    ]
    for slip in slips:
        assert set(species.decide(slip)["status"]) == {"atypical"}
    assert (species.decide(X)["status"] == "atypical").mean() <= 0.01


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("gaps", [0.0, 0.02, 0.2])
def test_units_and_column_order_change_nothing(seed, gaps):
    X, y = mixed_table(seed, gaps=gaps)
    other = X.with_columns(pl.col("a") * 1e-6, pl.col("b") * 1e3 + 1e5).select(
        "kind", "c", "b", "a"
    )
    np.testing.assert_allclose(
        BayesClassifier().fit(other, y).predict_proba(other),
        BayesClassifier().fit(X, y).predict_proba(X),
        atol=1e-6,
    )


@pytest.mark.parametrize("columns", [["a", "b", "c", "kind"], ["kind"]])
def test_row_order_changes_nothing(columns):
    X, y = mixed_table(1, gaps=0.1)
    X, order = X.select(columns), np.random.default_rng(0).permutation(len(y))
    np.testing.assert_allclose(
        BayesClassifier().fit(X[order], y[order]).predict_proba(X),
        BayesClassifier().fit(X, y).predict_proba(X),
        atol=1e-9,
    )


def test_a_seed_settles_every_bit_for_any_thread_count():
    X, y = make_moons(6000, noise=0.3, random_state=0)
    one, many = (BayesClassifier(n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 3))
    np.testing.assert_array_equal(one, many)


@pytest.mark.parametrize("columns", [["a", "b", "c", "kind"], ["kind"]])
def test_weights_are_frequencies(columns):
    X, y = mixed_table(0)
    X, weights = X.select(columns), np.random.default_rng(0).integers(0, 4, len(y))
    rows = np.repeat(np.arange(len(y)), weights)
    np.testing.assert_allclose(
        BayesClassifier().fit(X, y, weights).predict_proba(X),
        BayesClassifier().fit(X[rows], y[rows]).predict_proba(X),
        atol=1e-8,
    )


def test_repeated_rows_earn_no_confidence():
    rng = np.random.default_rng(4)
    X, y = np.repeat(rng.normal(size=(80, 4)), 10, axis=0), np.repeat(np.arange(80) % 2, 10)
    assert (
        BayesClassifier().fit(X, y).predict_proba(rng.normal(size=(200, 4))).max(axis=1).mean()
        < 0.7
    )


def test_the_members_of_the_fixed_models_work(tmp_path):
    X, y = mixed_table(5, gaps=0.1)
    model = BayesClassifier().fit(X, y)
    expected = model.predict_proba(X)
    model.save(tmp_path / "m.json")
    for copy in (culmen.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(X), expected)
        assert copy.account_ == model.account_
    np.testing.assert_allclose(model.explain(X[:1]).posterior, expected[0], atol=1e-12)
    shifted = expected * np.array([1, 2, 7]) / model.priors_
    np.testing.assert_allclose(
        model.with_priors([1, 2, 7]).predict_proba(X), shifted / shifted.sum(axis=1, keepdims=True)
    )
    nothing = X.clear(1)
    np.testing.assert_allclose(model.predict_proba(nothing)[0], model.priors_)
    assert model.decide(nothing)["status"][0] == "no_data"
    drawn, labels = model.sample(3000, random_state=0)
    for c in range(3):
        real, fake = X.filter(y == c)["a"].drop_nans(), drawn.filter(labels == c)["a"]
        assert fake.median() == pytest.approx(real.median(), abs=0.35)


def test_far_rows_get_probabilities_and_infinity_an_error(species):
    rows = np.array([[40, 18, 190, 4000.0]] * 4) * [[1e6], [1e200], [-1e200], [1e-200]]
    np.testing.assert_allclose(species.predict_proba(rows).sum(axis=1), 1.0)
    assert set(species.decide(rows)["status"]) == {"atypical"}
    with pytest.raises(DataError, match=r"Row 1, column 'bill_depth_mm'"):
        species.predict_proba([[40, 18, 190, 4000], [40, np.inf, 190, 4000]])


def test_one_wild_typo_spoils_little(birds):
    X, y = birds.select(MEASURES).to_numpy().astype(float), birds["species"].to_numpy()
    spoilt = X.copy()
    spoilt[7, 0] = 1e9
    assert BayesClassifier().fit(spoilt, y).score(X, y) > 0.97


def test_constant_and_copied_columns(birds):
    X, y = birds.select(MEASURES), birds["species"]
    X = X.with_columns(site=1.0, twin=pl.col("body_mass_g"))
    with pytest.warns(DataWarning, match="site"), pytest.warns(DataWarning, match="twin"):
        model = BayesClassifier().fit(X, y)
    assert model.score(X, y) > 0.98
    np.testing.assert_array_equal(
        model.predict_proba(X.with_columns(site=9.0)), model.predict_proba(X)
    )


def test_a_separating_column_is_used_and_named():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    X = pl.DataFrame({"noise": rng.normal(size=60), "leak": y * 1.0})
    with pytest.warns(DataWarning, match="leak"):
        assert BayesClassifier().fit(X, y).score(X, y) == 1.0


@pytest.mark.parametrize("sizes", [(1, 1), (1, 2), (2, 2), (1, 30), (2, 30, 30)])
def test_tiny_classes_borrow_spread(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = np.random.default_rng(0).normal(size=(len(y), 3)) + 10.0 * y[:, None]
    with pytest.warns(DataWarning, match="blurred"), pytest.warns(DataWarning, match="borrowed"):
        model = BayesClassifier(priors="uniform").fit(X, y)
    assert model.score(X, y) == 1.0


def test_a_column_never_measured_in_a_class_says_nothing_about_it():
    X, y = mixed_table(6)
    X = X.with_columns(pl.when(pl.Series(y != 2)).then("a").alias("a"))
    with pytest.warns(DataWarning, match="Never measured"):
        model = BayesClassifier().fit(X, y)
    rows = X[:50].with_columns(a=pl.Series(np.linspace(-2, 3, 50)))
    np.testing.assert_allclose(
        model.predict_proba(rows)[:, 2], model.predict_proba(rows.with_columns(a=None))[:, 2]
    )


def test_a_hundred_rows_of_five_thousand_columns():
    rng = np.random.default_rng(7)
    y = np.arange(400) % 2
    X = rng.normal(size=(400, 5000))
    X[:, :20] += y[:, None]
    model = BayesClassifier().fit(X[:100], y[:100])
    assert log_loss(y[100:], model.predict_proba(X[100:])) < 0.25
    assert (model.decide(X[100:])["status"] == "atypical").mean() < 0.03


def test_the_tuning_sample_is_bounded_and_keeps_a_rare_class():
    y = (np.arange(200_000) < 30).astype(int)
    batch = training_batch(np.random.default_rng(0).normal(size=(len(y), 2)), y)
    sample = tuning_sample(batch, summarize(batch, "naive"), 0)
    assert len(sample.codes) < 1.05 * MOST_ROWS and sample.codes.sum() == 30
    shares = sample.class_weights() / sample.class_weights().sum()
    assert shares[1] == pytest.approx(30 / len(y), rel=0.05)


def test_groups_that_span_the_classes_cost_the_search_nothing():
    losses = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        y, X = rng.integers(3, size=2300), rng.normal(size=(2300, 3))
        X += 0.6 * np.eye(3)[y]
        sites = rng.integers(12, size=300)
        models = [
            culmen.evaluate(BayesClassifier(), X[:300], y[:300], groups=groups).model
            for groups in (sites, False)
        ]
        losses.append(
            [-m.predict_log_proba(X[300:])[np.arange(2000), y[300:]].mean() for m in models]
        )
    grouped, plain = np.mean(losses, axis=0)
    assert grouped < plain + 0.01
