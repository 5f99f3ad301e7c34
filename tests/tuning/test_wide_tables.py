"""Spectra and embeddings are ordinary tables."""

import numpy as np
import pytest
from engine.support import close
from scipy.stats import multivariate_normal, multivariate_t
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import culmen
from culmen import BayesClassifier
from culmen.families.normal import factor
from culmen.families.normal.common import Tails
from culmen.tables.values import Columns

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")


def sized(rows, width, seed=0):
    """Three classes that differ a little in every column, under one shared factor of size."""
    rng, y = np.random.default_rng(seed), np.arange(rows + 3000) % 3
    X = 3 * rng.normal(size=(len(y), 1)) + rng.normal(size=(len(y), width))
    X += rng.normal(0, 2.6 / width**0.5, (3, width))[y]
    return X[:rows], y[:rows], X[rows:], y[rows:]


@pytest.mark.parametrize(
    ("rows", "width"), [(500, 256), (500, 257), (240, 512), (240, 513), (300, 513), (150, 2049)]
)
def test_no_width_is_a_cliff(rows, width, tmp_path):
    X, y, new, truth = sized(rows, width)
    BayesClassifier().fit(X, y).save(tmp_path / "m.json")
    calls = culmen.load(tmp_path / "m.json").decide(new)
    peer = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit(X, y)
    assert (calls["likeliest"].to_numpy() == truth).mean() > peer.score(new, truth) - 0.01
    assert (calls["status"] == "atypical").mean() <= 0.01
    assert (tmp_path / "m.json").stat().st_size < 3e6


def test_a_wide_table_with_gaps_keeps_its_accuracy():
    X, y, new, truth = sized(200, 600)
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    whole, holed = (BayesClassifier().fit(rows, y).score(new, truth) for rows in (X, gappy))
    assert holed > whole - 0.05 > 0.7


@pytest.mark.parametrize("kind", [BayesClassifier, culmen.LinearDiscriminant])
@pytest.mark.parametrize("classes", [5, 20])
def test_embeddings_of_unknown_classes_are_atypical_and_sound_ones_are_not(kind, classes):
    rng, y = np.random.default_rng(0), np.arange(100 * (classes + 2)) % (classes + 2)
    noise = rng.normal(size=(len(y), 384)) * rng.uniform(0.7, 1.2, (len(y), 1))
    X = 1.5 * rng.normal(size=(classes + 2, 384))[y] + noise
    known, first = y < classes, np.arange(len(y)) < 30 * (classes + 2)
    model = kind().fit(X[known & first], y[known & first])
    atypical = model.decide(X)["status"].to_numpy() == "atypical"
    assert atypical[known & ~first].mean() <= 0.01 and atypical[~known].mean() > 0.9


@pytest.mark.parametrize("dof", [None, 5.0])
def test_low_rank_scores_are_scipys_over_the_cells_that_a_row_has(dof, monkeypatch):
    monkeypatch.setattr(factor, "MOST_DENSE", 0)
    rng = np.random.default_rng(0)
    mean, loadings, noise = rng.normal(size=(2, 9)), rng.normal(size=(3, 9)), rng.uniform(1, 2, 9)
    density = factor.Factor(mean, loadings, noise, dof and Tails(np.full(2, dof), np.ones(2)))
    rows = np.where(
        rng.random((30, 9)) < np.linspace(0, 0.6, 30)[:, None], np.nan, rng.normal(size=(30, 9))
    )
    rows = np.vstack([np.where(np.tri(9), rows[0], np.nan), rows])
    found, filled = (
        density.log_likelihood(Columns.of_matrix(rows)),
        density.completed(rows, np.zeros(39, int)),
    )
    covariance = loadings.T @ loadings + np.diag(noise)
    for at, (row, seen) in enumerate(zip(rows, ~np.isnan(rows), strict=True)):
        matrix = covariance[np.ix_(seen, seen)]
        for c, centre in enumerate(mean[:, seen]):
            law = (
                multivariate_t(centre, matrix, dof) if dof else multivariate_normal(centre, matrix)
            )
            close(found[c, at], law.logpdf(row[seen]))
        close(
            filled[at],
            mean[0] + covariance[:, seen] @ np.linalg.solve(matrix, (row - mean[0])[seen]),
        )
