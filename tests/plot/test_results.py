"""Canonical scores, confusion and calibration, against scikit-learn."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import confusion_matrix

import culmen
from culmen import plot


@pytest.fixture(scope="module")
def measured(birds):
    whole = birds[0]["body_mass_g"].is_not_null()
    return birds[0].drop("island").filter(whole), birds[1].filter(whole).to_numpy()


@pytest.mark.parametrize("kind", ["LinearDiscriminant", "NaiveBayes"])
def test_canonical_scores(measured, ax, kind):
    X, y = measured
    plot.canonical(getattr(culmen, kind)().fit(X, y), X, y, ax=ax)
    theirs = LinearDiscriminantAnalysis().fit_transform(X.to_numpy(), y)[y == "Gentoo"]
    assert np.allclose(abs(ax.lines[-1].get_xydata()), abs(theirs), rtol=0.01)


def test_two_classes_have_one_score(measured, ax):
    X, y = measured[0], measured[1] == "Gentoo"
    model = culmen.LinearDiscriminant().fit(X, y)
    plot.canonical(model, X, y, ax=ax)
    for bars, label in zip(ax.patches, [False, True], strict=True):
        heights, edges, _ = bars.get_data()
        scores = np.asarray(model.transform(X))[y == label]
        assert np.allclose(heights, np.histogram(scores, edges, density=True)[0])


def test_confusion_has_truth_down_and_calls_across(measured, ax):
    X, y = measured
    result = culmen.evaluate(culmen.NaiveBayes(), X.select("flipper_length_mm"), y)
    plot.confusion(result, ax=ax)
    shown = np.zeros((3, 3))
    for label in ax.texts:
        across, down = map(int, label.get_position())
        shown[down, across] = int(label.get_text())
    calls = np.unique(y)[result.probabilities.argmax(axis=1)]
    assert (shown == confusion_matrix(y, calls)).all()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Called", "True class")


def test_calibration_sets_what_was_said_against_what_happened(measured, ax):
    X, y = measured
    result = culmen.evaluate(culmen.NaiveBayes(), X.select("flipper_length_mm"), y)
    top = result.probabilities.max(axis=1)
    right = np.unique(y)[result.probabilities.argmax(axis=1)] == y
    surest = plot.calibration(result, ax=ax).lines[-1].get_xydata()[-1]
    assert np.allclose(surest, [top[top >= 0.9].mean(), right[top >= 0.9].mean()])
