"""Text, reasons and exports on the command line."""

import json
import sqlite3
from contextlib import closing

import onnxruntime
import pytest
from families.test_text import messages

import culmen


@pytest.fixture
def inbox(cli):
    X, y = messages()
    X.with_columns(label=y).write_csv("both.csv")
    X.with_columns(label=y).drop("size").write_csv("alone.csv")


def test_text_is_used_if_named_or_alone(cli, inbox, stream):
    def columns(options):
        return json.loads(cli(f"fit {options} --target label --model naive --json").out)["columns"]

    assert columns("alone.csv") == {"text": "text"}
    assert columns("both.csv --features text") == {"text": "text"}
    assert columns("both.csv") == {"size": "number"}
    assert "name it: --text text" in cli("fit both.csv --target label --model naive").out
    assert "cannot read the text" in cli("fit alone.csv --target label --model linear", 1).err
    stream()
    assert columns("both.csv --text text") == {"size": "number", "text": "text"}


def test_a_spam_filter_from_a_file(cli, inbox):
    cli("fit both.csv --target label --text text -o m.json")
    calls = cli("predict m.json both.csv --reasons 2").table
    assert calls["p_spam"].to_numpy() == pytest.approx(
        culmen.load("m.json").predict_proba(calls)[:, 1]
    )
    assert calls["reason_1"].str.contains(r"^text: \w+, .* \(\+\d").mean() > 0.5
    assert "prize" in cli("explain m.json 'text=Your prize'").out.split("word ")[1]
    assert "very rows" in cli("score m.json both.csv --target label").err


def test_exports(cli, model):
    assert "name a file" in cli(f"export {model} --to onnx", 2).err
    cli(f"export {model} --to onnx -o m.onnx")
    assert onnxruntime.InferenceSession("m.onnx").get_outputs()[0].name == "probabilities"
    query = cli(f"export {model} --to sql --certainty 0.9 --costs Adelie:Gentoo=3").out
    with closing(sqlite3.connect(":memory:")) as database:
        names = ", ".join(culmen.load(model).feature_names_in_)
        database.execute(f"CREATE TABLE measurements ({names})")
        database.execute("INSERT INTO measurements VALUES (47, 15, 217, 5000), (47, 15, 217, 5)")
        assert [row[-1] for row in database.execute(query)] == ["Gentoo", None]
