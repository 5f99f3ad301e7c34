"""A real cluster of worker processes on loopback."""

import os
import socket
from functools import partial

import dask
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from large.support import Roles, fit_parts

import culmen
from culmen import DataError
from culmen.errors import CellError
from culmen.fitting import cluster as sending
from culmen.fitting.cluster import map_parts
from culmen.fitting.plan import learn
from culmen.model.recipe import make_recipe

pytestmark = pytest.mark.filterwarnings("ignore:Whether it is missing", "ignore:Being blank")

ROLES = Roles(["p", "q", "r", "s", "island"], "w")
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
LOOPBACK["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **LOOPBACK) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def address(client):
    return client.scheduler.address


@pytest.mark.parametrize("kind", ["naive", "linear", "quadratic"])
def test_sent_parts_give_the_in_memory_model(table, address, assert_same, sample_rows, kind):
    sample_rows(100)
    table, recipe = table.cast({"island": pl.Categorical}), make_recipe(kind)
    parts = list(table.iter_slices(70))
    found = fit_parts(parts, ROLES, recipe, scheduler=address)
    assert_same(found.model, learn(ROLES.batch(table), recipe))
    assert found.sample.origins.tolist() == fit_parts(parts, ROLES, recipe).sample.origins.tolist()


def test_em_passes_over_sent_parts(table, address, assert_same, no_room):
    recipe = make_recipe("linear")
    found = fit_parts([table[:500], table[500:]], ROLES, recipe, scheduler=address)
    assert_same(found.model, learn(ROLES.batch(table), recipe))


def test_auto_on_the_cluster_is_auto_here(table, address, assert_same, sample_rows):
    sample_rows(400)
    fit = partial(fit_parts, list(table.iter_slices(200)), ROLES, make_recipe("auto"))
    assert_same(fit(scheduler=address).model, fit().model)


@pytest.mark.parametrize("name", ["NaiveBayes", "LinearDiscriminant", "QuadraticDiscriminant"])
def test_a_frame_on_the_cluster(table, client, assert_same, name):
    make, data = getattr(culmen, name), dd.from_pandas(table.to_pandas(), npartitions=9)
    model = make().fit(data, "kind", "w")
    assert_same(model, make().fit(table, "kind", "w"))
    np.testing.assert_array_equal(model.predict_proba(data).compute(), model.predict_proba(table))
    assert model.decide(data).compute()["status"].tolist() == list(model.decide(table)["status"])


def test_a_bad_cell_comes_back_with_its_row(table, address):
    table = table.clone()
    table[801, "s"] = np.inf
    with pytest.raises(CellError, match="Row 801, column 's'"):
        fit_parts(table.iter_slices(100), ROLES, make_recipe("naive"), scheduler=address)
    with pytest.raises(CellError, match="Row 801, column 's'"):
        culmen.NaiveBayes().fit(dd.from_pandas(table.to_pandas(), npartitions=5), "kind")


def test_the_map_is_ordered_bounded_and_remote(address):
    taken = []
    items = (taken.append(i) or i for i in range(30))
    for i, (own, pid) in enumerate(map_parts(lambda item: (item, os.getpid()), items, address)):
        assert own == i
        assert pid != os.getpid()
        assert len(taken) <= i + 4
    assert i == 29


def test_a_scheduler_with_no_workers_or_none_at_all(monkeypatch):
    monkeypatch.setattr(sending, "PATIENCE", 1.0)
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster:
        address = cluster.scheduler_address
        with pytest.raises(DataError, match="no workers"):
            list(map_parts(abs, [1], address))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(DataError, match="No Dask scheduler answers"):
            list(map_parts(abs, [1], f"tcp://127.0.0.1:{deaf.getsockname()[1]}"))


@pytest.mark.parametrize("way", ["frame", "sent"])
def test_losing_a_worker_changes_nothing(table, client, address, assert_same, tmp_path, way):
    class Crash(WorkerPlugin):
        """The first worker to begin a fifth task dies, with its results and the tasks it holds."""

        begun = 0

        def setup(self, worker):
            # A survivor would otherwise call the dead worker for half a minute.
            dask.config.set({"distributed.comm.timeouts.connect": "2s"})

        def transition(self, key, start, finish, **details):
            self.begun += finish == "executing"
            if self.begun == 5 and not (tmp_path / "crashed").exists():
                (tmp_path / "crashed").touch()
                os._exit(1)

    client.wait_for_workers(2)
    before = set(client.nthreads())
    client.register_plugin(Crash(), name="crash")
    recipe = make_recipe("quadratic")
    if way == "frame":
        data = dd.from_pandas(table.to_pandas(), npartitions=20)
        model = culmen.QuadraticDiscriminant().fit(data, "kind", "w").model_
    else:
        fitted = fit_parts(table.iter_slices(45), ROLES, recipe, scheduler=address)
        model = fitted.model
        assert fitted.rows == table.height
    assert (tmp_path / "crashed").exists()
    assert before - set(client.nthreads())
    expected = learn(ROLES.batch(table), recipe)
    assert model.counts.tolist() == expected.counts.tolist()
    assert_same(model, expected)
