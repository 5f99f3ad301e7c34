"""Long Polars and Arrow columns with nulls or in pieces are read a slice at a time."""

import pickle
from collections import Counter

import numpy as np
import polars as pl
import pytest

from culmen import BayesClassifier, DataError, NaiveBayes, QuadraticDiscriminant
from culmen.model.training import training_batch
from culmen.tables import cells
from culmen.tables.convert import Mismatches

ROWS = 140_000


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=ROWS)
    X = np.rint(10 * rng.normal(size=(ROWS, 8)) + 5 * y[:, None])
    X[::97, :2] = np.nan
    frame = pl.DataFrame(X, schema=list("abcdefgh")).fill_nan(None).cast({"b": pl.Int16})
    pieces = pl.concat([frame[:999], frame[999:]], rechunk=False)
    return pieces.with_columns(h=X[:, 7]), X, y


@pytest.mark.parametrize("cls", [NaiveBayes, QuadraticDiscriminant, BayesClassifier])
def test_they_give_the_answers_of_an_array(table, cls):
    frame, X, y = table
    model = cls().fit(frame, y)
    np.testing.assert_allclose(model.predict_proba(frame), cls().fit(X, y).predict_proba(X))


def test_no_column_is_converted_whole(table, monkeypatch):
    frame, _, y = table
    longest, convert = Counter(), cells.numbers

    def watched(column, name):
        longest[name] = max(longest[name], len(column))
        return convert(column, name)

    monkeypatch.setattr(cells, "numbers", watched)
    NaiveBayes().fit(frame, y).decide(frame)
    assert 0 < longest["a"] <= ROWS / 2


def test_every_view_of_them_agrees(table):
    frame, X, y = table
    values, rows = training_batch(frame, y).values, np.array([97, 5, ROWS - 1])
    np.testing.assert_array_equal(values.select(np.array([1, 7])).dense(rows), X[rows][:, [1, 7]])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(values)).dense(), X)
    np.testing.assert_array_equal(values.without(np.array([0])).dense()[:, 1:], X[:, 1:])


def test_a_bad_cell_is_still_named(table):
    frame, _, y = table
    spoilt = frame.with_columns(frame["a"].clone().scatter(ROWS - 2, np.inf))
    with pytest.raises(DataError, match=r"139,?998, column 'a'"):
        NaiveBayes().fit(spoilt, y)


def test_mismatches_merge_in_bounded_memory():
    whole = Mismatches({"a"})
    for chunk in range(3):
        whole.merge(Mismatches({"b"}, {"c": Counter(f"{chunk}-{i}" for i in range(900))}))
    assert whole.absent == {"a", "b"}
    assert whole.unseen["c"].total() == 2700 and len(whole.unseen["c"]) <= 1001
