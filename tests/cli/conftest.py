import io
import shlex
import shutil
from typing import NamedTuple

import polars as pl
import pytest

from culmen.cli import run
from culmen.data import FOLDER
from culmen.files import source


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def table(self):
        return pl.read_csv(io.StringIO(self.out), null_values="NA")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command line in this process, in a folder that holds the penguins."""
    monkeypatch.chdir(tmp_path)
    for name in ("penguins.csv", "penguins_raw.csv"):
        shutil.copy(FOLDER / name, name)

    def command(line, code=0):
        done = Done(run(shlex.split(line)), *capsys.readouterr())
        assert done.code == code, done.err
        return done

    return command


@pytest.fixture
def model(cli):
    """A quadratic model of the species, from the four measurements."""
    cli("fit penguins.csv --target species --features '*_mm,*_g' --model quadratic -o m.json")
    return "m.json"


@pytest.fixture
def stream(monkeypatch):
    """From now on every table counts as large, and comes in many blocks."""

    def start():
        monkeypatch.setattr(source, "BLOCK_BYTES", 2000)
        monkeypatch.setattr(source, "SMALL_BYTES", 0)

    return start
