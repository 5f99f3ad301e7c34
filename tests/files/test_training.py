"""Which columns and classes a fit gets."""

import numpy as np
import polars as pl
import pytest

from culmen import DataError
from culmen.data import FOLDER
from culmen.files import spelling, training
from culmen.files.chunk import Options
from culmen.files.source import Files
from culmen.files.training import Choices, Training
from culmen.tables.batch import concatenated


def as_frame(batch, target):
    """The categories and labels of a batch, spelt out."""
    columns = {target: [[*batch.classes, None][c] for c in batch.codes]}
    for name, levels in batch.schema.levels.items():
        codes = np.nan_to_num(batch.column(batch.schema.names.index(name)), nan=-1).astype(int)
        columns[name] = [[*levels, None][c] for c in codes]
    return pl.DataFrame(columns)


@pytest.fixture
def prepare(tmp_path):
    def run(columns, target="y", **choices):
        count = len(columns[target])
        x = np.random.default_rng(0).normal(size=count)
        pl.DataFrame({"x": x} | columns).write_csv(tmp_path / "t.csv")
        table = Training(Files([tmp_path / "t.csv"], Options()), Choices(target, **choices))
        table.frame = as_frame(concatenated(list(table)), target)
        table.notes = " ".join(table.source.notes)
        return table

    return run


def test_the_raw_penguins():
    table = Training(Files([FOLDER / "penguins_raw.csv"], Options()), Choices("species"))
    assert table.left_out == {
        "Sample Number": "identifier",
        "Region": "constant",
        "Stage": "constant",
        "Individual ID": "identifier",
        "Date Egg": "date",
        "Comments": "free text",
    }
    assert len(table.numbers) == 6
    assert concatenated(list(table)).origins.tolist() == list(range(2, 346))


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        (["MALE", "Male", "male ", "MALE", "F"], ["MALE"] * 4 + ["F"]),
        (["Ad\u00e9lie", "Ade\u0301lie", "Gentoo"], ["Ad\u00e9lie"] * 2 + ["Gentoo"]),
        (["1.0", "1", "10", "2"], [1, 1, 10, 2]),
    ],
)
def test_spellings_make_one_class_with_a_note(prepare, typed, read):
    table = prepare({"y": typed})
    assert table.frame["y"].to_list() == read
    assert "Column 'y': read" in table.notes


def test_doubtful_and_absent_labels_are_counted(prepare):
    table = prepare({"y": ["M", "F", "F?", ".", None, "-"]})
    assert table.frame["y"].to_list() == ["M", "F", None, None, None, None]
    assert table.unlabelled == 4
    assert "'F?'" in table.notes
    assert prepare({"y": ["+", "-", "+"]}).unlabelled == 0


def test_short_labels_that_differ_in_case(prepare):
    columns = {"y": ["A", "a", "B", "A"]}
    with pytest.raises(DataError, match=r"both 'A' and 'a'.*--classes"):
        prepare(columns)
    assert prepare(columns, classes=["A,B"]).frame["y"].to_list() == ["A", "A", "B", "A"]
    assert prepare(columns, classes=["A,a,B"]).frame["y"].to_list() == columns["y"]


def test_classes_by_their_beginnings(prepare):
    columns = {"y": ["Adelie penguin", "Gentoo penguin", "Chinstrap penguin"]}
    assert prepare(columns, classes=["adelie,gen"]).frame["y"].to_list() == [
        *columns["y"][:2],
        None,
    ]
    with pytest.raises(DataError, match=r"no class 'Gentu penguin'. Did you mean 'Gentoo penguin'"):
        prepare(columns, classes=["Adelie,Gentu penguin"])


@pytest.mark.parametrize("size", [13, 100, 1 << 20])
def test_spellings_do_not_depend_on_the_blocks(prepare, blocks, monkeypatch, size):
    monkeypatch.setattr(spelling, "_VOTERS", 5)
    monkeypatch.setattr(training, "SURVEY_ROWS", 5)
    blocks(size, small=0 if size < 1000 else size)
    y = ["male", "MALE", "MALE", "Male", "MALE ", "female", "FEMALE", "FEMALE", "male"]
    table = prepare({"y": y, "code": ["007", "07", "007", "7", "7", "08", "8", "007", "7"]})
    assert table.frame["y"].to_list() == ["MALE"] * 5 + ["female"] * 3 + ["MALE"]
    assert table.frame["code"].to_list()[5:] == ["08", "8", "007", "7"]


def test_columns_that_are_no_features(prepare):
    rng, rows = np.random.default_rng(1), range(40)
    mass = rng.integers(3000, 6000, 40)
    columns = {
        "y": ["MALE", "FEMALE"] * 20,
        "n": [i + 101 for i in rows],
        "bird": [f"N{i}A" for i in rows],
        "ring number": rng.permutation(9000)[:40],
        "seen": [f"{1 + i % 3}.12.2008" for i in rows],
        "year": [2007 + i % 3 for i in rows],
        "story": [f"found near nest {i} at dawn" for i in rows],
        "place": ["Anvers"] * 39 + ["ANVERS"],
        "void": [None] * 40,
        "mass": mass,
        "weight": mass,
        "short": ["M", "F"] * 20,
        "colour": ["red", "blue"] * 20,
        "egg number": rng.integers(1, 4, 40),
        "site": rng.integers(1, 4, 40),
    }
    table = prepare(columns)
    assert table.features == ["x", "mass", "colour", "egg number", "site"]
    assert table.numbers == ["x", "mass", "egg number"]
    assert table.left_out == {
        **dict.fromkeys(["n", "bird", "ring number"], "identifier"),
        **dict.fromkeys(["seen", "year"], "date"),
        "story": "free text",
        "place": "constant",
        "void": "empty",
        "weight": "copy of mass",
        "short": "the target by another name",
    }
    asked = prepare(columns, features=["N,year,m*"], categorical=["year"])
    assert (asked.features, asked.numbers) == (["n", "year", "mass"], ["n", "mass"])


def test_a_large_sorted_table_keeps_columns_that_vary_only_late(prepare, blocks, monkeypatch):
    monkeypatch.setattr(training, "SURVEY_ROWS", 20)
    blocks(400)
    columns = {
        "y": ["male"] * 100 + ["female"] * 100,
        "late": ["a"] * 199 + ["b"],
        "sparse": [None] * 150 + [1.5, 2.5] * 25,
        "same": ["a"] * 200,
        "initial": ["m"] * 100 + ["f"] * 100,
    }
    table = prepare(columns)
    assert (table.features, table.numbers) == (["x", "late", "sparse"], ["x", "sparse"])
    assert table.left_out == {"same": "constant", "initial": "the target by another name"}


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        ([1.5, 2.5, 1.5], "continuous"),
        (np.random.default_rng(0).normal(200, 14, 300).astype(int), "continuous"),
        ([f"N{i}" for i in range(30)], "identifier"),
        ([], "no rows"),
    ],
)
def test_targets_that_are_no_classes(prepare, y, cause):
    with pytest.raises(DataError, match=cause):
        prepare({"y": y})
