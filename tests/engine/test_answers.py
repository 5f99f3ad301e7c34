"""Figures from Think Bayes, a lecture, R, SciPy and scikit-learn."""

import numpy as np
import polars as pl
import pytest
from engine.support import (
    MEASUREMENTS,
    all_birds,
    birds,
    blobs,
    close,
    marginal_log_density,
    penguins,
    reference,
    textbook_joint,
)
from scipy import sparse, special, stats
from sklearn.datasets import load_iris, make_blobs
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import CategoricalNB, MultinomialNB
from sklearn.pipeline import make_pipeline

from culmen import LinearDiscriminant, NaiveBayes, QuadraticDiscriminant

PAIR = ["flipper_length_mm", "bill_length_mm"]


def book_model(cls, columns):
    return cls(priors="uniform").fit(birds().select(columns), birds()["species"])


def test_think_bayes_likelihood():
    step = book_model(NaiveBayes, PAIR).explain({"flipper": 193}).steps[0]
    expected = [0.054732511875530694, 0.051721356158881626, 5.866045366199098e-05]
    np.testing.assert_allclose(step.likelihood, expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("cls", "row", "expected"),
    [
        (NaiveBayes, {"flipper": 193}, [0.513860, 0.485589, 0.000551]),
        (NaiveBayes, {"bill": 48}, [0.001557, 0.474658, 0.523785]),
        (NaiveBayes, {"flipper": 193, "bill": 48}, [0.003455, 0.995299, 0.001246]),
        (QuadraticDiscriminant, {"flipper": 193, "bill": 48}, [0.002740, 0.997257, 0.000003]),
    ],
)
def test_think_bayes_posteriors(cls, row, expected):
    assert book_model(cls, PAIR).explain(row).posterior.round(6).tolist() == expected


@pytest.mark.parametrize(
    ("cls", "columns", "correct"),
    [(NaiveBayes, PAIR, 324), (QuadraticDiscriminant, PAIR, 326), (NaiveBayes, MEASUREMENTS, 331)],
)
def test_think_bayes_species(cls, columns, correct):
    assert (book_model(cls, columns).predict(birds()) == penguins()[1]).sum() == correct


@pytest.mark.parametrize(
    ("species", "correct", "sexed"),
    [("Adelie", 133, 146), ("Chinstrap", 63, 68), ("Gentoo", 113, 119)],
)
def test_think_bayes_sex(species, correct, sexed):
    own = birds().filter(species=species)
    model = NaiveBayes(priors="uniform").fit(own.select(MEASUREMENTS), own["sex"])
    assert model.score(own, own["sex"]) == pytest.approx(correct / sexed)


def test_lecture_with_given_parameters():
    model = NaiveBayes.from_params(means={0: [-2, -9], 1: [2, -1]}, sds=1.5)
    joint = model.predict_joint_log_proba([[0, -3]])
    close(joint - np.log(0.5), [[-11.537696171514563, -4.426585060403451]])


def test_lecture_fitted():
    X, y = make_blobs(100, 2, centers=[[-2, -9], [2, -1]], random_state=2, cluster_std=1.5)
    found = NaiveBayes(estimate="mle").fit(X, y).predict_proba([[0, -3], [-1, -4.4]])
    close(found, [[0.00209788, 0.99790212], [0.55448774, 0.44551226]], 5e-9)


@pytest.mark.parametrize("table", ["penguins", "iris"])
@pytest.mark.parametrize(
    ("ending", "estimator"),
    [
        ("nb", NaiveBayes()),
        ("lda_plugin", LinearDiscriminant()),
        ("qda_plugin", QuadraticDiscriminant()),
        ("lda_plugin_mle", LinearDiscriminant(estimate="mle")),
        ("qda_plugin_mle", QuadraticDiscriminant(estimate="mle")),
    ],
)
def test_posteriors_match_r(table, ending, estimator):
    X, y = penguins() if table == "penguins" else load_iris(return_X_y=True)
    found = estimator.fit(X, y).predict_proba(X)
    np.testing.assert_allclose(found, reference(f"{table}_{ending}"), rtol=1e-10)


def test_predictive_matches_r_where_classes_are_equal():
    X, y = load_iris(return_X_y=True)
    found = QuadraticDiscriminant(estimate="predictive").fit(X, y).predict_proba(X)
    np.testing.assert_allclose(found, reference("iris_qda_predictive_mle"), rtol=1e-10)


def test_mixed_table_with_gaps_matches_r():
    X = all_birds().select("island", *MEASUREMENTS, "sex")
    found = NaiveBayes().fit(X, all_birds()["species"]).predict_proba(X)
    np.testing.assert_allclose(found, reference("penguins_mixed_nb_laplace1"), rtol=1e-10)


def test_densities_match_scipy(model):
    X, y = penguins()
    new = np.where(np.random.default_rng(0).random(X.shape) < 0.3, np.nan, X)
    expected = textbook_joint(model.kind, model.estimate, X, y, new)
    close(model.fit(X, y).predict_joint_log_proba(new), expected)
    close(model.predict_log_proba(new), special.log_softmax(expected, axis=1))


def test_blank_flipper_and_mass():
    X, y = penguins()
    model = QuadraticDiscriminant(priors="uniform").fit(X, y)
    X[:, 2:] = np.nan
    assert (model.predict(X) == y).sum() == 333


@pytest.mark.parametrize(("pooling", "shrinkage"), [(0.3, 0.0), (0.0, 0.4), (0.6, 0.2)])
def test_pooling_and_shrinkage(pooling, shrinkage):
    X, y = blobs(100)
    own = np.array([np.cov(X[y == c].T) for c in range(3)])
    mixed = (1 - pooling) * own + pooling * np.average(own, axis=0, weights=np.bincount(y) - 1)
    expected = mixed * np.where(np.eye(3), 1.0, 1 - shrinkage)
    model = QuadraticDiscriminant(pooling=pooling, shrinkage=shrinkage).fit(X, y)
    close(model.covariances_, expected)
    joint = model.predict_joint_log_proba(X)[:, 0] - np.log(model.priors_[0])
    close(joint, marginal_log_density(X, X[y == 0].mean(axis=0), expected[0]))


@pytest.mark.parametrize("estimate", ["unbiased", "mle", "predictive"])
@pytest.mark.parametrize("lone", [False, True])
def test_full_pooling_is_the_linear_model(estimate, lone, quiet):
    X, y = blobs(100)
    y[0] = 3 if lone else y[0]
    pooled = QuadraticDiscriminant(pooling=1.0, estimate=estimate).fit(X, y)
    linear = LinearDiscriminant(estimate=estimate).fit(X, y)
    close(pooled.predict_proba(X), linear.predict_proba(X))
    close(pooled.typicality(X), linear.typicality(X))


def test_full_shrinkage_is_the_naive_model():
    X, y = blobs(100)
    shrunk = QuadraticDiscriminant(shrinkage=1.0).fit(X, y)
    close(shrunk.predict_proba(X), NaiveBayes().fit(X, y).predict_proba(X))


def test_typicality_is_hotellings_test():
    X, y = blobs(60)
    own = X[y == 0]
    n, p, away = len(own), X.shape[1], X - own.mean(axis=0)
    distance = np.einsum("ni,ij,nj->n", away, np.linalg.inv(np.cov(own.T)), away)
    expected = stats.f.sf(distance * n * (n - p) / (p * (n * n - 1)), p, n - p)
    for estimate in ("unbiased", "mle", "predictive"):
        close(QuadraticDiscriminant(estimate=estimate).fit(X, y).typicality(X)[:, 0], expected)


def counts(rows=120, width=7, classes=3):
    rng = np.random.default_rng(1)
    y = np.arange(rows) % classes
    return rng.poisson(rng.gamma(2, 2, (classes, width))[y]).astype(float), y


def test_poisson_matches_scipy():
    X, y = counts()
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    rates = np.array([np.nanmean(X[y == c], axis=0) for c in range(3)])
    expected = np.nansum(stats.poisson.logpmf(X[:, None], rates), axis=2) + np.log(1 / 3)
    model = NaiveBayes(families="poisson").fit(X, y)
    close(model.predict_joint_log_proba(X), expected)
    close(model.predict_proba(sparse.csr_array(X)), special.softmax(expected, axis=1))
    close(model.means_, rates)


@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csr_array, sparse.csc_matrix, sparse.coo_array]
)
@pytest.mark.parametrize("classes", [2, 19])
def test_multinomial_matches_scikit_learn(form, classes):
    X, y = counts(classes=classes)
    weights = np.random.default_rng(0).uniform(1, 3, len(y))
    theirs = MultinomialNB(alpha=0.3).fit(X, y, weights)
    ours = NaiveBayes(families="multinomial", smoothing=0.3).fit(form(X), y, weights)
    close(ours.predict_joint_log_proba(form(X)), theirs.predict_joint_log_proba(X))


def test_multinomial_in_a_text_pipeline():
    texts = ["win a free prize", "free free cash", "lunch at noon", "see you at lunch", ""]
    labels, new = ["spam", "spam", "ham", "ham", "ham"], ["free lunch", "unheard of", "cash prize"]
    ours = make_pipeline(CountVectorizer(), NaiveBayes(families="multinomial")).fit(texts, labels)
    theirs = make_pipeline(CountVectorizer(), MultinomialNB()).fit(texts, labels)
    close(ours.predict_proba(new), theirs.predict_proba(new))


def test_multinomial_gaps_do_not_make_a_column_rare():
    X, y = counts(rows=6000)
    gappy = X.copy()
    gappy[::2, 0] = np.nan
    whole, found = (NaiveBayes(families="multinomial").fit(t, y) for t in (X, gappy))
    close(*(m.model_.terms[0].density.probability for m in (whole, found)), 0.01)


@pytest.mark.parametrize("classes", [3, 19])
def test_categories_match_scikit_learn(classes):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 4, (301, 5)), rng.integers(0, classes, 301)
    ours = NaiveBayes(families="categorical", smoothing=0.5).fit(X, y)
    close(ours.predict_proba(X), CategoricalNB(alpha=0.5).fit(X, y).predict_proba(X))


@pytest.mark.parametrize("cls", [NaiveBayes, QuadraticDiscriminant])
def test_a_mixed_table_counts_the_prior_once(cls):
    y, numbers, text = birds()["species"], birds().select(MEASUREMENTS), birds().select("island")
    both = cls().fit(pl.concat([text, numbers], how="horizontal"), y)
    apart = sum(cls().fit(X, y).predict_joint_log_proba(X) for X in (numbers, text))
    close(both.predict_joint_log_proba(birds()), apart - np.log(both.priors_))
