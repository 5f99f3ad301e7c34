"""Queries, run on the real engines, against Python's posterior."""

import numpy as np
import polars as pl
import pytest
from export import spellings, zoo
from export.zoo import HOSTILE
from tuning.test_blanks import visits

from culmen import BayesClassifier, DataError, LinearDiscriminant, NaiveBayes, PerGroup
from culmen.export import TooLarge
from culmen.export.sql import to_sql
from culmen.families.categorical import Categorical
from culmen.model.grouped import Grouped
from culmen.model.term import Term
from culmen.model.transforms import Lookup, Power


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


@pytest.mark.parametrize("shape", [(3, 60, 2), (2, 70, 1), (4, 100, 3)])
def test_a_wide_model_takes_any_gaps(database, shape):
    model, frame = zoo.wide(*shape)
    gappy = [zoo.with_gaps(frame[:3], share) for share in (0.1, 0.5)]
    frame = pl.concat([frame[:3], frame.clear(1), *gappy])
    database.load(frame)
    agrees(database, model, frame)


def test_a_wide_linear_model_takes_gaps(database):
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(600, 250)))
    model = zoo.fit(LinearDiscriminant(), frame, np.arange(600) % 3)
    frame = pl.concat([frame[:3], zoo.with_gaps(frame[:2], 0.05)])
    database.load(frame)
    agrees(database, model, frame)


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
        to_sql(zoo.wide(4, 1100)[0], "birds")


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


@pytest.mark.parametrize("many", [0, 300, 3100])
def test_levels_match_as_in_python(database, many):
    levels = ["AA", "Aa", "Male bird", "Rose", "rose", "Forêt", "007", "12", "-3", "2.5", "m"]
    levels += [*HOSTILE, *(f"Shop {n}" for n in range(many))]
    y = np.random.default_rng(0).integers(2, size=len(levels) * 15)
    X = pl.DataFrame({"kind": [level for n, level in enumerate(levels) for _ in range(15)]})
    model = zoo.fit(NaiveBayes(), X, y)
    typed = ["aa", " AA", "MALE \t BIRD ", "ROSE", "rose ", "FORÊT", "fore\u0302t", "7", "007.0"]
    frame = pl.DataFrame({"kind": [*levels, *typed, "12.00", "120", "-3.", "M", "", None]})
    database.load(frame)
    agrees(database, model, frame)


@pytest.mark.parametrize("many", [0, 40])
@pytest.mark.parametrize("levels", spellings.LEVELS)
def test_sql_follows_the_spelling_rule(database, levels, many):
    model, typed = spellings.case(
        NaiveBayes(), [*levels, *(f"Shop {n}" for n in range(many))], spellings.FULL_WIDTH
    )
    database.load(typed)
    agrees(database, model, typed)


def test_a_large_category_is_looked_up_and_costs_little_among_correlated_columns(database):
    rng = np.random.default_rng(0)
    levels = tuple(f"shop {n:04}" for n in range(2000))
    marks = [Lookup(tuple(np.eye(1, 2000, n)[0])) for n in range(40)]
    plain, scores = Power(0.0, 1.0, 1.0), Lookup(tuple(rng.normal(size=2000)))
    terms = [
        Term((0, 1, *[2] * 41), zoo.correlated(rng, 3, 43, 1), (plain, plain, scores, *marks)),
        Term((2,), Categorical((rng.dirichlet([2] * 2000, 3),), np.ones(1))),
    ]
    model = zoo.built(terms, ["a", "b", "shop"], (0, 1, 2), {"shop": levels})
    frame = pl.DataFrame(rng.normal(size=(22, 2)), ["a", "b"])
    frame = zoo.with_gaps(frame.with_columns(shop=pl.Series([*levels[::100], levels[-1], "new"])))
    database.load(frame)
    agrees(database, model, frame)
    query = to_sql(model, "birds", database.dialect)
    assert query.count("WHEN") < 500
    if database.dialect == "sqlite":
        plan = str(database.run(f"EXPLAIN QUERY PLAN {query}"))
        assert plan.count("culmen_levels USING AUTOMATIC") == 2


@pytest.mark.parametrize("name", ["likeliest", "p_Gentoo"])
def test_scores_already_in_the_table_are_never_mistaken_for_the_new(database, name):
    model, frame = zoo.case("naive")
    database.load(frame.with_columns(pl.lit("stale").alias(name)))
    with pytest.raises(Exception, match=f"(?is)ambiguous.*{name}|{name}.*ambiguous"):
        scored(database, model)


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


@pytest.mark.parametrize("kind", [LinearDiscriminant, BayesClassifier])
def test_groups_of_several_columns_that_borrow(database, kind):
    birds = zoo.penguins().drop("year")
    model = zoo.fit(PerGroup(kind(), ["species", "island"], True), birds.drop("sex"), birds["sex"])
    rows = birds[::9].drop("sex").with_columns(pl.col("island").shift(3))
    assert rows["island"].has_nulls() and len(rows.unique(["species", "island"])) > 6
    database.load(rows)
    agrees(database, model, rows)


def test_groups_with_their_own_levels_share_one_match_of_the_text(database):
    rng = np.random.default_rng(0)
    group, y = rng.integers(4, size=400), rng.integers(2, size=400)
    shop = [f"Shop {n}" for n in rng.integers(50, size=400) + 20 * group + 5 * y]
    X = pl.DataFrame({"group": group, "shop": shop})
    model = zoo.fit(PerGroup(NaiveBayes(), "group"), X, y)
    frame = zoo.with_gaps(X[:40].with_columns(pl.col("shop").reverse().str.to_uppercase()))
    database.load(frame)
    agrees(database, model, frame)
    assert to_sql(model, "birds", database.dialect).count("'Shop 70'") == 1


@pytest.mark.parametrize("grouped", [False, True])
def test_null_is_a_blank_and_an_unseen_category_is_not(database, grouped):
    X, y = visits(600)
    X = X.with_columns(site=pl.lit("s"))
    model = zoo.fit(PerGroup(BayesClassifier(), by="site") if grouped else BayesClassifier(), X, y)
    assert all(len(member.telling) == 2 for member in model.members.values())
    odd = [X[:2].with_columns(ward=pl.lit(text)) for text in ("z", " ")]
    frame = pl.concat([X[:20], *odd, X.clear(1)])
    database.load(frame)
    agrees(database, model, frame)
