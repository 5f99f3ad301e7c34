"""Each column's part of the evidence, the reasons in words, and each column's worth."""

from itertools import permutations

import numpy as np
import polars as pl
import pytest
from families.support import table_of
from tuning.test_blanks import visits

import culmen
from culmen.families.registry import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")
MODELS = ["NaiveBayes", "LinearDiscriminant", "QuadraticDiscriminant", "BayesClassifier"]


def centred(array):
    return array - array.mean(axis=-1, keepdims=True)


def adds_up(model, X):
    parts = model.contributions(X)
    whole = centred(model.predict_log_proba(X) - np.log(model.priors_))
    np.testing.assert_allclose(parts.sum(axis=1), whole, atol=1e-8)
    return parts


def shapley(model, X):
    """By its definition: what a column adds, on average over every order."""
    worth = {frozenset(): 0.0}
    found, orders = dict.fromkeys(X.columns, 0.0), list(permutations(X.columns))
    for order in orders:
        for count, name in enumerate(order, 1):
            if (some := frozenset(order[:count])) not in worth:
                worth[some] = centred(
                    model.predict_log_proba(X.select(some)) - np.log(model.priors_)
                )
            found[name] += (worth[some] - worth[some - {name}]) / len(orders)
    return np.stack(list(found.values()), axis=1)


@pytest.fixture(scope="module")
def birds():
    table = culmen.penguins().drop("year")
    return table.drop("species"), table["species"]


@pytest.mark.parametrize("name", MODELS)
def test_few_columns_get_their_shapley_values(birds, name):
    X, y = birds[0].drop("bill_depth_mm"), birds[1]
    model = getattr(culmen, name)().fit(X, y)
    np.testing.assert_allclose(adds_up(model, X[::9]), shapley(model, X[::9]), atol=1e-8)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=list(FAMILIES))
def test_every_family_adds_up(family):
    X, y = table_of(family, gaps=0.1)
    model = culmen.NaiveBayes(families=family.name).fit(X, y)
    parts = adds_up(model, X)
    assert not parts[X.select(pl.all().is_null()).to_numpy()].round(9).any()
    if family.is_text or not family.is_composition:
        np.testing.assert_allclose(parts, shapley(model, X), atol=1e-8)


@pytest.mark.parametrize("name", MODELS)
def test_many_columns_add_up_in_any_order_and_lie_near_their_shapley_values(name):
    rng, y = np.random.default_rng(0), np.arange(300) % 3
    X = pl.DataFrame(
        rng.normal(size=(300, 7)) + rng.normal(size=(300, 1)) + rng.normal(size=(3, 7))[y]
    )
    model, other = (getattr(culmen, name)().fit(table, y) for table in (X, X[:, ::-1]))
    parts = adds_up(model, X[:30])
    np.testing.assert_allclose(other.contributions(X[:30])[:, ::-1], parts, atol=1e-6)
    assert np.corrcoef(parts.ravel(), shapley(model, X[:30]).ravel())[0, 1] > 0.98


def test_blanks_and_columns_that_a_class_lacks(birds):
    X, y = visits(600)
    adds_up(culmen.BayesClassifier().fit(X, y), pl.concat([X, X.clear(1)]))
    X, y = birds
    X = X.with_columns(pl.when(y != "Gentoo").then("body_mass_g"))
    adds_up(culmen.QuadraticDiscriminant().fit(X, y), birds[0])


def test_each_group_explains_its_own_rows():
    birds = culmen.penguins().select("bill_depth_mm", "species", "body_mass_g", "sex")
    model = culmen.PerGroup(culmen.LinearDiscriminant(), "species").fit(birds, "sex")
    parts, own = model.contributions(birds[200]), model.models_["Gentoo"].contributions(birds[200])
    assert parts[:, [0, 2]] == pytest.approx(own) and not parts[:, 1].any()


def test_reasons_name_the_strongest_parts(birds):
    model = culmen.LinearDiscriminant().fit(*birds)
    row = birds[0][300]
    parts, (rival, called) = model.contributions(row)[0], model.predict_proba(row)[0].argsort()[-2:]
    odds = parts[:, called] - parts[:, rival]
    said = model.model_.reasons(model._values(row), 6)[0].tolist()
    name = row.columns[odds.argmax()]
    assert said[0] == f"{name} = {row[name][0]:g} ({odds.max():+.2f})"
    assert said.count(None) == (odds <= 0.005).sum()


@pytest.mark.parametrize("name", MODELS)
def test_worth_is_found_on_held_out_rows(name):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    signal, twin = rng.normal(size=(2, 400)) + np.outer([2, 1.5], y)
    X = {
        "noise": rng.normal(size=400),
        "twin": twin,
        "signal": signal,
        "copy": twin + rng.normal(0, 0.2, 400),
    }
    found = culmen.evaluate(getattr(culmen, name)(), X, y, groups=False).importance
    worth = {row["column"]: row for row in found.to_dicts()}
    assert (
        found["column"][0] == "signal"
        and worth["signal"]["importance"] > 4 * worth["signal"]["error"]
    )
    assert abs(worth["noise"]["importance"]) < 0.01 and worth["noise"]["alone"] < 0.01
    assert worth["copy"]["importance"] < 0.02 < 0.1 < worth["copy"]["alone"]
