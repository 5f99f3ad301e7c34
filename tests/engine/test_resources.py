"""Threads, forks and memory."""

import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from engine.support import blobs
from scipy import sparse

from culmen import DataError, LinearDiscriminant, NaiveBayes, QuadraticDiscriminant, limits
from culmen.kernels.threads import spread


def large(rows=300_000, width=4, gaps=0.0):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, rows)
    X = rng.normal(size=(rows, width)) + y[:, None]
    return np.where(rng.random(X.shape) < gaps, np.nan, X), y


@pytest.mark.parametrize(("rows", "width", "gaps"), [(300_000, 4, 0.01), (20_000, 70, 0.0)])
def test_any_number_of_threads_gives_the_same_bits(cls, rows, width, gaps):
    X, y = large(rows, width, gaps)
    first, *others = (cls(n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 2, 5))
    assert all((first == other).all() for other in others)


def test_calls_from_several_threads(cls):
    X, y = large(150_000, gaps=0.001)
    shared = cls(n_jobs=2).fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        models = [shared, shared, *pool.map(lambda _: cls(n_jobs=2).fit(X, y), range(2))]
        first, *others = pool.map(lambda model: model.predict_proba(X), models)
    assert all((first == other).all() for other in others)


def fitted_checksum():
    X, y = large()
    return QuadraticDiscriminant(n_jobs=2).fit(X, y).predict_proba(X)[:, 0].sum()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_use_after_fork():
    expected = fitted_checksum()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fitted_checksum).get(120) == expected


def test_the_first_bad_row_is_named_whichever_thread_meets_it(cls):
    X, y = large()
    model = cls(n_jobs=3).fit(X, y)
    X[[200_001, 290_000], 1] = np.inf
    for call in (lambda: model.predict(X), lambda: model.fit(X, y)):
        with pytest.raises(DataError, match="Row 200001, column 'x1'"):
            call()


def test_work_may_nest():
    inner = list(range(20))
    assert spread(lambda i: sum(spread(lambda j: i * j, inner, 4)), inner, 4) == [
        190 * i for i in inner
    ]


@contextmanager
def allocating_under(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("order", "CF")
def test_a_table_is_never_copied_whole(cls, order):
    X, y = large(200_000, 32)
    X = X.astype(np.float32, order=order)
    model = cls(n_jobs=2).fit(X[:999], y[:999])
    model.predict(X[:999])
    with allocating_under(X.nbytes / 2e6):
        model.fit(X, y).predict(X)


def test_sparse_counts_stay_sparse():
    rng, rows = np.random.default_rng(0), 20_000
    cells = np.ones(rows), (np.arange(rows), rng.integers(0, 50_000, rows))
    X, y = sparse.csr_array(cells, (rows, 50_000)), np.arange(rows) % 2
    model = NaiveBayes(families="multinomial").fit(X, y)
    model.predict(X)
    with allocating_under(20):
        assert model.fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize(
    ("estimator", "classes", "width", "message"),
    [
        (LinearDiscriminant(), 2, limits.CORRELATED_COLUMNS + 1, "columns for a full covariance"),
        (QuadraticDiscriminant(), 1000, 1000, "covariance entries"),
        (NaiveBayes(families="multinomial"), 5000, 50_000, "classes x columns"),
        (NaiveBayes(), 5000, 50_000, "classes x columns"),
        (NaiveBayes(families="poisson"), 5000, 50_000, "classes x columns"),
    ],
)
def test_limits_refuse_before_allocating(estimator, classes, width, message):
    X = np.broadcast_to(1.0, (classes, width))
    NaiveBayes().fit(*blobs())
    with allocating_under(30), pytest.raises(DataError, match=message):
        estimator.fit(X, np.arange(classes))


def test_covariances_of_a_very_wide_model_are_refused():
    model = NaiveBayes.from_params(means={0: np.zeros(20_000), 1: np.ones(20_000)}, sds=1)
    with allocating_under(30), pytest.raises(DataError, match="covariance entries"):
        _ = model.covariances_
