"""One table gives one model, whichever library holds it and whatever type its labels have."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import culmen
from culmen import DataError, NaiveBayes

X = np.random.default_rng(0).normal(size=(60, 1))
WHOLE = [Decimal(3), Decimal(7)] * 30
LIBRARIES = {
    "arrow": pa.Table.from_pandas,
    "batch": pa.RecordBatch.from_pandas,
    "dask": lambda frame: dd.from_pandas(frame, 3, sort=False),
}


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    "labels",
    [
        [True, False, None] * 20,
        [None] * 30 + [True, False] * 15,
        pd.Categorical([10, 2, None] * 20),
        ["True", "False"] * 25 + ["Maybe"] * 10,
    ],
)
def test_one_model_from_every_library(library, labels):
    site = pd.Categorical([1, 20, 20, None, 3] * 12)
    frame = pd.DataFrame({"x": X[:, 0], "site": site, "y": labels}, index=np.arange(60) ** 2)
    expected = NaiveBayes().fit(frame, "y")
    found = NaiveBayes().fit(table := LIBRARIES[library](frame), "y")
    assert repr(found.classes_) == repr(expected.classes_)
    assert found.model_.schema.names == ("x", "site")
    assert found.model_.schema.levels == {"site": ("1", "20", "3")}
    np.testing.assert_allclose(found.predict_proba(table), expected.predict_proba(frame))


def test_a_model_that_uses_an_index_still_finds_it():
    frame = pd.DataFrame({"x": X[:, 0], "age": X[::-1, 0]})
    model = NaiveBayes().fit(frame, [0, 1] * 30)
    table = pa.Table.from_pandas(frame.set_index("age"))
    np.testing.assert_allclose(model.predict_proba(table), model.predict_proba(frame))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "labels",
    [
        WHOLE,
        pl.Series(WHOLE),
        pl.Series([3, 7] * 30, dtype=pl.Int128),
        pa.array(WHOLE, pa.decimal256(50, 2)),
        np.array([3, 7] * 30, np.uint64),
    ],
)
def test_whole_numbers_of_any_type_are_labels(labels, lazy, tmp_path):
    NaiveBayes().fit(pl.LazyFrame(X) if lazy else X, labels).save(tmp_path / "m.json")
    assert repr(culmen.load(tmp_path / "m.json").classes_) == "array([3, 7])"


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (np.array([1, 2**64 - 1] * 30, np.uint64), "too large"),
        (pl.Series([1, 2**100] * 30, dtype=pl.Int128), "too large"),
        (pa.array([Decimal("1.5"), Decimal(2)] * 30, pa.decimal256(50, 2)), "continuous"),
    ],
)
def test_numbers_that_cannot_be_labels(labels, cause):
    with pytest.raises(DataError, match=cause):
        NaiveBayes().fit(X, labels)


def test_wide_decimals_are_measurements():
    cells = pa.array([Decimal(n) / 4 for n in range(60)], pa.decimal256(50, 2))
    model = NaiveBayes().fit(pa.table({"x": cells}), [0, 1] * 30)
    np.testing.assert_allclose(model.means_, [[7.25], [7.5]])


def test_numpys_strings_are_settings(tmp_path):
    model = NaiveBayes(estimate=np.str_("mle"), priors=np.str_("uniform")).fit(X, WHOLE)
    model.save(tmp_path / "m.json")
    loaded = culmen.load(tmp_path / "m.json")
    assert (loaded.estimate, loaded.priors) == ("mle", "uniform")
