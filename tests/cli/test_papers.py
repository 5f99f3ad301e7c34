"""`fit --figures`, `--costs` and `score`."""

import json
from pathlib import Path

import polars as pl
import pytest

import culmen

FIT = "fit old.csv --target sex --by species --features '*_mm' --model linear"


@pytest.fixture
def seasons(cli):
    birds = culmen.penguins()
    birds.filter(pl.col("year") < 2009).write_csv("old.csv")
    new = birds.filter(year=2009)
    new.with_columns(pl.col("sex").str.to_uppercase()).write_csv("new.csv")
    return new


def test_figures_hold_a_paper(cli, seasons):
    found = json.loads(cli(f"{FIT} --select 2 --figures paper --report paper/it.html --json").out)
    captions = pl.read_csv("paper/captions.csv")
    assert {"regions_gentoo", "roc", "learning_curve", "qq_adelie"} <= set(captions["figure"])
    for name in captions["figure"]:
        pdf = Path(f"paper/{name}.pdf").read_bytes()
        assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf
        assert "<text" in Path(f"paper/{name}.svg").read_text("utf-8")
    assert pl.read_csv("paper/checks.csv").to_dicts() == found["checks"]
    assert pl.read_csv("paper/measurements.csv").to_dicts() == found["descriptives"]
    assert pl.read_csv("paper/performance.csv")["accuracy"][-1] == found["accuracy"]
    held = pl.read_csv("paper/held_out.csv")
    assert (held["class"] == held["likeliest"]).mean() == pytest.approx(found["accuracy"])
    terms = pl.read_csv("paper/equation.csv").filter(group="Gentoo")
    assert terms["term"].to_list() == [*found["features"]["Gentoo"], "(constant)"]
    assert (terms["low"] < terms["coefficient"]).all()
    methods = Path("paper/methods.txt").read_text("utf-8")
    assert "{} and {} for Gentoo".format(*found["features"]["Gentoo"]) in methods
    assert " or " not in methods


def test_figures_lose_nothing_and_run_nothing(cli):
    table = culmen.penguins().select("body_mass_g", "bill_depth_mm", "sex")
    table.rename({"body_mass_g": "=1+1", "bill_depth_mm": "../up"}).write_csv("checks.csv")
    before = Path("checks.csv").read_bytes()
    assert "holds an input" in cli("fit checks.csv --target sex --model naive --figures .", 1).err
    assert Path("checks.csv").read_bytes() == before and not Path("roc.svg").exists()
    assert "is a file" in cli("fit checks.csv --target sex --figures penguins.csv", 1).err
    cli("fit checks.csv --target sex --model naive --figures out")
    assert Path("out/density_up.svg").exists()
    assert pl.read_csv("out/measurements.csv")["measurement"][0] == "'=1+1"


def test_score_is_evaluate_without_refitting(cli, seasons, stream):
    cli(f"{FIT} -o sex.json")
    costs = {"female": {"male": 3}}
    expected = culmen.evaluate(culmen.load("sex.json"), seasons, "sex", refit=False, costs=costs)
    command = "score sex.json new.csv --target sex --costs female:male=3"
    text = cli(command).out
    assert "120 rows, 117 used (3 unlabelled)" in text and "above 0.75" in text
    for _ in range(2):
        found = json.loads(cli(f"{command} --json").out)
        assert found["log_loss"] == pytest.approx(expected.log_loss)
        assert found["costs"]["least"] == pytest.approx(expected.costs.least)
        stream()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--target island", "model's classes are"),
        ("--target species", "cannot be the target"),
        ("--target sex --report sex.json", "is an input"),
    ],
)
def test_score_names_a_slip(cli, seasons, options, said):
    cli(f"{FIT} -o sex.json")
    assert said in cli(f"score sex.json new.csv {options}", 1).err
