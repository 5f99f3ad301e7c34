"""Groups that share a rule and differ in size."""

import json

import numpy as np
import polars as pl
import pytest
from engine.support import close

import culmen
from culmen import (
    BayesClassifier,
    DataError,
    LinearDiscriminant,
    NaiveBayes,
    PerGroup,
    QuadraticDiscriminant,
)

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")
every_model = pytest.mark.parametrize(
    "kind", [NaiveBayes, LinearDiscriminant, QuadraticDiscriminant, BayesClassifier]
)
BIRDS = culmen.penguins().drop("year", "island").drop_nulls()
X, SEX = BIRDS.drop("sex"), BIRDS["sex"]


def colonies(rng, rows=80, males=(0.5,) * 4, step=(2.0, 1.5), apart=10.0):
    group = np.repeat(np.arange(len(males)), rows)
    y = 1.0 * (rng.random(len(group)) < np.array(males)[group])
    cells = rng.normal(size=(len(y), 2)) + np.outer(y - 0.5, step) + apart * np.c_[group, group % 2]
    return pl.DataFrame(cells, list("ab")).with_columns(g=group.astype(str)), y, group


def only(keep):
    return pl.select(pl.when(pl.Series(keep)).then(SEX)).to_series()


@every_model
def test_three_sexed_birds_of_each_are_enough(kind):
    right = []
    for seed in range(4):
        known = (
            BIRDS.select(pl.int_range(pl.len()).shuffle(seed).over("species", "sex") < 3)
            .to_series()
            .to_numpy()
        )
        model = PerGroup(kind(), "species", borrow=True).fit(X, only(known))
        right.append(model.score(X.filter(~known), SEX.filter(~known)))
    assert np.mean(right) > 0.86


@every_model
def test_a_species_with_no_labels_gets_calls_also_with_gaps_and_from_a_file(kind, tmp_path):
    unsexed = (X["species"] == "Gentoo").to_numpy()
    gappy = X.with_columns(pl.when(pl.int_range(pl.len()) % 7 > 0).then("bill_length_mm"))
    model = PerGroup(kind(), "species", borrow=True).fit(gappy, only(~unsexed))
    assert model.score(gappy.filter(unsexed), SEX.filter(unsexed)) > 0.87
    assert (model.decide(gappy)["status"] == "called").mean() > 0.98
    model.save(tmp_path / "m.json")
    loaded = culmen.load(tmp_path / "m.json")
    close(loaded.predict_interval(gappy), model.predict_interval(gappy))
    assert loaded.decide(gappy, 0.9).equals(model.decide(gappy, 0.9)) and loaded.borrow
    close(
        PerGroup(kind(), "species", True).fit(gappy.lazy(), only(~unsexed)).predict_proba(X),
        model.predict_proba(X),
    )


@pytest.mark.parametrize("males", [0.15, 0.85])
def test_unequal_shares_do_not_pull_the_cut_point(males):
    table, y, group = colonies(np.random.default_rng(0), 400, (0.5, 0.5, 0.5, males))
    model = PerGroup(LinearDiscriminant(priors="uniform"), "g", True).fit(
        table, np.where(group == 3, np.nan, y)
    )
    # The group's mean lies 0.9 deviations to one side, where the odds are 9 to 1.
    assert model.explain({"g": "3", "a": 30, "b": 10}).posterior[1] == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("species", ["Adelie", "Chinstrap", "Gentoo"])
@pytest.mark.parametrize("sex", ["female", "male"])
def test_a_group_of_one_unknown_class_is_not_called_with_certainty(species, sex):
    birds = BIRDS.filter((pl.col("species") != species) | (pl.col("sex") == sex))
    birds = birds.with_columns(pl.when(pl.col("species") != species).then("sex"))
    with pytest.warns(culmen.DataWarning, match=f"species '{species}' do not show its size"):
        model = PerGroup(LinearDiscriminant(), "species", True).fit(birds, "sex")
    group = birds.filter(species=species)
    assert "called" not in model.decide(group, 0.95)["status"]
    close(model.estimate_shares(group).interval, [[0, 0], [1, 1]])


def test_groups_that_do_not_differ_do_about_as_well_as_one_rule():
    rng = np.random.default_rng(0)
    (table, y, _), (new, truth, _) = (colonies(rng, n, (0.5,) * 100, apart=0.0) for n in (4, 60))
    one = LinearDiscriminant().fit(table.drop("g"), y)
    shared = PerGroup(LinearDiscriminant(), "g", True).fit(table, y)
    assert shared.score(new, truth) > one.score(new, truth) - 0.01


@every_model
def test_units_and_row_order_change_nothing(kind):
    labels = only((X["species"] != "Gentoo").to_numpy())
    order, other = (
        np.random.default_rng(0).permutation(len(X)),
        X.with_columns(pl.col("body_mass_g") / 1000),
    )
    first = PerGroup(kind(), "species", True).fit(X, labels).predict_proba(X)
    close(
        PerGroup(kind(), "species", True).fit(other[order], labels[order]).predict_proba(other),
        first,
        1e-5,
    )


def test_a_typo_in_an_unlabelled_row_and_a_column_of_the_group_do_no_harm():
    labels = only((X["species"] != "Gentoo").to_numpy())
    altitude = pl.col("species").replace_strict({"Adelie": 30.0, "Chinstrap": 5.0, "Gentoo": 900.0})
    table = X.with_columns(altitude=altitude)
    typed = table.with_columns(pl.col("body_mass_g").replace(6300, -999))
    model = PerGroup(LinearDiscriminant(), "species", True)
    blank = X.with_columns(pl.col("body_mass_g").replace(6300, None))
    expected = model.fit(blank, labels).predict_proba(X)
    close(model.fit(typed, labels).predict_proba(table), expected, 1e-6)
    assert model.estimate_shares(table).is_mix


@pytest.mark.parametrize("labels", [12, 18])
def test_a_few_labels_that_contradict_the_shared_rule_are_believed(labels):
    table, y, group = colonies(np.random.default_rng(0), 100, step=(3.0, 2.0))
    y = np.where(group == 3, 1 - y, y)
    known = np.where((group < 3) | (np.arange(len(y)) % 100 < labels), y, np.nan)
    odd = table.filter(group == 3)
    assert PerGroup(BayesClassifier(), "g").fit(table, known).score(odd, y[group == 3]) > 0.85
    with pytest.warns(culmen.DataWarning, match="g '3' contradict the shared rule"):
        model = PerGroup(LinearDiscriminant(), "g", True).fit(table, known)
    assert "called" not in model.decide(odd, 0.8)["status"]


def test_only_the_default_model_chooses_to_borrow():
    table, y, group = colonies(np.random.default_rng(0), 30)
    labels, unsexed = np.where(group == 3, np.nan, y), table.filter(group == 3)
    for model, status in [
        (PerGroup(BayesClassifier(), "g"), "called"),
        (PerGroup(BayesClassifier(), "g", borrow=False), "no_model"),
        (PerGroup(LinearDiscriminant(), "g"), "no_model"),
    ]:
        assert model.fit(table, labels).decide(unsexed)["status"].mode()[0] == status


@pytest.mark.parametrize("reversed_groups", [1, 3])
def test_it_leaves_apart_the_groups_whose_rule_differs(reversed_groups):
    table, y, group = colonies(np.random.default_rng(0), 60, (0.5,) * 6)
    y = np.where(group < reversed_groups, 1 - y, y)
    model = PerGroup(BayesClassifier(), "g").fit(table, y)
    assert min(model.score(table.filter(group == g), y[group == g]) for g in range(6)) > 0.78


def test_unlabelled_rows_in_other_clusters_do_not_take_the_rule_over():
    rng = np.random.default_rng(0)
    table, y, _ = colonies(rng, 500, (0.5, 0.5), step=(2.5, 0.0))
    table = table.with_columns(pl.col("b") + 12 * pl.Series(rng.integers(2, size=len(y))))
    model = PerGroup(LinearDiscriminant(), "g", True).fit(
        table, np.where(np.arange(len(y)) % 25, np.nan, y)
    )
    assert model.score(table, y) > 0.85


def test_the_study_hides_labels_and_then_whole_groups(tmp_path):
    result = culmen.evaluate(
        PerGroup(LinearDiscriminant(), "species", True),
        X,
        only((X["species"] != "Chinstrap").to_numpy()),
    )
    assert list(result.parts) == ["Adelie", "Gentoo"] and len(result.borrowers) == 3
    assert result.accuracy > 0.88 and 0.8 < result.unlabelled_accuracy < 0.95
    assert "not tested: Chinstrap" in " ".join(repr(result).split())
    assert np.isfinite(result.probabilities).all()
    result.report(tmp_path / "r.html")
    assert "One rule was shared" in (tmp_path / "r.html").read_text("utf-8")


def test_on_noise_the_study_finds_nothing():
    table, y, _ = colonies(np.random.default_rng(0), 6, (0.5,) * 60, step=(0.0, 0.0))
    result = culmen.evaluate(PerGroup(LinearDiscriminant(), "g", True), table, y)
    assert result.accuracy < 0.57 and result.unlabelled_accuracy < 0.57


def test_the_default_models_file_has_no_size_for_a_group_of_one_row(tmp_path):
    table, y, group = colonies(np.random.default_rng(0), 40)
    kept = (group < 3) | (np.arange(len(y)) == len(y) - 1)
    PerGroup(BayesClassifier(), "g", True).fit(table.filter(kept), y[kept]).save(
        tmp_path / "m.json"
    )
    size = json.loads((tmp_path / "m.json").read_text())["grouped"]["models"][3]["size"]
    assert size["shift"] == [0, 0] and size["scale"] == [1, 1] and size["weight"] < 0.5
    # Nor do the others' sizes add up to it.
    others = [
        model.means_.mean(axis=0) for model in culmen.load(tmp_path / "m.json").models_.values()
    ]
    close(others[3], np.mean(others[:3], axis=0), 0.5)


def test_a_group_of_two_rows_gets_no_default_model_of_its_own():
    table, y, group = colonies(np.random.default_rng(0), 40)
    kept, y[-2:] = (group < 3) | (np.arange(len(y)) >= len(y) - 2), [0, 1]
    with pytest.warns(culmen.DataWarning, match="would give away"):
        model = PerGroup(BayesClassifier(), "g", False).fit(table.filter(kept), y[kept])
    assert list(model.models_) == ["0", "1", "2"]


@pytest.mark.parametrize("borrow", [False, True])
def test_several_columns_name_the_groups_as_one_would(borrow, tmp_path):
    birds = culmen.penguins().drop("year").with_columns(pl.col("island").replace("Dream", 'a, "b'))
    one = birds.with_columns(pl.col("species") + pl.col("island")).drop("island")
    expected = PerGroup(LinearDiscriminant(), "species", borrow).fit(one, "sex").predict_proba(one)
    PerGroup(LinearDiscriminant(), ["species", "island"], borrow).fit(birds, "sex").save(
        tmp_path / "m.json"
    )
    model = culmen.load(tmp_path / "m.json")
    close(model.predict_proba(birds), expected, 1e-6)
    assert model.by == ["species", "island"] and "Gentoo, Biscoe" in model.models_
    close(model.explain(birds[0].drop("sex")).posterior, expected[0], 1e-6)
    assert model.decide(birds[0].with_columns(species=pl.lit("Gentoo")))["status"][0] == "no_model"
    with pytest.raises(DataError, match="Give 'island' too"):
        model.explain({"species": "Gentoo"})


def test_what_cannot_be_done_is_refused(monkeypatch):
    model = PerGroup(LinearDiscriminant(), "species", True)
    with pytest.raises(DataError, match="cannot select"):
        culmen.evaluate(model, X, SEX, select=2)
    with pytest.raises(DataError, match="borrow must be"):
        PerGroup(NaiveBayes(), "species", "yes").fit(X, SEX)
    monkeypatch.setattr(culmen.limits, "BORROWED_CELLS", 100)
    with pytest.raises(DataError, match="cells for groups that borrow"):
        model.fit(X, SEX)
