"""`culmen explain`."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl
from typer import BadParameter

from culmen.cli import arguments, console
from culmen.errors import CellError, DataError
from culmen.files.notation import MISSING, Notation
from culmen.model import file
from culmen.tables.schema import find


def run(path: Path, measurements: Sequence[str], priors: str | None, as_json: bool) -> None:
    if odd := [text for text in measurements if "=" not in text]:
        raise BadParameter(f"{odd[0]!r} is not NAME=VALUE, such as flipper=193.")
    model = file.load(path)
    if priors is not None:
        model = model.with_priors(arguments.priors(priors, model.classes))
    names = model.columns
    row: dict[str, str | float | None] = {}
    for text in measurements:
        whole = max((name for name in names if text.startswith(f"{name}=")), key=len, default="")
        key, value = (whole, text[len(whole) + 1 :]) if whole else text.split("=", 1)
        name = names[find(key, names, "measurement", prefix=True)]
        if name in row:
            raise DataError(f"{name!r} is given twice.")
        if value.strip() in MISSING or name not in model.schema.names:
            row[name] = None
        else:
            row[name] = _number(name, value) if model.schema.is_number(name) else value.strip()
    try:
        found = model.explain(row)
    except CellError as error:
        raise DataError(f"{error.column!r}: {error.problem}") from None
    if as_json:
        console.show_json(found.to_dict())
    else:
        console.present(found)


def _number(name: str, text: str) -> float | None:
    # Here 1.234 is a decimal, while 1,234 could be either.
    notation = Notation(usual=None if "," in text else ".", separator=";")
    try:
        value: float | None = notation.numbers(pl.Series(name, [text]), [])[0]
    except CellError:
        raise DataError(f"{name!r} needs a plain number such as 1234.5, not {text!r}.") from None
    return value
