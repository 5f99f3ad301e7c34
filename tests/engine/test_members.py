"""What an estimator offers besides probabilities, and its place in scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from engine.support import MEASUREMENTS, MODELS, birds, blobs, close, penguins
from msgspec.structs import replace
from scipy import stats
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from culmen import (
    BayesClassifier,
    DataError,
    DataWarning,
    LinearDiscriminant,
    NaiveBayes,
    QuadraticDiscriminant,
)
from culmen.families.normal.correlated import Correlated
from culmen.families.normal.independent import Independent
from culmen.families.normal.mixture import Mixture
from culmen.model import describe
from culmen.model.term import Term
from culmen.model.transforms import Power


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("cls", [*MODELS, BayesClassifier])
def test_scikit_learns_checks(cls, quiet):
    results = check_estimator(cls(), on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failed


def test_pipelines_and_searches(cls):
    X, y = birds().select(MEASUREMENTS).to_pandas(), penguins()[1]
    scaled = cross_val_score(make_pipeline(StandardScaler(), cls()), X, y, scoring="neg_log_loss")
    close(scaled, cross_val_score(cls(), X, y, scoring="neg_log_loss"))
    search = GridSearchCV(cls(), {"estimate": ["mle", "predictive"]}, cv=3).fit(X, y)
    assert search.best_score_ > 0.95
    assert search.best_estimator_.feature_names_in_.tolist() == MEASUREMENTS
    assert CalibratedClassifierCV(cls(), cv=2).fit(X, y).score(X, y) > 0.95


def test_a_pickled_model_agrees_and_goes_on(model):
    X, y = blobs(6000, gaps=0.1)
    expected = model.fit(X, y).predict_proba(X)
    other = pickle.loads(pickle.dumps(model))
    close(other.predict_proba(X), expected, 0)
    close(other.partial_fit(X, y).predict_proba(X), model.fit(X, y, 2).predict_proba(X), 1e-8)


def test_a_model_does_not_follow_its_input(model):
    X, y = blobs(gaps=0.1)
    new, expected = X.copy(), clone(model).fit(X, y).predict_proba(X)
    model.partial_fit(X, y)
    X[:], y[:] = 0, 0
    close(model.predict_proba(new), expected, 0)
    model.means_[:], model.priors_[:] = 0, 0
    close(model.predict_proba(new), expected, 0)


@pytest.mark.parametrize(
    "settings",
    [{"estimate": "bayes"}, {"shrinkage": 1.5}, {"pooling": "auto"}, {"n_jobs": 0}],
)
def test_bad_settings(settings):
    with pytest.raises(DataError, match=f"{next(iter(settings))} must be"):
        QuadraticDiscriminant(**settings).fit(*blobs())


def test_merging_leaves_both_alone_and_unites_levels(cls, quiet):
    X, y = birds().select("island", *MEASUREMENTS), birds()["species"]
    early = (X["island"] == "Dream").to_numpy()
    first, second = (cls().fit(X.filter(rows), y.filter(rows)) for rows in (early, ~early))
    before = first.predict_proba(X)
    close(first.merge(second).predict_proba(X), cls().fit(X, y).predict_proba(X))
    close(first.predict_proba(X), before, 0)
    with pytest.raises(DataError, match="same columns"):
        first.merge(cls().fit(X.drop("island"), y))


def test_a_refused_batch_loses_nothing(cls):
    X, y = blobs()
    model = cls().partial_fit(X, y)
    for bad, labels in [(X * np.inf, y), (X[:, :2], y), (X, y.astype(str))]:
        with pytest.raises(DataError):
            model.partial_fit(bad, labels)
    close(model.predict_proba(X), cls().fit(X, y).predict_proba(X), 0)


def test_from_params_rebuilds_a_fit(cls):
    X, y = penguins()
    fitted = cls().fit(X, y)
    means, covariances, priors = (
        dict(zip(fitted.classes_[::-1], values[::-1], strict=True))
        for values in (fitted.means_, fitted.covariances_, fitted.priors_)
    )
    given = cls.from_params(means=means, covariances=covariances, priors=priors)
    close(given.predict_proba(X), fitted.predict_proba(X))
    with pytest.raises(DataError, match="no rows to add to"):
        given.partial_fit(X, y)


def test_from_params_matches_names(cls):
    means = {"f": {"wing": 10, "mass": 50}, "m": {"mass": 60, "wing": 12}}
    model = cls.from_params(means=means, sds={"mass": 5, "wing": 1})
    expected = stats.norm.logpdf([11.5, 52], [[10, 50], [12, 60]], [1, 5]).sum(axis=1)
    found = model.predict_joint_log_proba(pd.DataFrame({"mass": [52], "wing": [11.5]}))
    close(found[0], expected + np.log(0.5))
    close(model.typicality([[10, 60]])[0, 0], stats.chi2.sf(4, 2))


@pytest.mark.parametrize(
    ("cls", "spread", "message"),
    [
        (NaiveBayes, {}, "either sds or covariances"),
        (NaiveBayes, {"sds": 0}, "above 0"),
        (NaiveBayes, {"sds": 1e200}, "finite"),
        (NaiveBayes, {"sds": [1, 2, 3]}, "each of the 2 means"),
        (NaiveBayes, {"sds": {"a": 1}}, "exactly the classes"),
        (NaiveBayes, {"covariances": [[1, 0.5], [0.5, 1]]}, "no correlations"),
        (LinearDiscriminant, {"sds": {"a": 1, "b": 2}}, "one spread"),
        (QuadraticDiscriminant, {"covariances": [[1, 2], [2, 1]]}, "positive definite"),
        (QuadraticDiscriminant, {"covariances": [[1, 0.5], [0, 1]]}, "symmetric"),
        (QuadraticDiscriminant, {"covariances": [[1, 0], [0, np.inf]]}, "finite"),
        (QuadraticDiscriminant, {"covariances": np.eye(3)}, "2 x 2"),
    ],
)
def test_parameters_that_make_no_model(cls, spread, message):
    with pytest.raises(DataError, match=message):
        cls.from_params(means={"a": [0, 0], "b": [1, 1]}, **spread)


def test_samples_give_their_model_back(model):
    X, y = birds().select("sex", *MEASUREMENTS), birds()["species"]
    rows, labels = model.fit(X, y).sample(20_000, 0)
    assert rows.equals(model.sample(20_000, 0)[0])
    again = clone(model).fit(rows, labels)
    close(again.priors_, model.priors_, 0.01)
    assert abs(again.predict_proba(X) - model.predict_proba(X)).mean() < 0.003
    assert model.sample(0)[0].shape == (0, 5)


@pytest.mark.parametrize("family", ["poisson", "multinomial"])
def test_samples_of_counts(family):
    y = np.arange(400) % 2
    X = np.random.default_rng(0).poisson(np.array([[1, 5], [4, 2]])[y])
    rows, labels = NaiveBayes(families=family).fit(X, y).sample(20_000, 0)
    close(rows[labels == 1].mean(axis=0), X[y == 1].mean(axis=0), 0.02)


def test_typicality_of_true_members_is_uniform(cls):
    truth = cls.from_params(means={0: np.zeros(3), 1: np.ones(3)}, sds=1.0)
    tails = []
    for seed in range(300):
        X = np.random.default_rng(seed).normal(size=(17, 3))
        tails.append(clone(truth).fit(X[1:], np.arange(16) % 2).typicality(X[:1])[0, 0])
    assert stats.kstest(tails, "uniform").pvalue > 0.01


@pytest.mark.parametrize("correlated", [False, True])
def test_moments_of_transformed_mixtures(correlated):
    mean = np.array([[0.0, 0.5], [-1.0, 0.2], [1.0, -0.6]])
    covariance = np.array([[[0.3, 0.2], [0.2, 0.4]]] * 3)
    parts = Correlated(mean, covariance) if correlated else Independent(mean, covariance[:, 1])
    powers = Power(50.0, 4.0, 0.3), Power(-7.0, 2.0, 1.8)
    term = Term((1, 0), Mixture(parts, (1, 2), np.array([1.0, 0.3, 0.7])), powers)
    model = replace(
        NaiveBayes().fit(*blobs(width=2, classes=2)).model_, terms=(term,), learned=None
    )
    rows, codes = describe.sample(model, 400_000, np.random.default_rng(0))
    for c in range(2):
        close(describe.means(model)[c], rows[codes == c].mean(axis=0), 0.003)
        close(describe.covariances(model)[c], np.cov(rows[codes == c].T), 0.03)


def test_moments_of_the_default_model(quiet):
    X, y = penguins()
    model, plain = BayesClassifier().fit(X, y), QuadraticDiscriminant().fit(X, y)
    close(model.means_, plain.means_, 0.01)
    variances = [own.covariances_.diagonal(0, 1, 2) for own in (model, plain)]
    assert (abs(np.log(variances[0] / variances[1])) < 0.8).all()


def test_explain_takes_any_form_of_one_row(cls):
    frame = birds().select("island", *MEASUREMENTS)
    model, table = cls().fit(frame, birds()["species"]), frame.to_pandas()
    for row in (frame[7], frame.row(7), frame.row(7, named=True), table.iloc[7], table.iloc[[7]]):
        told = model.explain(row)
        assert [step.name for step in told.steps] == frame.columns
        close(told.posterior, model.predict_proba(frame[7])[0])
    assert "island = Torgersen" in repr(told)
    assert told.to_dict()["likeliest"] == "Adelie"


def test_each_step_is_the_posterior_so_far(cls):
    X, y = blobs(400, 70, 2)
    model, order = cls().fit(X, y), np.random.default_rng(0).permutation(70)
    steps = model.explain({int(j): X[0, j] for j in order}).steps
    for count in (1, 2, 30, 70):
        row = np.where(np.isin(np.arange(70), order[:count]), X[0], np.nan)
        close(steps[count - 1].posterior, model.predict_proba([row])[0])


def test_explain_names_the_slip(cls):
    model = cls().fit(birds().select(MEASUREMENTS), birds()["species"])
    told = model.explain({"bill_l": 39.1, "flipper": 181, "body": 3.75})
    assert (told.status, told.out_of_line) == ("atypical", ("body_mass_g",))
    close(model.explain({}).posterior, model.priors_)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"bill": 40}, "could be"),
        ({"fliper_length_mm": 190}, "Did you mean 'flipper_length_mm'"),
        ({"flipper": 190, "flipper_length_mm": 191}, "given twice"),
        ({"flipper": "long"}, "not a number"),
        ({"body": 4000, "flipper": np.inf}, r"Row 0, column 'flipper_length_mm'"),
        (np.ones((2, 4)), "one row"),
    ],
)
def test_rows_that_cannot_be_explained(row, message):
    with pytest.raises(DataError, match=message):
        NaiveBayes().fit(birds().select(MEASUREMENTS), birds()["species"]).explain(row)


def test_words_that_are_not_listed_do_not_occur():
    X = pd.DataFrame([[3, 0, 1], [0, 2, 2]], columns=["free", "lunch", "now"])
    model = NaiveBayes(families="multinomial").fit(X, ["spam", "ham"])
    close(model.explain({"free": 2}).posterior, model.predict_proba([[2, 0, 0]])[0])


def test_names_stay_text_in_a_notebook():
    model = NaiveBayes.from_params(means={"<b>": {"<i>": 0}, "c": {"<i>": 1}}, sds=1)
    page = model.explain({"<i>": 0.5})._repr_html_()
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
    assert "<i>" not in page


def test_a_warning_points_at_the_callers_line():
    with pytest.warns(DataWarning) as caught:
        NaiveBayes().fit(np.ones((4, 1)), [0, 0, 1, 1])
    assert caught[0].filename == __file__
