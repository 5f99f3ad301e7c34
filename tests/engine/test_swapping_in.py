"""What scikit-learn's own tools expect of a discriminant or a naive Bayes classifier."""

import copy
import datetime as dt

import numpy as np
import polars as pl
import pytest
from engine.support import close
from sklearn.datasets import load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import RFE, SelectFromModel

import culmen
from culmen import DataError, DataWarning, LinearDiscriminant

MODELS = ["NaiveBayes", "LinearDiscriminant", "QuadraticDiscriminant", "BayesClassifier"]
WINE = load_wine(return_X_y=True)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_linear_model_has_scikit_learns_numbers(classes):
    X, y = (array[WINE[1] < classes] for array in WINE)
    theirs = LinearDiscriminantAnalysis(n_components=1).fit(X, y)
    ours = LinearDiscriminant(estimate="mle", n_components=1).fit(X, y)
    for name in ("coef_", "intercept_", "explained_variance_ratio_"):
        close(getattr(ours, name), getattr(theirs, name), 1e-8)
    close(ours.decision_function(X), theirs.decision_function(X), 1e-8)
    assert ours.transform(X).shape == (len(y), 1) and list(ours.get_feature_names_out()) == ["LD1"]
    with pytest.raises(DataError, match="n_components cannot be larger"):
        LinearDiscriminant(n_components=classes).fit(X, y)


def test_selectors_choose_as_they_do_with_scikit_learns():
    for selector in (lambda m: RFE(m, n_features_to_select=4), SelectFromModel):
        ours, theirs = (
            selector(m).fit(*WINE) for m in (LinearDiscriminant(), LinearDiscriminantAnalysis())
        )
        assert (ours.get_support() == theirs.get_support()).all()


def test_categories_have_no_single_coefficient():
    birds = culmen.penguins()
    assert not hasattr(
        LinearDiscriminant().fit(birds["island", "body_mass_g"], birds["sex"]), "coef_"
    )


@pytest.mark.parametrize("name", MODELS)
def test_decisions_follow_the_probabilities(name):
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = getattr(culmen, name)().fit(X, y)
    assert (model.decision_function(X).argmax(axis=1) == model.predict(X)).all()
    logs = model.fit(X, y == 1).predict_log_proba(X)
    close(model.decision_function(X), logs[:, 1] - logs[:, 0])
    twin = copy.deepcopy(model)
    twin.feature_names_in_ = None  # As shap does.
    close(twin.predict_proba(X.to_numpy()), model.predict_proba(X))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("common", [1, 2])
def test_bagging_survives_a_rare_class(name, common, quiet):
    y = np.append(np.arange(60) % common, 9)
    X = np.random.default_rng(0).normal(size=(61, 2)) + 5 * y[:, None]
    bag = BaggingClassifier(getattr(culmen, name)(), 25, oob_score=True, random_state=0).fit(X, y)
    assert bag.oob_score_ > 0.9


def test_a_class_of_no_weight_stays_listed(tmp_path):
    X, y = load_iris(return_X_y=True)
    LinearDiscriminant(priors=[1, 2, 3]).fit(X, y, y != 1).save(tmp_path / "m.json")
    model = culmen.load(tmp_path / "m.json")
    assert model.classes_.tolist() == [0, 1, 2] and model.priors_.tolist() == [0.25, 0, 0.75]
    assert not model.with_priors(model.priors_).predict_proba(X)[:, 1].any()
    close(model.decision_function(X), X @ model.coef_.T + model.intercept_)


def test_automatic_shrinkage_does_as_well_as_ledoit_and_wolfs(tmp_path):
    rng, y, found = np.random.default_rng(0), np.arange(2040) % 2, []
    for strength in (0.0, 1.0):
        X = rng.normal(size=(2040, 60)) + strength * rng.normal(size=(2040, 1))
        X[:, :5] += y[:, None]
        models = LinearDiscriminant(shrinkage="auto"), LinearDiscriminantAnalysis("lsqr", "auto")
        ours, theirs = (m.fit(X[:40], y[:40]).score(X[40:], y[40:]) for m in models)
        assert ours > theirs - 0.02
        found.append(models[0].model_.recipe.shrinkage)
    assert found[0] > 0.8 and found[1] < 0.2
    light = LinearDiscriminant(shrinkage="auto").fit(X[:40], y[:40], np.full(40, 0.1))
    assert light.model_.recipe.shrinkage == pytest.approx(found[1], rel=1)
    models[0].save(tmp_path / "m.json")
    assert culmen.load(tmp_path / "m.json").shrinkage == "auto"


@pytest.mark.parametrize("name", MODELS)
def test_dates_are_left_out_with_a_warning(name):
    birds = culmen.penguins()
    X = birds.select("bill_depth_mm", day=dt.date(2020, 1, 1) + pl.duration(days=pl.row_index()))
    expected = getattr(culmen, name)().fit(X.drop("day"), birds["sex"]).predict_proba(X)
    for table in (X, X.to_pandas(), X.to_pandas(date_as_object=True)):
        with pytest.warns(DataWarning, match="dates or times: 'day'"):
            model = getattr(culmen, name)().fit(table, birds["sex"])
        close(model.predict_proba(table), expected)
