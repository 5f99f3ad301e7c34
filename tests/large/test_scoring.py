"""Scoring a query part by part, and a model for each group from a table in parts."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from culmen import DataError, DataWarning, NaiveBayes, PerGroup, QuadraticDiscriminant
from culmen.errors import CellError
from culmen.fitting import lazy

pytestmark = pytest.mark.filterwarnings("ignore::culmen.DataWarning")


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(lazy, "PART_CELLS", 1)


@pytest.fixture(scope="module", params=[NaiveBayes(), PerGroup(NaiveBayes(), "island")])
def model(request, table):
    return request.param.fit(table, "kind", "w")


def test_a_query_is_scored_in_parts_and_only_for_the_models_columns(model, table, monkeypatch):
    query = table.lazy().with_columns(unreadable=pl.col("kind").cast(pl.Int64))
    sizes, convert = [], lazy.scoring_values
    monkeypatch.setattr(
        lazy, "scoring_values", lambda X, *rest: sizes.append(len(X)) or convert(X, *rest)
    )
    for method in "predict", "predict_proba", "typicality":
        np.testing.assert_array_equal(getattr(model, method)(query), getattr(model, method)(table))
    assert_frame_equal(model.decide(query, 0.9), model.decide(table, 0.9))
    assert_frame_equal(model.decide(query.head(0)), model.decide(table[:0]))
    assert 0 < max(sizes) < len(table) / 2


def test_a_query_warns_once_and_names_a_bad_cell_by_its_row(model, table):
    with pytest.warns(DataWarning, match="900 of its cells") as caught:
        model.predict(table.lazy().with_columns(island=pl.lit("new")))
    assert len(caught) == 1
    table = table.clone()
    table[801, "s"] = np.inf
    with pytest.raises(CellError, match="Row 801, column 's'"):
        model.predict(table.lazy())


def test_dask_frames_are_scored_lazily(model, table):
    frame = dd.from_pandas(table.to_pandas(), npartitions=3)
    np.testing.assert_array_equal(model.predict(frame).compute(), model.predict(table))
    np.testing.assert_array_equal(model.predict_proba(frame).compute(), model.predict_proba(table))
    assert model.decide(frame).compute()["status"].tolist() == list(model.decide(table)["status"])
    expected = model.score(table, table["kind"], table["w"])
    for rows in frame, table.lazy(), table:
        assert model.score(rows, "kind", "w") == pytest.approx(expected, abs=1e-12)


def test_a_row_with_no_model_is_wrong_even_if_its_class_is_unknown(table):
    model = PerGroup(NaiveBayes(), "island").fit(table, "kind")
    assert model.score(table.with_columns(island=pl.lit("new"), kind=pl.lit("z")), "kind") == 0


@pytest.mark.parametrize("wrap", [pl.DataFrame.lazy, lambda t: dd.from_pandas(t.to_pandas(), 3)])
@pytest.mark.parametrize(
    ("inner", "by"),
    [(QuadraticDiscriminant(), "Island"), (NaiveBayes(families={6: "poisson"}), 0)],
)
def test_groups_are_learnt_in_parts(table, assert_same, monkeypatch, wrap, inner, by):
    table = table.select((pl.int_range(900) % 3).alias("site"), pl.all())
    expected = PerGroup(inner, by).fit(table, "kind")
    monkeypatch.delattr("culmen.fitting.inputs.Memory")
    found = PerGroup(inner, by).fit(wrap(table), "kind")
    assert found.feature_names_in_.tolist() == expected.feature_names_in_.tolist()
    assert (found.model_.groups, found.model_.notes) == (
        expected.model_.groups,
        expected.model_.notes,
    )
    for pair in zip(found.model_.models, expected.model_.models, strict=True):
        assert_same(*pair)


def test_groups_need_a_feature(table):
    with pytest.raises(DataError, match="no column to learn from"):
        PerGroup(NaiveBayes(), "island").fit(table.lazy().select("island", "kind"), "kind")
