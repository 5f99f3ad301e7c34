"""A forked child answers or raises, whatever its parent was doing."""

import multiprocessing
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from importlib import import_module

import numba
import numpy as np
import polars as pl
import pytest
from numba.core.compiler_lock import global_compiler_lock

import culmen
from culmen import DataError, forks
from culmen.kernels import threads
from culmen.model.model import Model

pytestmark = [
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]


def forked(work):
    """What `work` returns in a child, or its `DataError` as text."""
    context = multiprocessing.get_context("fork")
    near, far = context.Pipe()

    def answer():
        try:
            far.send(work())
        except DataError as error:
            far.send(str(error))

    child = context.Process(target=answer)
    child.start()
    far.close()
    try:
        assert near.poll(60), "The child hangs."
        return near.recv()
    finally:
        child.kill()
        child.join()


@contextmanager
def beside(work, begun):
    thread = threading.Thread(target=work)
    thread.start()
    begun.wait()
    try:
        yield
    finally:
        thread.join()


@pytest.fixture
def sheet(tmp_path):
    lines = [f"{'ab'[i % 2]},{i % 7 + 9 * (i % 2)},{i % 5 / 2},{'xyz'[i % 3]}" for i in range(90)]
    (tmp_path / "it.csv").write_text("\n".join(["kind,wing,bill,site", *lines]))
    return tmp_path / "it.csv"


def test_polars_is_refused_after_read(sheet, monkeypatch, quiet):
    monkeypatch.setattr(forks, "QUERY_PATIENCE", 0.1)
    table, model = culmen.read(sheet), culmen.LinearDiscriminant()
    lazy, arrow = table.lazy(), table.to_arrow()
    frame, labels = table.to_pandas(), table["kind"].cast(pl.Categorical)
    model.fit(table, "kind")
    for work in (
        lambda: culmen.read(sheet),
        lambda: model.fit(table, "kind"),
        lambda: model.fit(lazy, "kind"),
        lambda: model.predict(table),
        lambda: model.predict(lazy),
        lambda: model.predict(arrow),
        lambda: model.decide(table),
        lambda: model.fit(frame[["wing"]], labels),
        lambda: culmen.evaluate(model, frame, "kind").to_dict(),
        culmen.penguins,
    ):
        assert 'get_context("spawn")' in forked(work)


@pytest.mark.parametrize("columns", [["wing", "bill"], ["wing", "site"]])
def test_other_tables_are_answered_after_read(sheet, columns):
    table = culmen.read(sheet)
    X, y = table.select(columns), table["kind"]

    def calls(given):
        return list(culmen.LinearDiscriminant().fit(given, y).decide(given)["likeliest"])

    for given in (X.to_pandas(), X.to_dicts(), X.to_dict(as_series=False)):
        assert calls(given) == forked(lambda given=given: calls(given)) == y.to_list()


@pytest.mark.skipif(sys.platform != "linux", reason="threads cannot be listed")
def test_polars_that_was_only_imported_still_works(sheet):
    script = (
        "import os, sys, signal, culmen; read = culmen.read\n"
        "if os.fork(): sys.exit(os.wait()[1] != 0)\n"
        "signal.alarm(60); print(read(sys.argv[1]).height)"
    )
    done = subprocess.run([sys.executable, "-c", script, sheet], capture_output=True, check=True)
    assert done.stdout.split() == [b"90"]


def fit_and_compile():
    X, y = np.arange(8.0)[:, None], np.arange(8) // 4
    with threads.serial_blas():
        calls = culmen.NaiveBayes().fit(X, y).predict(X).tolist()
    return calls, numba.njit(lambda x: x + 1)(1)


LOCKS = [global_compiler_lock, threads._BLAS_LOCK, getattr(Model.log_priors, "lock", None)]


@pytest.mark.parametrize(
    "lock", [own for own in LOCKS if own], ids=lambda lock: type(lock).__name__
)
def test_a_thread_holds_a_lock(lock):
    expected, begun = fit_and_compile(), threading.Event()

    def hold():
        with lock:
            begun.set()
            time.sleep(0.3)

    with beside(hold, begun):
        assert forked(fit_and_compile) == expected
    assert fit_and_compile() == expected


@pytest.mark.parametrize("patience", [0.0, 60.0])
def test_a_thread_is_importing(tmp_path, monkeypatch, patience):
    name, begun = f"slow_{patience:.0f}", threading.Event()
    (tmp_path / f"{name}.py").write_text("import time\ntime.begun.set()\ntime.sleep(0.3)\nX = 7\n")
    monkeypatch.setattr(time, "begun", begun, raising=False)
    monkeypatch.setattr(forks, "IMPORT_PATIENCE", patience)
    monkeypatch.syspath_prepend(tmp_path)
    with beside(lambda: import_module(name), begun):
        assert forked(lambda: import_module(name).X) == 7
