"""Labels, names and cells as other people type them, through `fit` and `predict`."""

import datetime as dt
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pyreadstat
import pytest

import culmen


def fitted(cli, labels, target="kind", options="", **columns):
    x = np.random.default_rng(0).normal(size=len(labels) * 6).round(2)
    cells = {target: labels * 6, "x": x} | {name: own * 6 for name, own in columns.items()}
    pl.DataFrame(cells).write_csv("t.csv")
    cli(f"fit t.csv --target {target} --model naive -o m.json {options}")
    return culmen.load("m.json")


@pytest.mark.parametrize(
    "label",
    ["unassigned", "Unidentified sp.", "not yet classified", "Indet.", "(unknown)", "UNKNOWN_2"],
)
def test_a_placeholder_is_no_label(cli, label):
    assert list(fitted(cli, ["kiln A", "kiln B", label]).classes_) == ["kiln A", "kiln B"]


@pytest.mark.parametrize(
    "labels",
    [
        ["sprayed", "shaded", "untreated", "unaffected", "uninfected", "none", "other"],
        ["classified", "secret", "unclassified"],
        ["resident", "unknown"],
    ],
)
def test_what_was_not_done_to_a_subject_is_a_class(cli, labels):
    assert set(fitted(cli, labels).classes_) == set(labels)


def test_the_case_of_a_sex_does_not_matter(cli):
    labels = ["M", "M", "m", "F", "F", "f", "u"]
    assert list(fitted(cli, labels).classes_) == ["F", "M"]
    assert list(fitted(cli, ["M", "M", "m", "H"], "Sexo").classes_) == ["H", "M"]
    assert list(fitted(cli, labels, options="--classes M,m,F").classes_) == ["F", "M", "m"]
    model = fitted(cli, [*"aabbab"], bird=labels[:6])
    assert model.model_.schema.levels == {"bird": ("F", "M")}


@pytest.mark.parametrize(
    ("levels", "typed"),
    [(["Dream", "Biscoe"], "dream."), (["0.5", "2"], "0.50"), (["0.50", "2"], "0,5"), ("MF", "m")],
)
def test_a_spelling_means_the_same_in_a_command_and_in_python(cli, levels, typed):
    site = [levels[at] for at in (0, 0, 1, 1, 1, 0)]
    model = fitted(cli, [*"aaabbb"], options="--categorical site", site=site)
    rows = pl.DataFrame({"x": [0.0, 0.0], "site": [levels[0], typed]})
    rows.write_csv("new.csv")
    known, respelt = model.predict_proba(rows)[:, 0]
    assert known == respelt
    assert cli("predict m.json new.csv").table["p_a"].to_list() == pytest.approx([known] * 2)


@pytest.mark.parametrize("names", [("CuKa1", "ZnKa1"), ("CUKA", "ZNKA"), ("63Cu", "Zn (ppm)")])
def test_short_names_with_a_tag_are_near_misses(cli, names):
    fitted(cli, [*"aabb"], Cu=[1.5, 2.5, 2.0, 3.5], Zn=[4.5, 1.5, 3.0, 2.5])
    Path("new.csv").write_text(f"x,{','.join(names)}\n1,2,3\n")
    error = cli("predict m.json new.csv", 1).err
    assert all(repr(name) in error for name in ("Cu", "Zn", *names))
    Path("new.csv").write_text("x,Culmen,Zone\n1,2,3\n")
    assert "lacks 'Cu' and 'Zn'" in cli("predict m.json new.csv").err


def test_a_repeated_name_matters_only_if_the_model_needs_it(cli):
    fitted(cli, [*"ab"])
    Path("new.csv").write_text("x,id,moult,moult\n1.5,A,y,2\n")
    assert cli("predict m.json new.csv --keep moult").table.row(0)[:2] == ("y", 2)
    Path("new.csv").write_text("x,x\n1.5,2.5\n")
    assert "'x' is repeated" in cli("predict m.json new.csv", 1).err


def test_times_pass_through_predict(cli):
    fitted(cli, [*"ab"])
    book = openpyxl.Workbook()
    book.active.append(["at", "held", "x"])
    book.active.append([dt.time(9, 30), dt.timedelta(hours=26, minutes=5), 1.5])
    book.save("new.xlsx")
    assert cli("predict m.json new.xlsx").out.splitlines()[1].startswith("09:30,26:05,1.5,")


def test_spss_through_fit_and_predict(cli):
    frame = pl.DataFrame({"sex": [1.0, 2.0] * 6, "x": [n % 2 * 9 + n / 10 for n in range(12)]})
    pyreadstat.write_sav(frame, "b.sav", variable_value_labels={"sex": {1: "hen", 2: "cock"}})
    cli("fit b.sav --target sex --model linear -o m.json")
    table = cli("predict m.json *.sav").table
    assert table["likeliest"].to_list() == table["sex"].to_list() == ["hen", "cock"] * 6
