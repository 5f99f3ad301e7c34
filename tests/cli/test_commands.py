import csv
import io
import json
import sqlite3
from pathlib import Path

import numba
import numpy as np
import polars as pl
import pytest

import culmen
from culmen.cli import console

MEASURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
SEXING = (
    "fit penguins_raw.csv --target Sex --by Species --features 'Culmen*,Flipper*,Body*' "
    "--model linear --priors uniform"
)


def probabilities(done):
    return done.table.select("^p_.*$").to_numpy()


def test_fit_and_predict_agree_with_the_estimator(cli, model):
    birds = culmen.penguins()
    expected = culmen.QuadraticDiscriminant().fit(birds[MEASURES], birds["species"])
    found = probabilities(cli(f"predict {model} penguins.csv"))
    np.testing.assert_allclose(found, expected.predict_proba(birds), atol=1e-12)
    for priors in ["gen=6,adelie=1,Chinstrap=3", "1/10,0.3,0.6"]:
        found = probabilities(cli(f"predict {model} penguins.csv --priors {priors}"))
        np.testing.assert_allclose(
            found, expected.with_priors([1, 3, 6]).predict_proba(birds), atol=1e-12
        )


def test_fit_gives_a_true_account(cli):
    line = "fit penguins_raw.csv --target sex --model naive --exclude 'delta*'"
    text = " ".join(cli(line).out.split())
    for part in ["344 rows, 333 used (11 unlabelled)", "FEMALE 165, MALE 168", "Date Egg (date)"]:
        assert part in text
    found = json.loads(cli(f"{line} --json").out)
    assert found["counts"] == {"FEMALE": 165, "MALE": 168}
    assert found["columns"]["Island"] == "category"
    assert found["left_out"]["Delta 15 N (o/oo)"] == "excluded"
    assert f"Accuracy {found['accuracy']:.1%}" in text


def test_dimorphism_fits_one_screen(cli):
    done = cli(f"{SEXING} -o sex.json")
    lines = done.out.splitlines()
    assert len(lines) <= 36 and max(map(len, lines)) <= 100
    assert "differ most in Gentoo" in done.out
    assert any(line.split()[:1] == ["295"] for line in lines)
    told = json.loads(cli("explain sex.json species=gentoo body=6000 --json").out)
    assert told["likeliest"] == "MALE"
    assert "Gentoo" in cli("export sex.json --to equation").out


def test_weights_count_as_repeated_rows(cli):
    birds = culmen.penguins().drop_nulls().select("sex", *MEASURES)
    times = np.arange(birds.height) % 3
    birds.with_columns(n=times).write_csv("weighted.csv")
    birds[np.repeat(np.arange(birds.height), times)].write_csv("repeated.csv")
    assert (
        "111 with no weight"
        in cli("fit weighted.csv --target sex --weights n --model linear -o a.json").out
    )
    cli("fit repeated.csv --target sex --model linear -o b.json")
    np.testing.assert_allclose(
        culmen.load("a.json").covariances_, culmen.load("b.json").covariances_
    )


def test_the_other_options_of_fit(cli):
    line = (
        "fit penguins.csv --target species --classes adelie,chin --groups year --select 1 "
        "--features '*_mm' --model naive --estimate mle --priors adelie=3,chin=1 --json -o m.json"
    )
    found = json.loads(cli(line).out)
    assert found["priors"] == {"Adelie": 0.75, "Chinstrap": 0.25}
    assert found["features"] == ["bill_length_mm"]
    assert "group" in found["method"]
    assert culmen.load("m.json").estimate == "mle"


def test_predict_keeps_every_cell_as_typed(cli, model):
    Path("new.csv").write_text(
        "ring;Bill Length MM;flipper_length_mm;status;note\n"
        "007;48,0;193;ok;=1+1\n008;NA;-;lost;-3\n009;48,0;1930;ok; a b \n"
    )
    done = cli(f"predict {model} new.csv")
    head, *rows = csv.reader(io.StringIO(done.out))
    assert head[:7] == [
        *["ring", "Bill Length MM", "flipper_length_mm", "status_input", "note"],
        *["decision", "status"],
    ]
    assert [row[:7] for row in rows] == [
        ["007", "48,0", "193", "ok", "'=1+1", "Chinstrap", "called"],
        ["008", "NA", "-", "lost", "-3", "", "no_data"],
        ["009", "48,0", "1930", "ok", " a b ", "", "atypical"],
    ]
    assert "lacks 'bill_depth_mm' and 'body_mass_g'" in done.err
    assert cli(f"predict {model} new.csv --keep ring").out.startswith("ring,decision,")
    assert "\nNA,,no_data" in cli(f"predict {model} new.csv --keep bill_length_mm").out


def test_certainty_and_costs(cli, model):
    calls = cli(f"predict {model} penguins.csv --certainty 0.99").table
    assert calls.filter(status="called")["probability"].min() >= 0.99
    assert calls.filter(status="undecided")["probability"].max() < 0.995
    named = cli(f"predict {model} penguins.csv --costs chinstrap:adelie=50")
    assert named.out == cli(f"predict {model} penguins.csv --costs '0,1,1;50,0,1;1,1,0'").out
    moved = named.table.filter(pl.col("decision") != pl.col("likeliest"))
    assert set(moved["decision"]) == {"Chinstrap"}


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
def test_output_files(cli, model, ending):
    assert not cli(f"predict {model} penguins.csv -o out.{ending}").out
    expected = cli(f"predict {model} penguins.csv").table
    found = culmen.read(f"out.{ending}")
    assert found[found.columns[:11]].equals(expected[found.columns[:11]])
    np.testing.assert_allclose(found["p_Gentoo"], expected["p_Gentoo"], atol=1e-12)


def test_standard_input(cli, model, monkeypatch):
    data = Path("penguins.csv").read_bytes()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert cli(f"predict {model} -").out == cli(f"predict {model} penguins.csv").out


def test_scoring_takes_kinds_from_the_model(cli):
    Path("a.csv").write_text("y,code\n" + "a,007\nb,7\na,x\n" * 5)
    Path("b.csv").write_text("code\n007\n7\n8\n")
    cli("fit a.csv --target y --model naive -o m.json")
    done = cli("predict m.json b.csv")
    assert done.table["decision"].to_list() == ["a", "b", None]
    assert "not seen ('8')" in done.err


def test_a_model_of_columns_without_names(cli):
    birds = culmen.penguins().drop_nulls()
    fitted = culmen.NaiveBayes().fit(birds[MEASURES].to_numpy(), birds["sex"])
    fitted.save("m.json")
    birds[MEASURES].write_csv("x.csv")
    expected = fitted.predict_proba(birds[MEASURES].to_numpy())
    np.testing.assert_allclose(probabilities(cli("predict m.json x.csv")), expected)
    assert "without names" in cli("predict m.json penguins.csv", 1).err


def test_explain(cli, model):
    row = {"flipper_length_mm": 193, "bill_length_mm": 48.5}
    expected = culmen.load(model).explain(row)
    assert cli(f"explain {model} flipper=193 'bill length=48,5'").out.strip() == repr(expected)
    found = json.loads(cli(f"explain {model} flipper=193 bill_l=48.5 --json").out)
    assert found == expected.to_dict()


def test_exported_sql_scores_as_predict_does(cli, model):
    database = sqlite3.connect(":memory:")
    database.execute(f"create table birds ({', '.join(MEASURES)})")
    database.execute("insert into birds values (39.1, 18.7, 181, 3750)")
    row = database.execute(cli(f"export {model} --to sql --table birds").out).fetchone()
    database.close()
    np.testing.assert_allclose(row[-3:], probabilities(cli(f"predict {model} penguins.csv"))[0])


def test_demo_never_writes_over_a_file(cli):
    Path("culmen-demo").mkdir()
    Path("culmen-demo/species.csv").write_text("mine")
    out = cli("demo").out
    assert Path("culmen-demo/species.csv").read_text() == "mine"
    assert "$ culmen explain species.json flipper=193 'culmen length=48'" in out
    assert "Chinstrap penguin (Pygoscelis antarctica), with probability 0.9" in out
    assert "culmen fit penguins_raw.csv" in Path("culmen-demo/run-2/species.html").read_text()


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("fit penguins.csv --target speces", 1, "Did you mean 'species'"),
        ("fit nowhere.csv --target sex", 1, "nowhere.csv: No such file"),
        ("fit penguins.csv --target bill_depth_mm", 1, "continuous"),
        ("fit penguins_raw.csv --target Region", 1, "one class"),
        ("fit penguins.csv --target sex --features 'wing*'", 1, "No column matches"),
        ("fit penguins.csv --target sex -o ./penguins.csv", 1, "is an input"),
        ("fit penguins.csv --target sex -o a --report a", 1, "two outputs"),
        ("fit penguins.csv --target sex -o no/m.json", 1, "no folder"),
        ("fit penguins.csv --target sex --priors male=1", 1, "No prior is given"),
        ("fit penguins.csv --target sex --priors even", 2, "--priors"),
        ("fit penguins.csv --target sex --estimate mle", 2, "--model"),
        ("fit penguins.csv", 2, "--target"),
        ("predict m.json penguins.csv -o m.json", 1, "is an input"),
        ("predict m.json penguins.csv --certainty 95", 2, "--certainty"),
        ("predict m.json penguins.csv --costs adelie=2", 2, "TRUTH:CALL"),
        ("predict m.json penguins_raw.csv", 1, "The model needs the column"),
        ("predict penguins.csv m.json", 1, "not a culmen model file"),
        ("explain m.json bill=40", 1, "Type more of it"),
        ("explain m.json body=4,500", 1, "plain number"),
        ("explain m.json 40", 2, "NAME=VALUE"),
        ("export m.json --to equation", 1, "linear"),
    ],
)
def test_mistakes_get_a_message_and_an_exit_code(cli, model, line, code, cause):
    done = cli(line, code)
    assert cause in done.err and not done.out


def test_the_first_compilation_says_why_it_waits(capsys):
    console._say_why_it_waits.cache_clear()
    with console.guarded():
        assert numba.njit(lambda: 1)() + numba.njit(lambda: 2)() == 3
    assert capsys.readouterr().err.count("Compiling") == 1


def test_user_text_cannot_command_the_terminal(cli):
    birds = culmen.penguins().select("sex", *MEASURES).rename({"sex": "[red]sex\x1b[2J"})
    birds.with_columns(pl.first() + "\x1b]0;x\x07").write_csv("odd.csv")
    done = cli("fit odd.csv --target '[red]sex\x1b[2J' --model naive -o m.json")
    text = done.out + done.err + cli("explain m.json body=4000").out
    assert "[red]sex\\x1b[2J" in text and "\x1b" not in text and "\x07" not in text
