"""The same table in each library's form."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from engine.support import MEASUREMENTS, all_birds, blobs, close
from scipy import sparse

from culmen import DataError, DataWarning, NaiveBayes, QuadraticDiscriminant

TEXT = ["island", "sex"]


def table(copies):
    whole = all_birds().select(*TEXT, *MEASUREMENTS, late=pl.col("year") > 2007)
    return pl.concat([whole] * copies, rechunk=False)


def in_pandas(frame):
    return frame.to_pandas()


def arrow_backed(frame):
    return frame.to_arrow().to_pandas(types_mapper=pd.ArrowDtype)


def decimals(frame):
    return frame.with_columns(pl.col("bill_depth_mm").cast(pl.Decimal(6, 1)))


def categorical(frame):
    return frame.with_columns(pl.col(TEXT).cast(pl.Categorical))


FORMS = {
    "polars categorical": categorical,
    "polars enum": lambda f: f.cast({"sex": pl.Enum(["male", "unused", "female"])}),
    "polars decimal": decimals,
    "polars small integers": lambda f: f.cast({"body_mass_g": pl.UInt16}),
    "polars nan": lambda f: f.with_columns(pl.col(MEASUREMENTS).cast(float).fill_null(np.nan)),
    "polars lazy": pl.DataFrame.lazy,
    "arrow": pl.DataFrame.to_arrow,
    "arrow dictionary": lambda f: categorical(f).to_arrow(),
    "arrow batch": lambda f: f.rechunk().to_arrow().to_batches()[0],
    "pandas": in_pandas,
    "pandas nullable": lambda f: in_pandas(f).convert_dtypes(),
    "pandas categorical": lambda f: in_pandas(f).astype(dict.fromkeys(TEXT, "category")),
    "pandas object": lambda f: in_pandas(f).astype(object),
    "pandas object with NA": lambda f: in_pandas(f).convert_dtypes().astype(object),
    "pandas decimal": lambda f: in_pandas(decimals(f)),
    "pandas arrow": arrow_backed,
    "pandas arrow decimal": lambda f: arrow_backed(decimals(f)),
    "mapping": lambda f: f.to_dict(as_series=False),
    "records": pl.DataFrame.to_dicts,
    "rows": pl.DataFrame.rows,
    "objects": lambda f: np.array(f.rows(), object),
}


@pytest.mark.parametrize("copies", [1, 15], ids=["small", "large"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_mixed_table(form, copies):
    X, y = table(copies), np.tile(all_birds()["species"], copies)
    model, other = QuadraticDiscriminant().fit(X, y), FORMS[form](X)
    close(model.predict_proba(other), model.predict_proba(X), 1e-12)
    close(QuadraticDiscriminant().fit(other, y).predict_proba(X), model.predict_proba(X), 1e-12)


@pytest.mark.parametrize("rows", [90, 12_000])
@pytest.mark.parametrize(
    "form",
    [
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype("Float64"),
        lambda X: pd.DataFrame({j: X[:, j] for j in range(3)}, copy=False),
        lambda X: pd.DataFrame(X[::-1]).iloc[::-1],
        lambda X: pl.DataFrame(X, nan_to_null=True),
        lambda X: np.ma.masked_equal(np.nan_to_num(X, nan=-9), -9),
        lambda X: np.rec.fromarrays(X.T),
        np.ndarray.tolist,
    ],
)
def test_every_form_of_numbers(form, rows):
    X, y = blobs(rows, gaps=0.05)
    found = NaiveBayes().fit(form(X), y).predict_proba(form(X))
    close(found, NaiveBayes().fit(X, y).predict_proba(X), 0)


@pytest.mark.parametrize(
    "form",
    [
        list,
        lambda y: np.array(y, object),
        lambda y: [np.nan if label is None else label for label in y],
        lambda y: np.array([label or "" for label in y]),
        lambda y: np.array([label or " " for label in y], np.dtypes.StringDType()),
        pd.Series,
        pd.Categorical,
        lambda y: pd.Series(y, dtype="category"),
        lambda y: pd.Series(y, dtype=pd.ArrowDtype(pa.string())),
        pl.Series,
        lambda y: pl.Series(y, dtype=pl.Categorical),
        pa.array,
        lambda y: pa.chunked_array([y[:9], y[9:]]),
    ],
)
def test_every_form_of_labels(form):
    X, codes = blobs()
    model = NaiveBayes().fit(X, form([["b", None, "a"][code] for code in codes]))
    assert model.classes_.tolist() == ["a", "b"]
    close(model.means_, [X[codes == 2].mean(axis=0), X[codes == 0].mean(axis=0)])


@pytest.mark.parametrize("labels", [[False, True], [-5, 2**40], [1.0, 2.0], ["007", "7"]])
def test_labels_keep_their_type(labels):
    X, codes = blobs(classes=2)
    calls = NaiveBayes().fit(X, np.array(labels)[codes]).predict(X).tolist()
    assert set(calls) == set(labels)
    assert type(calls[0]) is type(labels[0])


def test_priors_in_a_series_are_matched_by_label():
    X, y = blobs(classes=2)
    for index in (pd.RangeIndex(1, -1, -1), pd.Index([1, 0])):
        close(NaiveBayes(priors=pd.Series([3, 1], index)).fit(X, y).priors_, [0.25, 0.75])
    close(NaiveBayes(priors=pd.Series([3, 1])).fit(X, y + 5).priors_, [0.75, 0.25])


def test_numbers_as_text():
    X, y = blobs()
    text = pl.DataFrame({"mass": X[:, 0].astype(str)})
    with pytest.warns(DataWarning, match="identifier"), pytest.warns(DataWarning, match="as text"):
        NaiveBayes().fit(text, y)
    expected = NaiveBayes().fit(X[:, :1], y)
    close(NaiveBayes(families="normal").fit(text, y).means_, expected.means_, 0)
    close(expected.predict_proba(text), expected.predict_proba(X[:, :1]), 0)
    text[40, "mass"] = "18,3x"
    for call in (lambda: NaiveBayes().fit(text, y), lambda: expected.predict(text)):
        with pytest.raises(DataError, match=r"Row 40, column .*'18,3x' is not a number"):
            call()


def test_a_few_distinct_numbers_with_a_typo_are_not_categories():
    cells = pd.DataFrame({"eggs": [1, 2, 3, 2.5, "2x", 1] * 5})
    with pytest.raises(DataError, match=r"Row 4, column 'eggs'.*'2x'"):
        NaiveBayes().fit(cells, np.arange(30) % 2)


def test_a_category_is_the_same_in_any_type():
    codes, y = np.arange(40) % 3, np.arange(40) % 6 < 2
    model = NaiveBayes(families="categorical").fit(codes[:, None], y)
    for same in (1.0, "1", "1.0", Decimal(1)):
        close(model.predict_proba([[same]]), model.predict_proba([[1]]), 0)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"day": pd.date_range("2020", periods=2)}), "all are dates"),
        (pl.DataFrame({"list": [[1], [2]]}), "'list' holds List"),
        (pd.DataFrame({"odd": ["a", ["b"]]}), "'odd' holds object"),
        (pd.DataFrame(np.eye(2), columns=["a", "a"]), "'a' is repeated"),
        (np.eye(2) * 1j, "Complex"),
        (sparse.eye_array(2), "families='multinomial'"),
        ({"a": [1, 2], "b": [1, 2, 3]}, "cannot be read as a table"),
        ([[10**400], [1]], "is not a number"),
        (None, "Expected a table"),
    ],
)
def test_what_is_no_table(X, message):
    with pytest.raises(DataError, match=message):
        NaiveBayes().fit(X, [0, 1])


@pytest.mark.parametrize(("part", "value"), [("indptr", 10**9), ("indptr", -5), ("indices", 10**9)])
def test_a_damaged_sparse_matrix_is_not_followed(part, value):
    X, y = sparse.csr_array(np.eye(4)), [0, 0, 1, 1]
    model = NaiveBayes(families="multinomial").fit(X, y)
    getattr(X, part)[1] = value
    for call in (lambda: model.predict(X), lambda: model.fit(X, y)):
        with pytest.raises(DataError, match="damaged"):
            call()
