"""Queries, run on the real engines, against Python's posterior."""

import numpy as np
import polars as pl
import pytest
from export import zoo
from export.zoo import HOSTILE

from culmen import DataError, DataWarning, LinearDiscriminant, NaiveBayes
from culmen.export import TooLarge
from culmen.export.sql import to_sql
from culmen.model.grouped import Grouped


def scored(database, model, table="birds"):
    """The names, the table's own cells, the likeliest classes, and probabilities (NULL is NaN)."""
    names, rows = database.run(to_sql(model, table, database.dialect))
    own = len(names) - len(model.classes) - 1
    chances = np.array([row[own + 1 :] for row in rows], float)
    return names, [row[:own] for row in rows], [row[own] for row in rows], chances


def agrees(database, model, frame, table="birds"):
    names, _, likeliest, chances = scored(database, model, table)
    expected = model.posterior(zoo.values(model, frame))
    np.testing.assert_allclose(chances, expected, rtol=0, atol=1e-9)
    for label, row in zip(likeliest, expected, strict=True):
        if np.isnan(row).all():
            assert label is None
        else:
            assert row[model.classes.index(label)] >= row.max() - 1e-9
    return names


@pytest.mark.parametrize("name", zoo.CASES)
def test_equals_python_gaps_and_all(database, name):
    model, frame = zoo.case(name)
    database.load(frame)
    names = agrees(database, model, frame)
    assert names == [*frame.columns, "likeliest", *(f"p_{label}" for label in model.classes)]


@pytest.mark.parametrize("name", zoo.FAR)
def test_far_and_minute_values_neither_overflow_nor_underflow(database, name):
    model, far, limit = zoo.far_rows(name)
    database.load(far)
    agrees(database, model, limit)


def test_many_classes_and_components_take_gaps(database):
    model, frame = zoo.wide(26, 16, 4)
    frame = zoo.with_gaps(frame, 0.1)
    database.load(frame)
    agrees(database, model, frame)


@pytest.mark.parametrize("shape", [(3, 60, 2), (2, 70, 1)])
def test_a_wide_model_gives_null_for_a_gap_and_says_so(database, shape):
    model, frame = zoo.wide(*shape)
    frame = pl.concat([frame, frame.clear(1)])
    database.load(pl.concat([frame, frame[0].with_columns(m3=None)]))
    with pytest.warns(DataWarning, match="gets NULL"):
        _, _, likeliest, chances = scored(database, model)
    expected = model.posterior(zoo.values(model, frame))
    np.testing.assert_allclose(chances[:-1], expected, rtol=0, atol=1e-9)
    assert likeliest[-1] is None and np.isnan(chances[-1]).all()


def test_a_wide_linear_model_needs_only_its_slopes(database):
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(600, 250)))
    model = zoo.fit(LinearDiscriminant(), frame, np.arange(600) % 3)
    database.load(frame[:3])
    with pytest.warns(DataWarning, match="gets NULL"):
        agrees(database, model, frame[:3])


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_postgres_does_not_compile_a_long_query_for_a_modest_table(database):
    model, frame = zoo.wide(3, 13)
    cells = ", ".join(f"random() AS {name}" for name in frame.columns)
    database.run(f"CREATE TABLE birds AS SELECT {cells} FROM generate_series(1, 50000)")
    database.run("ANALYZE birds")
    plan = database.run(f"EXPLAIN {to_sql(model, 'birds', 'postgres')}")[1]
    assert len(plan) > 10 and not any("JIT" in line for (line,) in plan)


def test_too_large_is_refused():
    with pytest.raises(TooLarge, match="fewer columns"):
        to_sql(zoo.wide(3, 600)[0], "birds")


def test_own_columns_come_through_a_view_in_a_schema_unchanged(database):
    model, frame = zoo.case("linear")
    clashes = ["v0", "value", "key", "scored", "rowid", "culmen_0"]
    frame = pl.concat([frame[:3], frame[:3]]).with_columns(**dict.fromkeys(clashes, pl.lit("007")))
    database.load(frame)
    sqlite = database.dialect == "sqlite"
    if not sqlite:
        database.run("CREATE SCHEMA field")
    table = f'{"main" if sqlite else "field"}."all.birds"'
    database.run(f"CREATE VIEW {table} AS SELECT * FROM birds")
    agrees(database, model, frame, table)
    assert scored(database, model, table)[1] == frame.rows()


def test_the_query_can_be_a_view(database):
    model, frame = zoo.case("quadratic")
    database.load(frame)
    database.run(f"CREATE VIEW calls AS {to_sql(model, 'birds', database.dialect)}")
    found = database.run("SELECT count(*) FROM calls WHERE likeliest = 'Gentoo'")[1][0][0]
    assert found == (model.likeliest(zoo.values(model, frame)) == 2).sum()


def test_a_column_that_the_table_lacks_is_an_error(database):
    model, frame = zoo.case("naive")
    database.load(frame.drop("island"))
    with pytest.raises(Exception, match="island"):
        scored(database, model)


def test_numbers_as_text(database):
    model = zoo.fit(NaiveBayes(), pl.DataFrame({"x": [1.0, 2, 4, 3, 5, 8]}), list("aaabbb"))
    cells = {"3": 3.0, " 2.5 ": 2.5, "4e0": 4.0, "": None, "NA": None, "NaN": None, None: None}
    database.create({"x": "TEXT"}, [[cell] for cell in cells])
    agrees(database, model, pl.DataFrame({"x": list(cells.values())}))
    database.create({"x": "TEXT"}, [["18,3x"], ["three"]], "typos")
    if database.dialect == "postgres":
        with pytest.raises(Exception, match="18,3x"):
            scored(database, model, "typos")
    else:
        assert np.isnan(scored(database, model, "typos")[3]).all()


def test_nan_is_a_gap_and_an_impossible_value_gives_null(database):
    model, frame = zoo.case("poisson-and-normal")
    row = frame[0].cast(pl.Float64)
    changes = [
        {"column_2": np.nan},
        {"column_2": np.inf},
        {"column_3": -np.inf},
        {"column_0": -1.0},
    ]
    database.load(pl.concat(row.with_columns(**change) for change in changes))
    _, _, likeliest, chances = scored(database, model)
    expected = model.posterior(zoo.values(model, row.with_columns(**changes[0])))
    np.testing.assert_allclose(chances[:1], expected, rtol=0, atol=1e-9)
    assert np.isnan(chances[1:]).all() and likeliest[1:] == [None] * 3


def test_levels_match_as_in_python(database):
    levels = ["AA", "Aa", "Male bird", "Rose", "rose", "Forêt", "007", "12", "-3", "2.5", "m"]
    y = np.random.default_rng(0).integers(2, size=len(levels) * 15)
    X = pl.DataFrame({"kind": [level for n, level in enumerate(levels) for _ in range(15)]})
    model = zoo.fit(NaiveBayes(), X, y)
    typed = ["aa", " AA", "MALE \t BIRD ", "ROSE", "rose ", "FORÊT", "fore\u0302t", "7", "007.0"]
    frame = pl.DataFrame({"kind": [*levels, *typed, "12.00", "120", "-3.", "M", "", None]})
    database.load(frame)
    agrees(database, model, frame)


def test_booleans_and_coded_categories(database):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"flag": rng.random(40) < 0.5, "code": rng.choice([0, 1, 10], 40)})
    model = zoo.fit(NaiveBayes(families="categorical"), X, rng.random(40) < 0.5)
    frame = zoo.with_gaps(X).with_columns(pl.col("code").cast(pl.Float64))
    database.load(frame)
    agrees(database, model, frame)


def test_hostile_names_stay_text(database):
    rng = np.random.default_rng(0)
    y = rng.integers(len(HOSTILE), size=140)
    columns = {name: rng.normal(y) for name in HOSTILE[1:]}
    frame = pl.DataFrame({HOSTILE[0]: rng.choice(HOSTILE, 140), **columns})
    model = zoo.fit(NaiveBayes(), frame, np.array(HOSTILE)[y])
    for table in HOSTILE[1:5]:
        database.load(frame[:20], table)
        names = agrees(database, model, frame[:20], table)
        assert names[-len(HOSTILE) :] == [f"p_{name}" for name in sorted(HOSTILE)]


def test_output_names_stay_distinct(database):
    classes = ["AA", "Aa", "é" * 40 + "1", "é" * 40 + "2", "x"]
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"likeliest": rng.normal(size=25), "p_x": rng.normal(size=25)})
    model = zoo.fit(NaiveBayes(), frame, classes * 5)
    database.load(frame)
    names = agrees(database, model, frame)
    assert {"likeliest_2", "p_x_2", "p_AA"} < set(names)
    database.run(f"CREATE TABLE kept AS {to_sql(model, 'birds', database.dialect)}")
    assert database.run("SELECT * FROM kept")[0] == names


def test_columns_that_an_engine_confuses_are_refused():
    frame = pl.DataFrame({"mass": [1.0, 2, 3, 5], "Mass": [2.0, 1, 5, 4]})
    model = zoo.fit(NaiveBayes(), frame, [0, 0, 1, 1])
    with pytest.raises(DataError, match="cannot tell"):
        to_sql(model, "birds", "sqlite")
    assert '"Mass"' in to_sql(model, "birds", "postgresql")
    with pytest.raises(DataError, match="dialect"):
        to_sql(model, "birds", "oracle")


def test_each_row_gets_its_groups_model(database):
    birds = zoo.penguins()
    groups, columns = ("Biscoe", "Dream"), (zoo.SIZES, [*zoo.SIZES[:2], "sex"])
    parts = [birds.filter(pl.col("island") == island) for island in groups]
    models = tuple(
        zoo.fit(LinearDiscriminant(), part[own], part["species"])
        for part, own in zip(parts, columns, strict=True)
    )
    frame = zoo.with_gaps(birds[::10].drop("species", "year"))
    model = Grouped("island", groups, models, models[0].recipe, tuple(frame.columns))
    database.load(frame)
    assert "Torgersen" in frame["island"]
    agrees(database, model, frame)
