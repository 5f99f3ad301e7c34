"""The permutation test, the learning curve, and verdicts where classes are uneven."""

import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from culmen import BayesClassifier, LinearDiscriminant, NaiveBayes, PerGroup, evaluate
from culmen.study import permutation

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")


def plain(rng):
    return evaluate(LinearDiscriminant(), rng.normal(size=(30, 3)), np.arange(30) % 2)


def subjects(rng):
    ring = np.repeat(np.arange(6), rng.integers(4, 7, 6))
    ring = np.concatenate([ring, 6 + np.repeat(np.arange(4), 5)])
    X = rng.normal(size=(10, 4))[ring] + 0.1 * rng.normal(size=(len(ring), 4))
    return evaluate(NaiveBayes(), X, ring % 2, groups=ring)


def selected(rng):
    return evaluate(LinearDiscriminant(), rng.normal(size=(24, 12)), np.arange(24) % 2, select=1)


def uneven_groups(rng):
    """The group tells the class, and nothing else does."""
    group = np.arange(60) // 30
    X = {"site": np.array(["a", "b"])[group], "x": rng.normal(size=60) + 5 * group}
    return evaluate(PerGroup(NaiveBayes(), "site"), X, (np.arange(60) % 5 == 0) == group)


def large(rng):
    return evaluate(NaiveBayes(), rng.normal(size=(600, 100)), np.arange(600) % 3)


@pytest.mark.parametrize("noise", [plain, subjects, selected, uneven_groups, large])
def test_on_noise_p_is_uniform(noise, monkeypatch):
    monkeypatch.setattr(permutation, "SHUFFLES", 9)
    monkeypatch.setattr(permutation, "FEWER", 9)
    found = np.array([noise(np.random.default_rng(seed)).permutation for seed in range(80)])
    tenths = np.bincount(np.round(10 * found).astype(int) - 1, minlength=10)
    assert stats.chisquare(tenths).pvalue > 0.01
    assert found.mean() == pytest.approx(0.55, abs=0.08)


def test_p_matches_an_exhaustive_test():
    X, y = (
        np.array([[0.1], [0.9], [1.3], [2.2], [2.9], [1.0], [2.5], [3.1], [3.8], [4.4]]),
        [0] * 5 + [1] * 5,
    )
    model = NaiveBayes().fit([[0], [1], [3], [4]], [0, 0, 1, 1])
    exact = stats.mannwhitneyu(X[5:, 0], X[:5, 0], alternative="greater", method="exact").pvalue
    assert evaluate(model, X, y, refit=False).permutation == pytest.approx(exact, abs=0.035)


def test_real_classes_get_the_least_p(measured):
    found = evaluate(LinearDiscriminant(), *measured).permutation
    assert found == found.p_value == 1 / (found.permutations + 1)
    assert pickle.loads(pickle.dumps(found)).method == found.method


def test_what_a_stand_in_cannot_see_is_tested_by_the_model_itself():
    X = np.random.default_rng(0).uniform(-1, 1, size=(300, 2))
    found = evaluate(BayesClassifier(), X, X[:, 0] * X[:, 1] > 0).permutation
    assert found == 0.005 and "other half" in found.method


def shifted(rows, width, distance, share=0.5, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) < share * rows
    return rng.normal(size=(rows, width)) + y[:, None] * distance / np.sqrt(width), y


def test_the_forecast_is_near_what_more_rows_bring():
    test, forecast, real = shifted(20_000, 12, 2.5, seed=99), [], []
    for seed in range(8):
        few, more = (shifted(rows, 12, 2.5, seed=seed) for rows in (160, 320))
        forecast.append(evaluate(LinearDiscriminant(), *few).learning_curve.gain(320))
        scores = [LinearDiscriminant().fit(*rows).score(*test) for rows in (few, more)]
        real.append(scores[1] - scores[0])
    assert np.mean(forecast) == pytest.approx(np.mean(real), abs=0.005)


@pytest.mark.parametrize(
    ("table", "said"),
    [
        (shifted(120, 30, 3), "should help"),
        (shifted(3000, 2, 2), "hardly help"),
        (shifted(100, 2, 0), "not clearly better than chance"),
        (shifted(12, 2, 9), "too few rows"),
    ],
)
def test_the_advice(table, said):
    found = evaluate(NaiveBayes(), *table)
    curve = found.learning_curve
    assert said in curve.advice
    assert bool(curve.more_rows) == (said == "should help")
    assert curve["rows_per_class"].is_sorted() and curve["accuracy"][-1] == found.accuracy


def test_subjects_are_subsampled_whole():
    found = subjects(np.random.default_rng(1))
    assert found.learning_curve["accuracy"].max() < 0.8


def test_a_rare_class_is_judged_by_ranking():
    found = evaluate(LinearDiscriminant(), *shifted(1000, 2, 0.9, share=0.08))
    text = " ".join(str(found).split())
    assert found.accuracy_interval[0] < found.baseline
    assert f"does tell the classes apart: its AUC is {found.auc:.2f}" in text
    assert "do not show" not in text
    assert "do not show" in str(evaluate(LinearDiscriminant(), *shifted(1000, 2, 0, share=0.08)))


def test_groups_that_differ_only_in_their_priors_get_no_praise():
    found = uneven_groups(np.random.default_rng(0))
    assert "do not show that the model does better" in str(found)


def test_the_curves_are_scikit_learns():
    X, y = shifted(200, 2, 1, share=0.3)
    found = evaluate(NaiveBayes(), X.round(1), y)
    ours, chances = found.roc.filter(found.roc["class"]), found.probabilities[:, 1]
    false, recall, thresholds = metrics.roc_curve(y, chances, drop_intermediate=False)
    at = np.searchsorted(-thresholds, -ours["threshold"].to_numpy())
    assert ours["recall"].to_list() == pytest.approx(recall[at])
    assert ours["false_positive_rate"].to_list() == pytest.approx(false[at])
    assert metrics.auc([0, *false[at]], [0, *recall[at]]) == pytest.approx(found.auc)
    precision, _, thresholds = metrics.precision_recall_curve(y, chances)
    at = np.searchsorted(thresholds, ours["threshold"].to_numpy())
    assert ours["precision"].to_list() == pytest.approx(precision[at])


def test_costs_imply_a_threshold():
    X, y = shifted(400, 2, 1.5, share=0.1)
    found = evaluate(LinearDiscriminant(), X, y, costs={True: {False: 9}})
    calls = found.probabilities[:, 1] > 0.1
    assert found.threshold == pytest.approx(0.1)
    assert found.costs.least == pytest.approx(np.mean(9 * (y & ~calls) + (~y & calls)))
    assert found.costs.least < found.costs.likeliest
    assert found.costs.recall[True] == pytest.approx(calls[y].mean())
    assert "above 0.1." in " ".join(str(found).split())
