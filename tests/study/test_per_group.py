"""One model for each group."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import culmen
from culmen import DataError, DataWarning, LinearDiscriminant, NaiveBayes, PerGroup, evaluate

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")


@pytest.fixture(scope="module")
def model(sexing):
    return PerGroup(LinearDiscriminant(priors="uniform"), by="species").fit(*sexing)


def test_each_group_gets_the_model_of_its_own_rows(model, sexing):
    X, y = sexing
    for species in X["species"].unique():
        rows = X["species"] == species
        own = X.filter(rows).drop("species")
        alone = LinearDiscriminant(priors="uniform").fit(own, y.filter(rows))
        np.testing.assert_allclose(model.predict_proba(X)[rows], alone.predict_proba(own))
        np.testing.assert_allclose(model.typicality(X)[rows], alone.typicality(own))
        assert model.decide(X, 0.9).filter(rows).equals(alone.decide(own, 0.9))
        for row in X.filter(rows)[0], X.filter(rows).row(0, named=True), X.filter(rows).row(0):
            assert str(model.explain(row)) == str(alone.explain(own[0]))


def test_think_bayes_sexes_within_species(sexing):
    model = PerGroup(NaiveBayes(priors="uniform"), "species").fit(*sexing)
    assert model.score(*sexing) == pytest.approx((133 + 63 + 113) / 333)


def test_an_unseen_or_missing_group_gets_no_call(model, sexing):
    X = sexing[0].head(3).with_columns(species=pl.Series(["adelie ", "Emperor", None]))
    with pytest.warns(DataWarning, match="Emperor"):
        table = model.decide(X)
    assert table["status"].to_list() == ["called", "no_model", "no_model"]
    assert table[1:].drop("status").null_count().row(0) == (2,) * 6
    assert model.predict(X).tolist()[1:] == [None, None]
    with pytest.raises(DataError, match="lacks 'species'"):
        model.predict(X.drop("species"))
    with pytest.raises(DataError, match="Give 'species' too"):
        model.explain({"mass": 4000})


@pytest.mark.parametrize("priors", [None, [3, 2, 1], {"Adelie": 3, "Chinstrap": 2, "Gentoo": 1}])
def test_groups_may_have_different_classes(birds, priors, tmp_path):
    X = birds.select("length", "island", "sex")
    with pytest.warns(DataWarning, match="Torgersen"):
        model = PerGroup(NaiveBayes(priors=priors), "island").fit(X, birds["species"])
    found = model.predict_proba(X)
    assert (found[X["island"] == "Dream", 2] == 0).all()
    assert np.isnan(found[X["island"] == "Torgersen"]).all()
    free = np.array([[0, 1, 0], [1, 0, 0], [1, 1, 0]])
    assert "Gentoo" not in model.decide(X.filter(island="Dream"), costs=free)["decision"]
    model.save(tmp_path / "m.json")
    loaded = culmen.load(tmp_path / "m.json")
    assert loaded.decide(X).equals(model.decide(X))
    refit = PerGroup(NaiveBayes(priors=[1, 5, 2]), "island").fit(X, birds["species"])
    np.testing.assert_allclose(
        loaded.with_priors([1, 5, 2]).predict_proba(X), refit.predict_proba(X)
    )


def test_groups_may_have_different_columns_and_levels(birds, tmp_path):
    X = birds.select("island", "length", "depth", "species", "mass")
    for select in 2, 4:
        result = evaluate(PerGroup(NaiveBayes(), "species"), X, birds["sex"], select=select)
        result.model.save(tmp_path / "m.json")
        found = culmen.load(tmp_path / "m.json").predict_proba(X)
        for name, part in result.parts.items():
            assert len(result.features[name]) == select
            np.testing.assert_allclose(found[part.rows], part.model.predict_proba(X[part.rows]))


def test_arrays_and_scikit_learn(birds):
    table = birds.drop_nulls("sex")
    X, y = table.select("depth", "year", "mass").to_numpy(), table["sex"].to_numpy()
    model = PerGroup(LinearDiscriminant(), by=1)
    assert cross_val_score(model, X, y, cv=3).mean() > 0.7
    assert evaluate(model, X, y, select=1).model.predict(X).shape == y.shape
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_bad_cell_is_located_in_the_whole_table(model, sexing):
    X = sexing[0].to_pandas()
    X.loc[300, "mass"] = np.inf
    for call in model.predict, lambda X: evaluate(model, X, sexing[1]):
        with pytest.raises(DataError, match="Row 300, column 'mass'"):
            call(X)
    assert isinstance(model.decide(X.head()), pd.DataFrame)


@pytest.mark.parametrize(
    "damage",
    [{"groups": ["b", "a", "c"]}, {"models": []}, {"by": "mass"}, {"columns": ["species"]}],
)
def test_a_damaged_file_is_refused(model, tmp_path, damage):
    model.save(path := tmp_path / "m.json")
    document = json.loads(path.read_text())
    document["grouped"] |= damage
    path.write_text(json.dumps(document))
    with pytest.raises(DataError, match="damaged"):
        culmen.load(path)
