"""Intervals, shares, borrowing and the single specimen, from the command line."""

import json

import numpy as np
import polars as pl
import pytest

import culmen

BIRDS = culmen.penguins()


def test_predict_adds_the_likeliest_classs_interval(cli, model):
    table = cli(f"predict {model} penguins.csv --interval 0.9").table
    low, high = culmen.load(model).predict_interval(BIRDS, 0.9)
    likeliest = np.arange(344), table.select("^p_.*$").to_numpy().argmax(axis=1)
    np.testing.assert_allclose(table["low", "high"].to_numpy().T, [low[likeliest], high[likeliest]])
    assert "--interval" in cli(f"predict {model} penguins.csv --interval 95", 2).err


@pytest.mark.parametrize("large", [False, True])
def test_shares_and_estimated_priors_are_those_of_python(cli, model, stream, large):
    if large:
        stream()
    BIRDS[140:300].write_csv("catch.csv")
    expected = (estimator := culmen.load(model)).estimate_shares(BIRDS[140:300])
    found = json.loads(cli(f"shares {model} catch.csv --json").out)
    assert found["is_mix"] and found["rows"] == 160
    np.testing.assert_allclose(pl.DataFrame(found["shares"])[:, 1:], expected.table[:, 1:])
    assert cli(f"shares {model} catch.csv").out.strip() == repr(expected)
    done = cli(f"predict {model} catch.csv --priors estimate")
    chances = estimator.with_priors(expected).predict_proba(BIRDS[140:300])
    np.testing.assert_allclose(done.table.select("^p_.*$"), chances)
    assert "estimated shares" in done.err


def test_a_sample_that_is_no_mix_is_said_to_be_and_a_bad_cell_is_found(cli, model):
    BIRDS.with_columns(pl.col("body_mass_g") / 1000).write_csv("kg.csv")
    assert "'body_mass_g'" in cli(f"shares {model} kg.csv").out
    assert "no mix" in cli(f"predict {model} kg.csv --priors estimate").err
    BIRDS.with_columns(pl.col("bill_depth_mm").cast(str).replace("17.4", "17,4x")).write_csv(
        "bad.csv"
    )
    assert "line 3" in cli(f"shares {model} bad.csv", 1).err


@pytest.mark.parametrize("options", ["", "--model linear --borrow"])
@pytest.mark.parametrize("large", [False, True])
def test_an_unsexed_colony_borrows(cli, stream, options, large):
    if large:
        stream()
    BIRDS.with_columns(pl.when(pl.col("species") != "Chinstrap").then("sex")).write_csv("part.csv")
    line = f"fit part.csv --target sex --by species,island --exclude year {options} -o m.json"
    found = json.loads(cli(f"{line} --json --report r.html").out)
    assert "Chinstrap, Dream" in found["borrowers"] and found["unlabelled_accuracy"] > 0.85
    calls = cli("predict m.json penguins.csv").table.filter(species="Chinstrap")
    assert (calls["decision"] == calls["sex"]).mean() > 0.85
    assert "called right about" in cli("explain m.json species=Chin island=Dream body=3700").out
    cli(f"{line.replace('--borrow', '')} --no-borrow")
    assert cli("predict m.json penguins.csv").table["status"].eq("no_model").sum() == 68


def test_borrow_needs_groups(cli):
    assert "--by" in cli("fit penguins.csv --target sex --borrow", 2).err


def test_explain_says_what_to_measure_next(cli, model):
    found = json.loads(cli(f"explain {model} flipper=193 --json").out)
    assert found["next"][0] == "bill_length_mm" and 0.7 < found["expected_accuracy"] < 0.85
    assert (
        found["ranking"][0]["low"]
        < found["ranking"][0]["probability"]
        < found["ranking"][0]["high"]
    )
