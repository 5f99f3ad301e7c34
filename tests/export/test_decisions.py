"""The query's `decision`, against `decide`."""

import numpy as np
import polars as pl
import pytest
from export import zoo
from scipy import stats

import culmen
from culmen.export import decision
from culmen.export.sql import to_sql

CASES = [
    "naive",
    "linear",
    "quadratic-t",
    "auto-penguins",
    "poisson",
    "general-unmeasured",
    "tabled",
]


def decisions(database, model, frame, **asked):
    database.load(frame)
    names, rows = database.run(to_sql(model, "birds", database.dialect, **asked))
    assert names[-1] == "decision"
    expected = model.decide(zoo.values(model, frame), **asked)
    clear = ~expected["typicality"].is_between(0.00089, 0.00112).fill_null(False)
    found = pl.Series([row[-1] for row in rows], dtype=expected["decision"].dtype)
    assert found.filter(clear).to_list() == expected["decision"].filter(clear).to_list()
    return set(expected["status"])


def stretched(frame):
    """With rows that lie ever farther out."""
    column = pl.col(next(name for name, kind in frame.schema.items() if kind.is_numeric()))
    frame = frame.with_columns(column.cast(pl.Float64))
    return pl.concat([frame.head(60).with_columns(column * by) for by in (1, 1.2, 1.5, 40)])


@pytest.mark.parametrize("name", CASES)
def test_it_calls_as_python_does(database, name):
    model, frame = zoo.case(name)
    assert "atypical" in decisions(database, model, stretched(frame), certainty=0.9)


def test_groups_and_costs(database):
    birds = culmen.penguins().select("species", *zoo.SIZES, "sex")
    model = culmen.PerGroup(culmen.LinearDiscriminant(), "species").fit(birds, "sex").model_
    frame, costs = stretched(zoo.with_gaps(birds.drop("sex")[::12])), {"female": {"male": 9}}
    found = decisions(database, model, frame, certainty=0.7, costs=costs)
    assert found >= {"called", "undecided", "atypical", "no_model"}


@pytest.mark.parametrize("width", [1, 2, 5, 40])
@pytest.mark.parametrize("chance", [0.9, 0.5, 0.05, 0.001])
def test_the_tails_are_within_an_eighth(width, chance):
    x = stats.chi2.isf(chance, width)
    assert decision._upper_gamma(width / 2, x / 2) == pytest.approx(chance, rel=0.125)
    for dof in (5.0, 30.0, 1e4):
        ratio = stats.f.isf(chance, width, dof) * width / dof
        assert decision._upper_f(float(width), dof, ratio) == pytest.approx(chance, rel=0.125)
    assert np.isfinite(decision._upper_gamma(width / 2, width / 2))
