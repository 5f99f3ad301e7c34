"""Estimators on Dask frames and arrays, with Dask's own local scheduler."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import culmen
from culmen import BayesClassifier, DataError, DataWarning, NaiveBayes, QuadraticDiscriminant
from culmen.errors import CellError
from culmen.fitting import sample

pytestmark = pytest.mark.filterwarnings("ignore:Whether it is missing", "ignore:Being blank")

ESTIMATORS = ["NaiveBayes", "LinearDiscriminant", "QuadraticDiscriminant", "BayesClassifier"]
FEATURES = ["p", "q", "r", "s", "island"]
CUTS = (0, 40, 20, 30, 1, 0, 806, 3)


@pytest.fixture(scope="module")
def frame(table):
    return table.to_pandas()


@pytest.fixture(scope="module")
def expected(frame):
    return QuadraticDiscriminant().fit(frame, "kind", "w")


def cut(frame, lengths=CUTS, reads=None):
    edges = np.cumsum([0, *lengths])

    def read(i):
        if reads is not None:
            reads.append(i)
        return frame.iloc[edges[i] : edges[i + 1]]

    parts = [dask.delayed(read)(i) for i in range(len(lengths))]
    return dd.from_delayed(parts, meta=frame.iloc[:0])


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_frame_gives_the_in_memory_model(frame, assert_same, name):
    make = getattr(culmen, name)
    assert_same(make().fit(cut(frame), "kind", "w"), make().fit(frame, "kind", "w"))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_array_gives_the_in_memory_model(frame, assert_same, name):
    make, X = getattr(culmen, name), frame[list("pqrs")].to_numpy(np.float32)
    y = frame["kind"].factorize()[0]
    found = make().fit(da.from_array(X, (CUTS, (1, 3))), da.from_array(y, 77))
    assert_same(found, make().fit(X, y))


@pytest.mark.parametrize(
    "arguments",
    [
        lambda f, d: (d[FEATURES], d["kind"], d["w"]),
        lambda f, d: (d.drop(columns="kind"), d[["kind"]], "w"),
        lambda f, d: (d[FEATURES], f["kind"], f["w"].tolist()),
        lambda f, d: (d[FEATURES], cut(f, [450, 450])["kind"], da.from_array(f["w"].values, 500)),
        lambda f, d: (d[FEATURES], cut(f, CUTS[::-1])["kind"], d["w"].to_dask_array()),
        lambda f, d: (d.astype({"island": "category", "kind": "category"}), "kind", "w"),
        lambda f, d: (f[FEATURES], d["kind"], d["w"]),
    ],
)
def test_ways_to_give_the_target_and_weights(frame, expected, assert_same, arguments):
    given = arguments(frame, cut(frame))
    assert_same(QuadraticDiscriminant().fit(*given), expected)
    assert expected.score(*given) == pytest.approx(expected.score(frame, "kind", "w"), abs=1e-12)


def test_each_partition_is_read_once(frame):
    reads = []
    data = cut(frame, reads=reads)
    QuadraticDiscriminant().fit(data[FEATURES], data["kind"], data["w"])
    assert sorted(reads) == list(range(len(CUTS)))


def test_parquet_files_that_dask_would_fuse(frame, assert_same, tmp_path):
    dd.from_pandas(frame, npartitions=12).to_parquet(tmp_path)
    data = dd.read_parquet(tmp_path)
    found = NaiveBayes().fit(data[["p", "q"]], data["kind"])
    assert_same(found, NaiveBayes().fit(frame[["p", "q"]], frame["kind"]))
    called = data[["p"]].assign(call=found.predict(data[["p", "q"]])).compute()
    assert called["call"].tolist() == found.predict(frame).tolist()


def test_object_columns_and_columns_without_names(frame, assert_same):
    plain = frame[FEATURES].astype({"q": object, "island": object}).set_axis(range(5), axis=1)
    plain.iloc[:40, 4] = None
    expected = NaiveBayes().fit(plain, frame["kind"])
    with dask.config.set({"dataframe.convert-string": False}):
        assert_same(NaiveBayes().fit(cut(plain), frame["kind"]), expected)
    assert_same(NaiveBayes().fit(da.from_array(plain.to_numpy(), (40, 5)), frame["kind"]), expected)


def test_em_by_passes(frame, expected, assert_same, no_room):
    assert_same(QuadraticDiscriminant().fit(cut(frame, [500, 400]), "kind", "w"), expected)


def test_auto_is_the_same_for_any_partitioning(make_table, assert_same, monkeypatch):
    monkeypatch.setattr(sample, "ROWS", 500)
    table = make_table(4000)
    first = BayesClassifier().fit(table.lazy(), "kind", "w")
    for count in (2, 7):
        data = dd.from_pandas(table.to_pandas(), npartitions=count)
        assert_same(BayesClassifier().fit(data, "kind", "w"), first)


@pytest.mark.parametrize("make", [NaiveBayes, BayesClassifier])
@pytest.mark.parametrize("column", ["r", "w"])
def test_a_bad_cell_is_named_by_its_row_in_the_whole(frame, make, column):
    frame = frame.assign(w=1.0)
    frame.loc[777, column] = np.inf
    with pytest.raises(CellError, match="Row 777"):
        make().fit(cut(frame), "kind", "w")


def test_too_few_labels(frame):
    with pytest.raises(DataError, match="900 rows but 899"):
        NaiveBayes().fit(cut(frame, [450, 450])[FEATURES], cut(frame, [450, 449])["kind"])


@pytest.mark.parametrize(
    "method",
    ["predict", "predict_proba", "predict_log_proba", "predict_joint_log_proba", "typicality"],
)
def test_scores_are_lazy_and_equal(frame, expected, method):
    reads = []
    result = getattr(expected, method)(cut(frame, reads=reads))
    assert isinstance(result, da.Array)
    assert not reads
    np.testing.assert_array_equal(result.compute(), getattr(expected, method)(frame))


@pytest.mark.parametrize("labels", [["a", "b"], [3, 7], [False, True]])
def test_decisions_are_lazy_and_equal(frame, labels):
    X = frame[list("pqrs")].set_axis(np.arange(900) * 2)
    model = NaiveBayes().fit(X, np.array(labels)[(frame["kind"] == "c").to_numpy(int)])
    wanted = model.decide(X, 0.8)
    assert {"called", "undecided"} <= set(wanted["status"])
    for data, index in [(cut(X), X.index), (da.from_array(X.values, (CUTS, 2)), range(900))]:
        lazy = model.decide(data, 0.8)
        found = lazy.compute()
        assert found.dtypes.equals(lazy.dtypes)
        pd.testing.assert_frame_equal(
            found, wanted.set_axis(index).astype(found.dtypes), check_index_type=False
        )
    assert model.predict_proba(da.from_array(X.values, 100)).shape == (900, 2)


def test_mistakes_are_met_before_anything_is_computed(frame, expected):
    with pytest.raises(DataError, match="certainty"):
        expected.decide(cut(frame), 95)
    with pytest.raises(DataError, match="Rename"):
        expected.predict(cut(frame).rename(columns={"island": "islands"}))
    with pytest.warns(DataWarning, match="lacks 'p'"):
        expected.predict(cut(frame).drop(columns="p"))
