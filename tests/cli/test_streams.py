"""Large tables, clusters, and the ways in which a process ends."""

import gzip
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import culmen
from culmen.fitting import sample

CULMEN = [sys.executable, "-m", "culmen"]


def scores(cli, model):
    return cli(f"predict {model} penguins.csv").table.select("^p_.*$").to_numpy()


@pytest.mark.parametrize(
    "options",
    [
        "--target species --model quadratic",
        "--target sex --model linear --by species --weights year",
        "--target sex --model naive --by species --select 1 --features body_mass_g,island",
    ],
)
def test_a_streamed_fit_equals_the_fit_in_memory(cli, stream, monkeypatch, options):
    cli(f"fit penguins.csv {options} -o whole.json")
    expected = scores(cli, "whole.json")
    Path("parts").mkdir()
    birds = culmen.penguins()
    birds[:100].write_parquet("parts/1.parquet")
    Path("parts/2.csv.gz").write_bytes(gzip.compress(birds[100:].write_csv().encode()))
    stream()
    monkeypatch.setattr(sample, "ROWS", 200)
    out = " ".join(cli(f"fit parts {options} -o parts.json").out.split())
    assert "344 rows" in out and "from a sample of" in out
    np.testing.assert_allclose(scores(cli, "parts.json"), expected, atol=1e-8)


def test_streamed_output_equals_output_in_memory(cli, model, stream):
    expected = cli(f"predict {model} penguins.csv").out
    stream()
    assert cli(f"predict {model} penguins.csv").out == expected


@pytest.mark.parametrize(("cell", "cause"), [("18.3x", "not a number"), ("inf", "infinite")])
@pytest.mark.parametrize("large", [False, True])
def test_a_late_bad_cell_is_named_and_spares_the_old_output(cli, model, stream, cell, cause, large):
    text = Path("penguins.csv").read_text()
    Path("bad.csv").write_text(f"{text}\nGentoo,Biscoe,40,{cell},200,4000,male,2009\n")
    Path("old").write_text("old")
    if large:
        stream()
    for line in ["fit penguins.csv bad.csv --target sex --model naive", f"predict {model} bad.csv"]:
        err = cli(f"{line} -o old", 1).err
        assert "bad.csv, line 347, column 'bill_depth_mm'" in err and cause in err
    assert Path("old").read_text() == "old" and not list(Path().glob(".*"))


def test_on_a_cluster(cli, model, stream):
    distributed = pytest.importorskip("distributed")
    expected = cli(f"predict {model} penguins.csv").out
    line = "fit penguins.csv --target sex --model linear --json"
    accuracy = json.loads(cli(f"{line} -o here.json").out)["accuracy"]
    stream()
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        option = f"--scheduler {cluster.scheduler_address}"
        assert cli(f"predict {model} penguins.csv {option}").out == expected
        assert json.loads(cli(f"{line} {option} -o there.json").out)["accuracy"] == accuracy
    np.testing.assert_allclose(scores(cli, "there.json"), scores(cli, "here.json"), atol=1e-10)


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "culmen", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.split("|")[-1].strip() for line in lines}


def test_commands_import_little(model):
    assert not imported("--help") & {"numpy", "polars", "numba", "rich"}
    heavy = {"sklearn", "pandas", "matplotlib", "scipy.stats", "rich", "dask"}
    found = imported("predict", model, "penguins.csv")
    assert "polars" in found and not found & heavy


def test_a_closed_pipe_ends_quietly(model):
    pl.concat([culmen.penguins()] * 20).write_csv("many.csv")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*CULMEN, "predict", model, "many.csv"], **pipes) as process:
        assert process.stdout.readline().startswith(b"species,")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="Needs a device that is always full.")
@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
def test_a_full_disk(cli, model, ending):
    Path(f"full.{ending}").symlink_to("/dev/full")
    assert "No space left" in cli(f"predict {model} penguins.csv -o full.{ending}", 1).err


def test_an_interrupt_spares_the_old_output(cli, model, stream, monkeypatch):
    from culmen.files import writers

    real = writers.csv_blocks

    def interrupted(*arguments):
        yield next(real(*arguments))
        signal.raise_signal(signal.SIGINT)
        yield b""

    stream()
    monkeypatch.setattr(writers, "csv_blocks", interrupted)
    Path("old.csv").write_text("old")
    assert cli(f"predict {model} penguins.csv -o old.csv", 130).err == "Interrupted.\n"
    assert Path("old.csv").read_text() == "old" and not list(Path().glob(".*"))
