"""Class shares: their estimate, their intervals, and the check that a sample is a mix at all."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from engine.support import close
from scipy import optimize

import culmen
from culmen import (
    BayesClassifier,
    DataError,
    LinearDiscriminant,
    NaiveBayes,
    PerGroup,
    QuadraticDiscriminant,
)
from culmen.errors import CellError
from culmen.fitting import lazy
from culmen.shares import passes

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")
every_model = pytest.mark.parametrize(
    "kind", [NaiveBayes, LinearDiscriminant, QuadraticDiscriminant, BayesClassifier]
)
BIRDS = culmen.penguins().drop("year", "sex", "island")


def mix(sizes, rng, correlation=0.0):
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = rng.normal(size=(len(y), 3)) * (1 - correlation) ** 0.5 + 0.9 * y[:, None]
    return pl.DataFrame(X + rng.normal(size=(len(y), 1)) * correlation**0.5, list("abc")), y


def test_with_known_densities_it_is_the_likeliest_mix():
    model = NaiveBayes.from_params(means={0: [0, 0, 0], 1: [0.9] * 3}, sds=1, priors=[9, 1])
    X = mix([1_000, 4_000], np.random.default_rng(0))[0].to_numpy()
    chances = model.with_priors("uniform").predict_proba(X)
    best = optimize.minimize_scalar(
        lambda p: -np.log(chances @ [p, 1 - p]).sum(), bounds=(0, 1), method="bounded"
    )
    close(model.estimate_shares(X).share, [best.x, 1 - best.x], 1e-3)


@every_model
def test_the_intervals_hold_the_samples_own_shares(kind):
    """Also for the naive model, which these correlated columns make overconfident."""
    rng, held, errors, alarms = np.random.default_rng(0), [], [], 0
    for _ in range(50):
        model = kind().fit(*mix([150, 150], rng, 0.6))
        for share in (0.0, 0.1, 0.6):
            sizes = [round(400 * share), round(400 * (1 - share))]
            found = model.estimate_shares(mix(sizes, rng, 0.6)[0])
            held.append(found["low"][0] <= share <= found["high"][0])
            errors.append(abs(found["share"][0] - share))
            alarms += not found.is_mix
    assert np.mean(held) >= 0.9 and np.mean(errors) < 0.085 and alarms <= 3


def test_a_wrong_shape_is_corrected_by_held_out_rows():
    rng = np.random.default_rng(0)
    model = NaiveBayes().fit(*mix([1_000, 1_000], rng, 0.9))
    X = mix([5_000, 45_000], rng, 0.9)[0]
    assert np.mean(model.predict(X) == 0) > 0.3
    found = model.estimate_shares(X).table.row(0, named=True)
    assert found["low"] < 0.1 < found["high"] < 0.25


def test_few_training_rows_keep_the_interval_wide_however_large_the_sample():
    rng = np.random.default_rng(0)
    X = mix([30_000, 30_000], rng)[0]
    few, many = (
        LinearDiscriminant().fit(*mix([n, n], rng)).estimate_shares(X) for n in (20, 2_000)
    )
    assert few.error[0] > 5 * many.error[0]


@every_model
def test_a_new_class_and_a_drifted_column_are_named(kind, tmp_path):
    kind().fit(BIRDS.filter(pl.col("species") != "Chinstrap"), "species").save(tmp_path / "m.json")
    model, known = culmen.load(tmp_path / "m.json"), BIRDS.filter(pl.col("species") != "Chinstrap")
    assert model.estimate_shares(known).is_mix
    found = model.estimate_shares(BIRDS)
    assert not found.is_mix and found.columns_off[0] == "bill_length_mm"
    for name, changed in [
        ("bill_depth_mm", pl.col("bill_depth_mm") + 1),
        ("body_mass_g", pl.col("body_mass_g") / 1000),
    ]:
        found = model.estimate_shares(known.with_columns(changed))
        assert found.columns_off == (name,) and f"Off: '{name}'" in found.verdict


def test_categories_can_drift_too():
    birds = culmen.penguins().drop("year", "island")
    model = NaiveBayes().fit(birds, "species")
    assert model.estimate_shares(birds.drop("sex")).is_mix
    assert model.estimate_shares(birds.with_columns(sex=pl.lit("male"))).columns_off == ("sex",)
    renamed = birds.with_columns(pl.col("sex").replace("male", "cock"))
    assert model.estimate_shares(renamed).columns_off == ("sex",)
    assert model.estimate_shares(birds.with_columns(pl.col("sex") + "?!x")).columns_off == ("sex",)


@pytest.mark.parametrize("spread", [0.3, 1.0, 2.0])
@pytest.mark.parametrize("factor", [0.001, 10])
def test_a_lognormal_column_is_checked_on_its_own_scale(spread, factor):
    X, y = mix([100] * 3, np.random.default_rng(0))
    model = NaiveBayes(families="lognormal").fit(X := X.select((pl.all() * spread).exp()), y)
    assert model.estimate_shares(X.with_columns(pl.col("a") * factor)).columns_off == ("a",)


def test_counts_of_another_class_are_no_mix():
    rng, y = np.random.default_rng(0), np.arange(300) % 3
    rates = rng.gamma(0.3, 1, (4, 200))
    model = NaiveBayes(families="multinomial").fit(rng.poisson(rates[y]), y)
    assert model.estimate_shares(rng.poisson(rates[y % 2])).is_mix
    assert not model.estimate_shares(rng.poisson(rates[0 * y + 3])).is_mix


def test_groups_that_borrow_may_differ_in_their_categories():
    birds = culmen.penguins().drop("year")
    assert PerGroup(BayesClassifier(), "species").fit(birds, "sex").estimate_shares(birds).is_mix


@every_model
def test_a_stream_gives_the_shares_of_the_whole_table(kind, monkeypatch):
    rng = np.random.default_rng(0)
    model, X = kind().fit(*mix([200] * 3, rng)), mix([30, 3_000, 9_000], rng)[0]
    whole = model.estimate_shares(X)
    monkeypatch.setattr(passes, "_MOST", 1_000)
    monkeypatch.setattr(lazy, "PART_CELLS", 4_000)
    for parts in (X, X.lazy(), dd.from_pandas(X.to_pandas(), npartitions=5)):
        found = model.estimate_shares(parts)
        assert found.rows == len(X)
        assert (abs(found.share - whole.share) < 0.15 * whole.error).all()


def test_a_rare_class_that_stands_apart_is_counted_though_no_drawn_row_has_it(monkeypatch):
    monkeypatch.setattr(passes, "_MOST", 500)
    model = NaiveBayes.from_params(means={"common": 0, "rare": 30}, sds=1)
    X = np.random.default_rng(0).normal(size=(100_000, 1))
    X[1:8] += 30
    assert model.estimate_shares(X).share[1] == pytest.approx(7e-5, rel=0.01)


def test_they_serve_as_priors_and_do_not_depend_on_those():
    model = LinearDiscriminant().fit(BIRDS, "species")
    found = model.estimate_shares(BIRDS[100:320].to_pandas())
    assert list(found.table.columns) == ["class", "share", "low", "high"] and hasattr(
        found.table, "iloc"
    )
    close(model.with_priors(found).priors_, found.share)
    close(model.with_priors([0, 1, 5]).estimate_shares(BIRDS[100:320]).share, found.share)


def test_each_group_has_its_own():
    birds = culmen.penguins().drop("year", "island")
    model = PerGroup(LinearDiscriminant(), "species").fit(
        birds.filter(pl.col("species") != "Chinstrap"), "sex"
    )
    sample = birds.filter((pl.col("species") != "Gentoo") | (pl.col("sex") == "male"))
    found = model.estimate_shares(sample)
    assert (
        found.groups["Gentoo"].share[1] > 0.9 and abs(found.groups["Adelie"].share[1] - 0.5) < 0.05
    )
    assert found.unmodelled == 68 and "leaving out 68" in repr(found)
    close(model.with_priors(found).models_["Gentoo"].priors_, found.groups["Gentoo"].share, 1e-3)


def test_bad_input_is_named():
    model = NaiveBayes().fit(BIRDS, "species")
    with pytest.raises(DataError, match="the table has no rows"):
        model.estimate_shares(BIRDS[:0])
    with pytest.raises(DataError, match="no row has a value"):
        model.estimate_shares(BIRDS[3])
    bad = BIRDS.with_columns(pl.col("bill_depth_mm").replace(21.5, np.inf))
    with pytest.raises(CellError, match="bill_depth_mm"):
        model.estimate_shares(bad)
