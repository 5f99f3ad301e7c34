"""A table in parts gives the model that it gives whole."""

from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from large.support import Roles, fit_parts

import culmen
from culmen import DataError
from culmen.errors import CellError
from culmen.families.normal import em
from culmen.fitting import tally
from culmen.fitting.cluster import map_parts
from culmen.fitting.distinct import Lottery
from culmen.fitting.fit import fit
from culmen.fitting.groups import class_totals
from culmen.fitting.plan import learn
from culmen.fitting.sources import Memory
from culmen.model import describe
from culmen.model.recipe import make_recipe
from culmen.model.summarize import summarize
from culmen.tables.convert import scoring_values
from culmen.tables.sampling import Draw

KINDS = ["naive", "linear", "quadratic"]
ROLES = Roles(["p", "q", "r", "s", "island"], "w")
QUADRATIC = make_recipe("quadratic")


class Parts:
    """A table cut at the given rows, which counts the passes over it."""

    def __init__(self, table, cuts):
        self.table, self.edges, self.passes = table, [0, *sorted(cuts), table.height], 0

    def __iter__(self):
        self.passes += 1
        return (self.table[start:stop] for start, stop in pairwise(self.edges))


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=12)
@given(cuts=st.lists(st.integers(0, 900), max_size=8), weighted=st.booleans())
def test_any_cut_gives_the_whole_fit_in_one_pass(table, assert_same, kind, cuts, weighted):
    roles, recipe = ROLES if weighted else ROLES._replace(weights=None), make_recipe(kind)
    parts = Parts(table, cuts)
    assert_same(fit_parts(parts, roles, recipe).model, learn(roles.batch(table), recipe))
    assert parts.passes == 1


@pytest.mark.parametrize("kind", KINDS)
def test_empty_unlabelled_and_all_null_parts(table, assert_same, kind):
    recipe = make_recipe(kind)
    fitted = fit_parts(Parts(table, [0, 0, 1, 40, 60, 90, 90, 899, 900]), ROLES, recipe)
    assert_same(fitted.model, learn(ROLES.batch(table), recipe))
    used = table.filter(pl.col("kind").is_not_null(), pl.col("w") > 0)
    counts = {label: rows for label, (rows, _) in fitted.totals[None].items()}
    assert counts == dict(used["kind"].value_counts().rows())
    assert (fitted.rows, fitted.whole) == (900, True)
    assert table[fitted.sample.origins].equals(used)
    assert fitted.sample.weights.tolist() == used["w"].to_list()
    np.testing.assert_array_equal(fitted.sample.values.dense(), ROLES.batch(used).values.dense())


def test_without_gaps_the_moments_are_numpys(make_table):
    table = make_table(gaps=0)
    model = fit_parts(Parts(table, [7, 500]), Roles(list("pqrs")), QUADRATIC).model
    for c, label in enumerate(model.classes):
        rows = table.filter(kind=label).select(list("pqrs")).to_numpy()
        np.testing.assert_allclose(describe.covariances(model)[c], np.cov(rows.T), atol=1e-11)


@pytest.mark.filterwarnings("ignore:Never measured")
def test_a_column_with_no_type_at_first_takes_its_later_one(table, assert_same):
    frame = table.drop("w").to_pandas().astype({"island": object, "q": object})
    frame.loc[:299, ["q", "island"]] = None
    with dask.config.set({"dataframe.convert-string": False}):
        found = culmen.QuadraticDiscriminant().fit(dd.from_pandas(frame, 3), "kind")
    assert_same(found, culmen.QuadraticDiscriminant().fit(frame, "kind"))


@pytest.mark.parametrize("kind", ["linear", "quadratic"])
def test_compression_keeps_gaps_within_the_budget(make_table, assert_same, monkeypatch, kind):
    table, recipe = make_table(30_000, 0.2), make_recipe(kind)
    expected = learn(ROLES.batch(table), recipe)
    monkeypatch.setattr(em, "_COMPRESS_FROM", 20_000)
    monkeypatch.setattr(tally, "HELD_BYTES", 80_000)  # The rows with gaps are 8 times that.
    parts = Parts(table, range(0, 30_000, 1500))
    assert_same(fit_parts(parts, ROLES, recipe).model, expected)
    assert parts.passes == 1


@pytest.mark.parametrize("kind", ["linear", "quadratic"])
@pytest.mark.parametrize("budget", [0, 5000])
def test_past_the_budget_em_passes_over_the_table(table, assert_same, monkeypatch, kind, budget):
    monkeypatch.setattr(tally, "HELD_BYTES", budget)
    parts, recipe = Parts(table, [30, 60, 90, 500, 890]), make_recipe(kind)
    assert_same(fit_parts(parts, ROLES, recipe).model, learn(ROLES.batch(table), recipe))
    assert parts.passes > 3


def test_data_that_cannot_be_read_again_is_refused_only_if_it_must_be(table, no_room):
    assert fit_parts(table.iter_slices(300), ROLES, make_recipe("naive")).rows == 900
    with pytest.raises(DataError, match="more than once"):
        fit_parts(table.iter_slices(300), ROLES, QUADRATIC)


@pytest.mark.parametrize("budget", [0, 1 << 20])
def test_groups_match_the_in_memory_groups(table, assert_same, monkeypatch, budget):
    monkeypatch.setattr(tally, "HELD_BYTES", budget)
    table = table.with_columns(w=pl.col("w") + 1)
    recipe = make_recipe("linear", priors={"a": 1, "b": 2, "c": 3, "d": 4})
    parts = Parts(table, [3, 400])
    found = fit_parts(parts, Roles(list("pqrs"), "w", by="island"), recipe)
    expected = fit(Memory(ROLES.batch(table), "island"), recipe)
    assert found.model.groups == expected.groups == ("north", "south")
    assert found.model.notes == expected.notes
    assert set(found.totals) == {"late", "north", "south", None}
    for own, other in zip(found.model.models, expected.models, strict=True):
        assert_same(own, other)
    assert found.whole


@pytest.mark.parametrize("kind", ["quadratic", "auto"])
@pytest.mark.parametrize("by", [None, "island"])
@pytest.mark.parametrize(("column", "value"), [("r", np.inf), ("w", -1.0)])
def test_a_bad_cell_is_named_by_its_row_or_line(table, kind, by, column, value):
    table = table.with_columns(w=1.0, line=pl.int_range(900) + 2)
    table[777, column] = value
    roles = Roles(list("pqrs"), "w", by)
    for line, row in [(None, 777), ("line", 779)]:
        with pytest.raises(CellError) as caught:
            fit_parts(Parts(table, [300, 700]), roles._replace(line=line), make_recipe(kind))
        assert (caught.value.row, caught.value.column) == (
            row,
            column.replace("w", "sample_weight"),
        )


def test_a_stray_word_among_numbers_is_no_category(table):
    table = table.with_columns(pl.col("p").cast(pl.String), w=1)
    table[850, "p"] = "18,3x"
    with pytest.raises(DataError, match="'18,3x' is not a number"):
        culmen.QuadraticDiscriminant().fit(table.lazy(), "kind", "w")


@pytest.mark.parametrize("kind", ["naive", "auto"])
@pytest.mark.parametrize(
    ("rows", "message"), [((0, 0), "no rows"), ((60, 90), "no rows"), ((0, 50), "one class")]
)
def test_nothing_to_tell_apart(table, kind, rows, message):
    with pytest.raises(DataError, match=message):
        fit_parts([table[slice(*rows)]], ROLES, make_recipe(kind))


@pytest.fixture(scope="module")
def long_table(make_table):
    return make_table(20_000).with_columns(row=pl.int_range(20_000), w=pl.col("w") + 0.5)


@pytest.mark.parametrize("by", [None, "island"])
def test_the_sample_is_the_same_for_any_cut(long_table, sample_rows, by):
    sample_rows(600)
    roles, naive = Roles(list("pqrs"), "w", by), make_recipe("naive")
    first, *others = (
        fit_parts(Parts(long_table, cuts), roles, naive)
        for cuts in ([], [1, 19_999], range(0, 20_000, 333))
    )
    for other in others:
        assert other.sample.origins.tolist() == first.sample.origins.tolist()
        np.testing.assert_allclose(other.sample.weights, first.sample.weights)
    assert 500 < first.sample.values.count < 900
    assert not first.whole
    reseeded = fit_parts([long_table], roles, make_recipe("naive", random_state=1))
    assert reseeded.sample.origins.tolist() != first.sample.origins.tolist()


def test_the_sample_is_even_keeps_the_rare_and_restores_frequencies(long_table, sample_rows):
    from scipy.stats import kstest

    sample_rows(2000)
    roles = Roles(list("pqrs"), "w", "island")
    fitted = fit_parts(long_table.iter_slices(999), roles, make_recipe("naive"))
    sample = long_table[fitted.sample.origins].with_columns(w=fitted.sample.weights)
    assert sample.filter(kind="a").height == 25
    assert kstest(sample.filter(pl.col("kind") != "a")["row"] / 20_000, "uniform").pvalue > 0.01
    found, expected = (
        own.drop_nulls(["kind", "island"]).group_by("kind", "island").agg(pl.sum("w")).sort("*")
        for own in (sample, long_table)
    )
    np.testing.assert_allclose(found["w"], expected["w"])


def test_auto_on_a_table_that_fits_in_the_sample_is_the_in_memory_model(table, assert_same):
    parts, recipe = Parts(table, [100, 890]), make_recipe("auto")
    assert_same(fit_parts(parts, ROLES, recipe).model, learn(ROLES.batch(table), recipe))
    assert parts.passes == 1


@pytest.mark.parametrize("budget", [0, 1 << 26])
def test_auto_tunes_on_a_sample_and_learns_from_every_row(
    long_table, monkeypatch, sample_rows, budget
):
    sample_rows(800)
    monkeypatch.setattr(tally, "HELD_BYTES", budget)
    parts = Parts(long_table, range(0, 20_000, 3000))
    model = fit_parts(parts, ROLES, make_recipe("auto")).model
    batch = ROLES.batch(long_table)
    assert parts.passes == 3
    np.testing.assert_allclose(model.counts, batch.class_weights())
    truth = learn(batch, make_recipe("linear"))
    values = scoring_values(long_table, model.schema)
    assert (model.likeliest(values) == truth.likeliest(batch.values)).mean() > 0.9


@pytest.mark.parametrize("by", [None, "island"])
def test_a_streamed_default_model_ignores_row_order_and_units(long_table, sample_rows, by):
    sample_rows(800)
    common = long_table.drop_nulls().head(1)[[0] * 6_000]
    table, roles = pl.concat([long_table, common]), Roles(list("pqrs"), "w", by)
    other = table.sample(fraction=1.0, shuffle=True, seed=0).with_columns(pl.col("p") * 25.4 + 3)
    found = []
    for rows, cuts, scale in (table, [9_000], (1, 0)), (other, range(0, 26_000, 1_700), (25.4, 3)):
        model = fit_parts(Parts(rows, cuts), roles, make_recipe("auto")).model
        new = table.head(300).with_columns(pl.col("p") * scale[0] + scale[1])
        found.append(model.posterior(scoring_values(new, model.schema)))
    np.testing.assert_allclose(*found, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_sample_by_contents_gives_common_and_repeated_rows_their_share(seed):
    rng = np.random.default_rng(seed)
    x = np.concatenate([np.zeros(30_000), rng.integers(1, 60, 30_000), rng.uniform(60, 70, 40_000)])
    x[-1] = -1e12
    table = pl.DataFrame({"x": x, "kind": rng.choice(["a", "b"], len(x))})
    batch, draw = Roles(["x"]).batch(table), Draw(2_000, seed)
    by_position = batch.take(draw.rows(batch.codes))
    settings = class_totals(batch), by_position, draw, 0.02, 2
    sample = Lottery.of(summarize(batch, "naive"), *settings).summarize(batch).sample()
    assert sample.values.count < 6_000
    np.testing.assert_allclose(sample.class_weights(), batch.class_weights())
    assert sample.weights[sample.column(0) == 0].sum() == pytest.approx(30_000)
    assert sample.weights.max() < 500


def test_the_map_reads_no_further_than_it_is_asked():
    items = iter(range(10))
    results = map_parts(abs, items)
    assert [next(results), next(results), next(items)] == [0, 1, 2]
