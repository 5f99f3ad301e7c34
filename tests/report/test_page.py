"""What the report says, and the tables that it must cope with."""

import html
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import culmen
from culmen.model.training import training_batch
from culmen.report import write_report
from culmen.report.calculator import calculator
from culmen.report.methods import batch_hash

MEASURED = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]


def sections(result, folder, **facts):
    """The words of the page, by section."""
    write_report(result, folder / "it.html", **facts)
    page = (folder / "it.html").read_text("utf-8")
    found = re.findall(
        r'<(?:section|p class="verdict") id="(\w+)">(.*?)</(?:section|header)>', page, re.S
    )
    bare = {
        key: re.sub(r"<(script|nav).*?</\1>|<[^>]*>", " ", body, flags=re.S) for key, body in found
    }
    return {key: " ".join(html.unescape(body).split()) for key, body in bare.items()}


@pytest.fixture(scope="module")
def sexed(birds):
    return culmen.evaluate(culmen.LinearDiscriminant(), birds.select(MEASURED), birds["sex"])


def test_the_sections_and_their_facts(birds, sexed, tmp_path):
    page = sections(
        sexed,
        tmp_path,
        command="culmen fit birds.csv",
        data_hash="ab12",
        columns_left_out={"ring": "an identifier"},
        identifiers={"ring": [f"R{row}" for row in range(344)]},
    )
    order = "verdict data calculator equation picture performance measurements "
    order += "importance checks canonical learning records calls methods"
    assert list(page) == order.split()
    assert page["verdict"].count(". ") == 1
    assert f"right {sexed.accuracy:.1%} of the time" in page["verdict"]
    for fact in ["Rows used 333", "11 (no label)", "female 165", "male 168", "ring an identifier"]:
        assert fact in page["data"]
    males = birds.filter(sex="male")["bill_length_mm"]
    assert f"{males.mean():.1f} ± {males.std():.1f}" in page["measurements"]
    calls = (
        sexed.model.decide(birds, certainty=0.95).with_row_index().filter(birds["sex"].is_null())
    )
    assert set(calls["status"]) == {"called", "undecided", "no_data"}
    for call in calls.filter(pl.col("status") != "no_data").to_dicts():
        said = f"R{call['index']} {call['decision'] or 'undecided'} {call['p_male']:.3f}"
        assert said in page["calls"]
    assert "3 R3 none: no data" in page["calls"]
    for fact in ["linear discriminant", "culmen fit birds.csv", culmen.__version__, "ab12"]:
        assert fact in page["methods"]


def test_a_slip_is_a_record_to_check(birds, tmp_path):
    X = birds.select(MEASURED).cast(pl.Float64)
    X[20, "body_mass_g"] = 34000
    page = sections(culmen.evaluate(culmen.NaiveBayes(), X, birds["species"]), tmp_path)
    assert "20 Adelie body_mass_g 34000" in page["records"]
    assert "calls" not in page


@pytest.mark.filterwarnings("ignore::culmen.DataWarning")
@pytest.mark.parametrize(("labelled", "status"), [(4, "undecided"), (100, "called")])
def test_unlabelled_rows_are_called_only_if_the_rule_can_bear_it(tmp_path, labelled, status):
    y = np.arange(labelled + 10) % 2
    X = 20 * y[:, None] + np.random.default_rng(0).uniform(size=(len(y), 1))
    labels = [*np.array(["F", "M"])[y[:labelled]].tolist(), *[None] * 10]
    page = sections(culmen.evaluate(culmen.LinearDiscriminant(), X, labels), tmp_path)
    assert page["calls"].count(f"{'M' if status == 'called' else status} >0.999") == 5
    assert page["calls"].count("undecided") == 10 * (status == "undecided")
    assert f"right: {10 * (status == 'called')} of those shown" in page["calls"]


def test_noise_gets_no_praise(tmp_path):
    X, y = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) % 2
    page = sections(culmen.evaluate(culmen.NaiveBayes(), X, y), tmp_path)
    assert "do not show that the model does better" in page["verdict"]


def test_a_model_too_large_says_why_it_has_no_calculator(tmp_path):
    X = sparse.csr_array(np.random.default_rng(0).poisson(0.2, (30, 400)))
    result = culmen.evaluate(culmen.NaiveBayes(families="multinomial"), X, np.arange(30) % 2)
    assert "no calculator. The model has 400 columns" in sections(result, tmp_path)["calculator"]


def _awkward():
    rng, y = np.random.default_rng(0), np.arange(78)
    X = rng.normal(size=(78, 3)) + (y % 3)[:, None]
    blind = np.where((y % 3 == 0)[:, None] & (np.arange(3) == 1), np.nan, X)
    return {
        "26 classes": (X, y % 26),
        "one column": (X[:, :1], y % 2 == 0),
        "no numbers": (pl.DataFrame({"a": rng.choice(list("xyz"), 78)}), y % 3),
        "nothing varies": (np.ones((78, 2)), y % 3),
        "a class of one row": (X, np.minimum(y, 1)),
        "never measured in a class": (blind, y % 3),
        "far from zero": (X * [1e-9, 1, 1e12] + [0, 1.7e9, 0], y % 3),
    }


@pytest.mark.filterwarnings("ignore::culmen.DataWarning")
@pytest.mark.parametrize("case", _awkward())
def test_awkward_tables(case, tmp_path):
    page = sections(culmen.evaluate(culmen.LinearDiscriminant(), *_awkward()[case]), tmp_path)
    assert "Rows used 78" in page["data"]
    assert not re.search(r"\b(nan|inf|None)\b", " ".join(page.values()))


def test_the_hash_follows_the_values_and_not_the_frame(birds):
    X, y = birds.select(MEASURED), birds["species"]
    digest = batch_hash(training_batch(X, y))
    assert batch_hash(training_batch(X.to_pandas(), y.to_list())) == digest
    assert batch_hash(training_batch(X, y.reverse())) != digest
    X[0, 0] = 39.2
    assert batch_hash(training_batch(X, y)) != digest


def test_writing_is_light_repeatable_and_leaves_the_style_alone(tmp_path):
    script = """
import sys, pathlib, matplotlib, numpy as np
from culmen.families.recipe import Recipe
from culmen.study.run import study
from culmen.fitting.sources import Memory
from culmen.report import write_report
from culmen.model.training import training_batch
X = np.random.default_rng(0).normal(size=(30, 1))
result = study(Memory(training_batch(X, np.arange(30) % 2)), Recipe("linear"))
write_report(result, "plain.html")
matplotlib.rcParams["axes.facecolor"] = "black"
write_report(result, "styled.html")
assert pathlib.Path("plain.html").read_bytes() == pathlib.Path("styled.html").read_bytes()
assert matplotlib.rcParams["axes.facecolor"] == "black"
assert matplotlib.rcParams["svg.fonttype"] == "path"
assert not {"sklearn", "pandas", "matplotlib.pyplot"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


def test_a_calculator_too_large_to_send_is_left_out():
    rng, y = np.random.default_rng(0), np.arange(4000) % 20
    model = culmen.QuadraticDiscriminant().fit(rng.normal(size=(4000, 170)), y)
    (said,) = calculator(model.model_)
    assert "more than 5 MB" in said


def test_each_group_has_its_equation_and_formula(birds, tmp_path):
    model = culmen.PerGroup(culmen.LinearDiscriminant(), "species")
    result = culmen.evaluate(model, birds.select("species", *MEASURED), birds["sex"])
    page = sections(result, tmp_path)
    for member in result.model.models_.values():
        assert member.equation(0.95).formula in page["equation"]


@pytest.mark.filterwarnings("ignore::culmen.DataWarning")
def test_the_page_owns_up_to_gaps_borrowing_and_cut_lists(tmp_path):
    rng, y = np.random.default_rng(0), np.array(["a"] * 100 + ["b"] * 2 + [None] * 300)
    X = {
        "x": rng.normal(size=402),
        "z": rng.normal(size=402),
        "sex": ["F"] * 3 + ["M"] + [None] * 398,
    }
    page = sections(culmen.evaluate(culmen.QuadraticDiscriminant(), X, y, keep="sex"), tmp_path)
    assert "F (75%) n = 4 of 100" in page["measurements"]
    assert "Spread was borrowed for class 'b'" in page["methods"]
    assert "The first 200 of 300. --figures" in page["calls"]
