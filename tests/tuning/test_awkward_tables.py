"""BayesClassifier on tables that once crashed it, fooled it or showed through it."""

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_moons

import culmen
from culmen import BayesClassifier, DataError, limits
from culmen.families.normal.mixture import Mixture
from culmen.model.summarize import summarize
from culmen.model.training import training_batch
from culmen.tuning.sample import tuning_sample
from culmen.tuning.validation import CrossValidation

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning", "error::RuntimeWarning")


def sure_share(model, rows):
    return (model.predict_proba(rows).max(axis=1) > 0.95).mean()


@pytest.mark.parametrize("typo", [1e80, -1e100, 1e139])
def test_a_typo_of_any_size_leaves_the_other_columns_working(typo, tmp_path):
    y = np.arange(60) % 2
    X = np.random.default_rng(0).normal(size=(60, 3)) + 5.0 * y[:, None]
    X[7, 0] = typo
    model = BayesClassifier().fit(X, y)
    assert np.isfinite(model.covariances_).all()
    model.save(tmp_path / "m.json")
    assert culmen.load(tmp_path / "m.json").score(X, y) > 0.95


def test_weights_on_one_column_of_noise_earn_no_confidence():
    rng = np.random.default_rng(0)
    model = BayesClassifier().fit(rng.normal(size=(40, 1)), np.arange(40) % 2, np.full(40, 100))
    assert sure_share(model, rng.normal(size=(300, 1))) == 0


def test_a_frequency_table_of_one_column_is_believed():
    X = np.arange(30.0)[:, None]
    y = np.arange(30) // 5 % 2
    assert BayesClassifier().fit(X, y, np.full(30, 100)).score(X, y) == 1.0


def test_a_few_heavy_rows_judge_as_a_few_rows():
    weights = np.where(np.arange(100) < 4, 1e6, 1.0)
    batch = training_batch(np.arange(100.0)[:, None], np.arange(100) % 2, weights)
    validation = CrossValidation(batch, 0, 1)
    no_evidence = validation.relative(np.zeros((2, 100)))
    assert validation.loss(no_evidence) == pytest.approx(3 * 4 * np.log(2), rel=1e-3)


def test_four_rows_of_wide_noise_are_seldom_sure():
    rng = np.random.default_rng(0)
    models = (BayesClassifier().fit(rng.normal(size=(4, 400)), [0, 1, 0, 1]) for _ in range(10))
    assert np.mean([sure_share(model, rng.normal(size=(100, 400))) for model in models]) < 0.15


def test_no_saved_cluster_is_one_or_two_outliers():
    rows = []
    for seed in range(8):
        X, y = make_moons(400, noise=0.1, random_state=seed)
        X[:6] += 8 * np.random.default_rng(seed).normal(size=(6, 2))
        model = BayesClassifier().fit(X, y).model_
        mixtures = [term.density for term in model.terms if isinstance(term.density, Mixture)]
        rows += [own.share * np.repeat(model.counts, own.sizes) for own in mixtures]
    assert np.concatenate(rows).min() > 2.9


def test_the_sample_of_many_classes_is_bounded_and_lacks_none():
    y = np.arange(100_000) % limits.TUNED_CLASSES
    batch = training_batch(np.arange(1e5)[:, None], y)
    sample = tuning_sample(batch, summarize(batch, "naive"), 0)
    assert len(sample.codes) < 11_000 and sample.class_weights().all()


def test_too_many_classes_are_refused():
    y = np.arange(limits.TUNED_CLASSES + 1).repeat(2)
    with pytest.raises(DataError, match="classes for the default model"):
        BayesClassifier().fit(np.arange(len(y))[:, None], y)


def test_independent_columns_are_not_said_to_be_correlated():
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    X = pl.DataFrame(rng.normal(size=(100, 300)) * (1 + 0.3 * y[:, None]))
    account = BayesClassifier().fit(X.with_columns(kind=rng.choice(["u", "v"], 100)), y).account_
    assert account.startswith("independent columns") and "correlated" not in account


def test_a_summed_column_is_named_and_no_other():
    y = np.arange(60) % 2
    X = pl.DataFrame(np.random.default_rng(0).normal(size=(60, 3)) + y[:, None], list("abc"))
    assert not BayesClassifier().fit(X, y).model_.notes
    with pytest.warns(culmen.DataWarning, match="follows exactly .*: 'total'.$"):
        BayesClassifier().fit(X.with_columns(total=pl.col("a") + pl.col("b")), y)


def test_an_odd_value_in_an_all_but_constant_column_is_no_proof():
    odds = []
    for seed in range(6):
        rng, y = np.random.default_rng(seed), (np.arange(400) % 10 == 0) * 1
        X = np.column_stack([rng.normal(size=(400, 3)) * (1 + y[:, None]), np.arange(400) == 1])
        rows = np.array([[0, 0, 0, 0], [0, 0, 0, 1.0]])
        odds.append(np.ptp(np.diff(BayesClassifier().fit(X, y).predict_log_proba(rows))))
    assert max(odds) < 3
