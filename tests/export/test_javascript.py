"""The calculator's function, run in Chromium, against `decide`."""

import numpy as np
import polars as pl
import pytest
from export import zoo
from scipy import special

from culmen import NaiveBayes
from culmen.export import TooLarge, javascript
from culmen.export.javascript import to_javascript


def run(page, model, rows):
    return page.evaluate(f"(rows) => rows.map({to_javascript(model)})", rows)


def agrees(page, model, frame, reference=None):
    cells = zoo.values(model, frame).dense().tolist()
    rows = [[None if np.isnan(x) else x for x in row] for row in cells]
    values = zoo.values(model, frame if reference is None else reference)
    found, expected = run(page, model, rows), model.decide(values)
    chances = [row["probabilities"] for row in found]
    np.testing.assert_allclose(chances, model.posterior(values), rtol=0, atol=1e-9)
    typicality = np.array([row["typicality"] for row in found], float)
    np.testing.assert_allclose(typicality, expected["typicality"], rtol=1e-6, atol=1e-200)
    assert [row["status"] for row in found] == expected["status"].to_list()
    assert not any(row["needs"] for row in found)


@pytest.mark.parametrize("name", zoo.CASES)
def test_equals_python_gaps_and_all(page, name):
    agrees(page, *zoo.case(name))


@pytest.mark.parametrize("name", zoo.FAR)
def test_far_rows(page, name):
    agrees(page, *zoo.far_rows(name))


@pytest.mark.parametrize("shape", [(26, 16, 8), (4, 60, 2)])
def test_large_models_take_gaps_too(page, shape):
    model, frame = zoo.wide(*shape)
    agrees(page, model, zoo.with_gaps(frame))


def test_an_impossible_value_is_asked_for_again(page):
    found = run(page, zoo.case("poisson-and-normal")[0], [[-1, 0, float("inf"), 300]])
    lists = {"needs": [0, 2], "impossible": [2]}
    assert found == [{"probabilities": None, "typicality": None, "status": "atypical", **lists}]


def test_tails_equal_scipys(page):
    library = javascript.files("culmen.export").joinpath("library.js").read_text()
    chances = [1e-100, 1e-9, 0.001, 0.3, 0.5, 0.9, 1 - 1e-9]
    gammas = [(a, special.gammainccinv(a, p)) for a in (0.5, 1, 7.5, 30, 1e5) for p in chances]
    ratios = [
        (q, dof, f * q / dof)
        for q in (1, 2, 9, 300)
        for dof in (1, 2.5, 40, 1e4, 1e7)
        for f in (1e-9, 0.3, 1, 1.2, 4, 1e3)
    ]
    found = page.evaluate(
        f"([a, b]) => {{ {library}; "
        "return [a.map((x) => upperGamma(...x)), b.map((x) => upperF(...x))]; }",
        [np.array(gammas).tolist(), ratios],
    )
    np.testing.assert_allclose(found[0], chances * 5, rtol=1e-9)
    expected = [special.fdtrc(q, dof, ratio * dof / q) for q, dof, ratio in ratios]
    np.testing.assert_allclose(found[1], expected, rtol=1e-8, atol=1e-300)


def test_the_source_holds_no_text_of_the_users_and_cannot_end_a_script():
    frame = pl.DataFrame({"COLUMN": ["LEVEL", "LEVELS"] * 3})
    source = to_javascript(zoo.fit(NaiveBayes(), frame, ["CLASS", "CLASSES"] * 3))
    assert not any(word in source for word in ("COLUMN", "LEVEL", "CLASS", "</", "<!--"))


def test_too_large_is_refused():
    with pytest.raises(TooLarge, match="calculator"):
        to_javascript(zoo.wide(3, 600)[0])
