"""Rows that look mis-measured or mislabelled."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from culmen import LinearDiscriminant, NaiveBayes, evaluate
from culmen.fitting.sources import Memory
from culmen.model.recipe import make_recipe
from culmen.model.training import training_batch
from culmen.study.frames import suspects
from culmen.study.run import study

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")


def test_line_295_is_the_one_flagged_penguin(sexing):
    recipe, lines = make_recipe("linear", priors="uniform"), np.arange(344) + 2
    result = replace(study(Memory(training_batch(*sexing), "species"), recipe), lines=lines)
    (found,) = (
        suspects(result).select("line", "group", "label", "column", "value", "expected").rows()
    )
    assert found == (295, "Chinstrap", "female", "length", 58.0, pytest.approx(45.5, abs=0.05))


def test_a_wild_typo_hides_nothing_and_accuses_nobody_else(measured):
    X = measured[0].to_numpy().copy()
    truth = X[10, 3]
    X[10, 3], X[20, 1], X[20, 0] = 1e9, 28.0, np.nan
    found = evaluate(NaiveBayes(), X, measured[1]).suspects.sort("row")
    assert found.select("row", "column").rows() == [(10, "x3"), (20, "x1"), (291, "x0")]
    assert found["expected"][0] == pytest.approx(truth, rel=0.2)


def test_a_wrong_label_is_named(measured):
    y = measured[1].to_numpy().copy()
    y[200] = "Adelie"
    result = evaluate(LinearDiscriminant(), measured[0], y)
    assert result.suspects.filter(row=200)["fits"].to_list() == ["Gentoo"]


@pytest.mark.parametrize(("each", "gaps"), [(10, 0.0), (60, 0.0), (60, 0.1)])
def test_clean_tables_are_seldom_flagged(each, gaps):
    rng, y, flagged = np.random.default_rng(0), np.arange(2 * each) % 2, []
    for _ in range(150):
        X = rng.normal(y[:, None], size=(len(y), 3))
        X[rng.random(X.shape) < gaps] = np.nan
        flagged.append(len(evaluate(NaiveBayes(), X, y).flagged) > 0)
    assert 0.005 < np.mean(flagged) < 0.1


def test_more_columns_than_rows_are_tested_cell_by_cell():
    X = np.random.default_rng(1).normal(size=(30, 50))
    X[7, 33] = 40.0
    found = evaluate(NaiveBayes(), X, np.arange(30) % 2).suspects
    assert found.select("row", "column").rows() == [(7, "x33")]


def test_categories_alone_have_no_suspects(birds):
    result = evaluate(NaiveBayes(), birds.select("island"), birds["species"])
    assert result.suspects.is_empty() and result.suspects["row"].dtype == pl.Int64
    assert result.separation is None


def skewed(rows=2000):
    """Two bell-shaped columns, two long-tailed ones, and one that is mostly zero."""
    rng, y = np.random.default_rng(2), np.arange(rows) % 2
    rare = rng.lognormal(3, 1.5, rows) * (rng.random(rows) < 0.05)
    bells = rng.normal(50 + 3 * y[:, None], 4, (rows, 2))
    return np.column_stack([bells, rng.lognormal(0, 0.8, rows), rng.exponential(1, rows), rare]), y


def test_sound_rows_of_skewed_classes_are_spared():
    assert len(evaluate(NaiveBayes(), *skewed()).suspects) <= 2


def test_slipped_decimal_points_are_caught_in_a_skewed_table():
    X, y = skewed()
    slips = np.arange(20) * 51
    X[slips, 1] *= 10
    found = evaluate(NaiveBayes(), X, y).suspects
    assert found.filter(column="x1")["row"].sort().to_list() == slips.tolist()
    assert len(found) <= len(slips) + 2


def test_several_wrong_labels_do_not_pass_for_a_long_tail(measured):
    y = measured[1].to_numpy().copy()
    y[200:205] = "Adelie"
    found = evaluate(LinearDiscriminant(), measured[0], y).suspects
    assert sorted(found.filter(fits="Gentoo")["row"]) == [200, 201, 202, 203, 204]


def test_pandas_suspects_keep_the_callers_index(birds):
    table = birds.to_pandas().dropna()
    found = evaluate(NaiveBayes(), table[["length", "flipper"]], table["species"]).suspects
    assert table.loc[found.index, "length"].tolist() == [58.0]
    assert table["length"].iloc[found["row"]].tolist() == [58.0]
