"""`culmen.read`: the command line's reader, for Python."""

import os
from collections.abc import Sequence
from typing import TypeAlias

import polars as pl

from culmen.errors import DataError, listing, warn
from culmen.files.chunk import Chunk, Options
from culmen.files.features import pick, survey
from culmen.files.header import ROW_NAMES
from culmen.files.kinds import profile
from culmen.files.source import Files
from culmen.files.spelling import Spelling

File: TypeAlias = str | os.PathLike[str]


def read(
    path: File | Sequence[File],
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    missing: str | Sequence[str | float] = (),
    decimal: str | None = None,
    categorical: str | Sequence[str] = (),
) -> pl.DataFrame:
    """Read delimited text, Excel, Parquet, SPSS or Stata, from a file, several or a folder.

    Columns of numbers become numbers, and the rest stay text. `missing` adds to the usual ways of
    writing a gap; `decimal` is "point" or "comma", for a file that leaves it in doubt; columns in
    `categorical` stay text whatever they hold. Each keyword is also an option of the command line.
    An index that pandas stored is left out, unless `categorical` names it.
    """
    if decimal not in (None, "point", "comma"):
        raise DataError(f"decimal must be 'point' or 'comma', not {decimal!r}.")
    gaps = (missing,) if isinstance(missing, str | int | float) else missing
    options = Options.of(None if sheet is None else str(sheet), encoding, map(str, gaps), decimal)
    with Files([path] if isinstance(path, str | os.PathLike) else list(path), options) as source:
        asked = pick([categorical] if isinstance(categorical, str) else categorical, source.names)
        asked = source.with_repeats(asked)
        index = source.row_labels.difference([ROW_NAMES, *asked])
        names = [name for name in source.names if name not in index]
        chunks = list(source.chunks())
        columns = [_column(source, chunks, name, name in asked) for name in names]
    if index:
        shown = listing(sorted(index))
        source.note([f"pandas' index is left out: {shown}. To keep it, name it in categorical."])
    if columns and columns[0].name == ROW_NAMES and columns[0].dtype.is_integer():
        del columns[0]
    source.note(note for chunk in chunks for note in chunk.notes)
    for note in source.notes:
        warn(note)
    return pl.DataFrame(columns)


def _column(source: Files, chunks: list[Chunk], name: str, as_text: bool) -> pl.Series:
    types = {chunk.frame[name].dtype for chunk in chunks}
    if len(types) == 1 and pl.String not in types and not as_text:
        column = pl.concat([chunk.frame[name] for chunk in chunks])
        if not (source.options.missing and column.dtype.is_numeric()):
            return column
    cells = survey(chunks, name)
    looks = profile(cells)
    if looks.numeric and not as_text:
        remedy = ", or --categorical if the column holds categories"
        values = pl.concat([chunk.numbers(name, remedy) for chunk in chunks]).fill_nan(None)
        whole = values.count() and ((values == values.floor()) & (values.abs() < 2**53)).all()
        return values.cast(pl.Int64) if whole else values
    cells = cells.cast(pl.String)
    if looks.kind != "category" or cells.n_unique() > 1000:
        return cells
    spelling = Spelling(cells, ())
    column = spelling.apply(cells).cast(pl.String)
    source.note(filter(None, ["" if as_text else looks.note, *spelling.notes()]))
    return column
