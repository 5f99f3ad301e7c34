"""Results as someone in a notebook would handle them."""

import pickle

import pandas as pd
import polars as pl
import pytest

from culmen import DataError, LinearDiscriminant, NaiveBayes, evaluate, separation
from culmen.study.separation import Distance, Separation


@pytest.mark.parametrize("library", [pd, pl])
def test_results_answer_as_tables_of_the_callers_library(measured, library):
    X, y = (own.to_pandas() if library is pd else own for own in measured)
    fits = LinearDiscriminant().fit(X, y), evaluate(LinearDiscriminant(), X, y).model
    for found in (pickle.loads(pickle.dumps(own)).canonical_ for own in fits):
        assert isinstance(found.table, library.DataFrame) and found.shape == (2, 8)
        assert list(found["eigenvalue"]) == list(found.eigenvalues)
    apart = pickle.loads(pickle.dumps(separation(X, y)))
    assert len(apart) == 3 and isinstance(apart.head(1), library.DataFrame)
    assert apart["distance"].max() == max(own.distance for own in apart.distances)
    with pytest.raises(AttributeError, match="Neither Separation nor its table"):
        apart.distanse  # noqa: B018


@pytest.mark.parametrize(("share", "shown"), [(0.668, "66%"), (0.9499, "94%"), (0.57, "57%")])
def test_the_verdict_and_its_table_give_one_share(share, shown):
    rows = [Distance("a", 0, 1, 2.0, 1.0, 3.0, share), Distance("b", 0, 1, 1.0, 0, 2, 1 - share)]
    assert repr(Separation("site", rows, [])).count(shown) == 2


def test_one_column_needs_no_wrapping(measured):
    X, y = measured
    assert separation(X["mass"], y).table.equals(separation(X.select("mass"), y).table)
    model = NaiveBayes().fit(X.select("mass"), y)
    assert model.explain(4000).to_dict() == model.explain({"mass": 4000}).to_dict()
    with pytest.raises(DataError, match="Say which measurement"):
        NaiveBayes().fit(X, y).explain(4000)
