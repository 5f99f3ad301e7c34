"""`culmen demo`."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import chdir
from itertools import count
from pathlib import Path

import typer

from culmen.cli import console
from culmen.data import FOLDER
from culmen.errors import DataError

TABLE = "penguins_raw.csv"
COMMANDS = (
    f"fit {TABLE} --target Species --features 'Culmen*,Flipper*,Body*' -o species.json "
    "--report species.html",
    f"predict species.json {TABLE} --certainty 0.95 -o species.csv",
    "explain species.json flipper=193 'culmen length=48'",
)
_WRITTEN = (TABLE, "species.json", "species.html", "species.csv")


def run(folder: Path, command: Callable[[Sequence[str]], int]) -> None:
    if folder.exists() and not folder.is_dir():
        raise DataError(f"{folder} is a file. Name a folder for the demo.")
    # Even an earlier demo's files may have been changed since, so none is ever written over.
    places = (folder / f"run-{n}" if n > 1 else folder for n in count(1))
    folder = next(place for place in places if _is_free(place))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / TABLE).write_bytes((FOLDER / TABLE).read_bytes())
    console.show(f"$ cd {shlex.quote(str(folder))}")
    with chdir(folder):
        for line in COMMANDS:
            console.show(f"\n$ culmen {line}")
            if code := command(shlex.split(line)):
                raise typer.Exit(code)
    console.show(f"\nOpen {folder / 'species.html'} for the pictures and a calculator.")


def _is_free(folder: Path) -> bool:
    return not any(path.exists() or path.is_symlink() for path in map(folder.joinpath, _WRITTEN))
