"""Estimators on Polars queries, and targets given by name."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import culmen
from culmen import DataError, NaiveBayes, QuadraticDiscriminant
from culmen.errors import CellError
from culmen.fitting import lazy

pytestmark = pytest.mark.filterwarnings("ignore:Whether it is missing", "ignore:Being blank")

ESTIMATORS = ["NaiveBayes", "LinearDiscriminant", "QuadraticDiscriminant", "BayesClassifier"]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(lazy, "PART_CELLS", 1)


@pytest.fixture(scope="module")
def expected(table):
    return QuadraticDiscriminant().fit(table.drop("kind", "w"), table["kind"], table["w"])


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_scanned_file_gives_the_in_memory_model(table, assert_same, tmp_path, name):
    table.write_parquet(tmp_path / "t.parquet", row_group_size=100)
    make = getattr(culmen, name)
    found = make().fit(pl.scan_parquet(tmp_path / "t.parquet"), "kind", "w")
    assert_same(found, make().fit(table.drop("kind", "w"), table["kind"], table["w"]))


@pytest.mark.parametrize(
    "arguments",
    [
        lambda t: (t.lazy(), " Kind", "W"),
        lambda t: (t.lazy(), pl.col("kind").str.to_lowercase(), pl.col("w")),
        lambda t: (t.lazy().drop("kind", "w"), t.lazy().select("kind"), t.lazy().select("w")),
        lambda t: (t.lazy().drop("kind", "w"), t["kind"].to_list(), t["w"].to_numpy()),
        lambda t: (t.lazy().drop("kind"), t["kind"].to_pandas(), "w"),
        lambda t: (t, "kind", "w"),
        lambda t: (t, pl.col("kind"), pl.col("w")),
        lambda t: (t.drop("kind"), t.lazy().select("kind"), "w"),
        lambda t: (t.to_pandas(), "kind", "w"),
        lambda t: (t.to_arrow(), "kind", "w"),
    ],
)
def test_ways_to_give_the_target_and_weights(table, expected, assert_same, arguments):
    assert_same(QuadraticDiscriminant().fit(*arguments(table)), expected)
    score = expected.score(table, table["kind"], table["w"])
    assert expected.score(*arguments(table)) == pytest.approx(score, abs=1e-12)


def test_a_feature_may_be_called_y(table, assert_same):
    X = table.select(y="p", y_="q")
    assert_same(NaiveBayes().fit(X.lazy(), table["kind"], 2), NaiveBayes().fit(X, table["kind"], 2))


def test_partial_fit_takes_queries(table, expected, assert_same):
    model = QuadraticDiscriminant()
    for part in table[:60], table[60:90], table[90:]:
        model.partial_fit(part.lazy(), "kind", sample_weight="w")
    assert_same(model, expected)


def test_families_are_honoured(table, assert_same):
    table = table.with_columns(pl.col("w") * 2)
    model = NaiveBayes(families={"w": "poisson"})
    found = model.fit(table.lazy(), "kind").model_
    assert found.schema.families[-1] == "poisson"
    assert_same(found, model.fit(table, "kind"))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ("kinds", "Did you mean 'kind'"),
        (np.arange(899) % 2, "same rows"),
        (np.arange(901) % 2, "same rows"),
        (pl.col("p", "q"), "one column"),
        ("p", "continuous"),
        (None, "requires y"),
    ],
)
def test_a_wrong_target_is_explained(table, y, message):
    with pytest.raises(DataError, match=message):
        NaiveBayes().fit(table.lazy(), y)


def test_a_bad_cell_is_named_by_its_row(table):
    table = table.clone()
    table[801, "s"] = -np.inf
    with pytest.raises(CellError, match="Row 801, column 's'"):
        NaiveBayes().fit(table.lazy(), "kind")


def test_dask_is_not_needed_until_a_scheduler_is_asked_for():
    script = """
import sys
sys.modules["dask"] = sys.modules["distributed"] = None
import culmen
from culmen.fitting.cluster import map_parts
birds = culmen.penguins()
culmen.NaiveBayes().fit(birds.lazy(), "species").decide(birds)
try:
    list(map_parts(abs, [1], "inproc://unused"))
except culmen.DataError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[dask]"' in done.stdout, done.stderr
