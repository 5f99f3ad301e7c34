"""A cluster that cannot do the work gives a message. These run in this process, on loopback."""

import importlib
import threading

import pytest
from distributed import LocalCluster

import culmen
from culmen import DataError
from culmen.fitting import cluster as sending
from culmen.fitting.cluster import map_parts


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(sending, "_LOOK_EVERY", 0.05)
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster
        # Closing would otherwise call a lost scheduler for half a minute.
        cluster.scheduler_comm.timeout = 0.2


def after(event):
    """Parts, of which the second is read only once `event` has happened."""
    yield -1
    event()
    yield from (-2, -3)


def test_the_last_worker_is_lost(cluster, monkeypatch):
    def lose():
        monkeypatch.setattr(sending, "PATIENCE", 0.2)
        cluster.sync(cluster.workers[0].close)

    with pytest.raises(DataError, match="lost all of its workers"):
        list(map_parts(abs, after(lose), cluster.scheduler_address))


def test_a_worker_that_comes_in_time_takes_over(cluster):
    def replace():
        cluster.sync(cluster.workers[0].close)
        threading.Timer(0.3, cluster.scale, [2]).start()

    assert list(map_parts(abs, after(replace), cluster.scheduler_address)) == [1, 2, 3]


def test_the_scheduler_is_lost(cluster, monkeypatch):
    monkeypatch.setattr(sending, "PATIENCE", 2.0)
    parts = after(lambda: cluster.sync(cluster.scheduler.close))
    with pytest.raises(DataError, match="The Dask cluster"):
        list(map_parts(abs, parts, cluster.scheduler_address))


@pytest.mark.parametrize(("who", "spared"), [("worker at tcp.*", 0), ("scheduler", 1)])
def test_culmen_is_missing(cluster, monkeypatch, who, spared):
    asked, real = [], importlib.import_module

    def import_module(name, *rest):
        # The worker is asked first.
        if name == "culmen":
            asked.append(name)
            if len(asked) == spared + 1:
                raise ModuleNotFoundError("No module named 'culmen'")
        return real(name, *rest)

    monkeypatch.setattr("importlib.import_module", import_module)
    with pytest.raises(DataError, match=f"The Dask {who} does not have culmen. Install"):
        list(map_parts(abs, [1], cluster.scheduler_address))


def test_another_version(cluster, monkeypatch):
    monkeypatch.setattr(culmen, "__version__", "0.0.1")
    with pytest.raises(DataError, match=r"has culmen 0\.0\.1\. Install"):
        list(map_parts(abs, [1], cluster.scheduler_address))


def test_a_worker_lacks_a_library(cluster):
    with pytest.raises(DataError, match="No module named 'absent_library'"):
        list(map_parts(__import__, ["absent_library"], cluster.scheduler_address))
