"""SPSS and Stata files, whose columns declare their gaps and give labels to their values."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from culmen import limits
from culmen.errors import DataError, listing
from culmen.files.chunk import Chunk, Options, Piece, Places, held_pieces
from culmen.files.notation import Notation
from culmen.tables.cells import level_text

_EXACT = 2**53
"""Past this, a float is whole only for lack of digits."""


class _LabelledFile:
    """A file that is read whole. A declared gap is null, and a code becomes its label."""

    program: str
    function: str
    """The one in pyreadstat that reads it."""

    def __init__(self, path: Path, name: str, options: Options, wanted: Sequence[str]) -> None:
        _, about = self._read(path, name, options, metadataonly=True)
        limits.require(
            about.number_columns, limits.FILE_COLUMNS, f"columns in {name}", "Drop some."
        )
        cells = about.number_columns * (about.number_rows or 0)
        limits.require(cells, limits.SHEET_CELLS, f"cells in {name}", "Save the table as CSV.")
        frame, about = self._read(path, name, options)
        if not frame.width:
            raise DataError(f"{name} is empty: it holds no table.")
        self.names = tuple(frame.columns)
        self.notes: list[str] = []
        self.repeats: dict[str, tuple[str, ...]] = {}
        self.row_labels: frozenset[str] = frozenset()
        columns = []
        for column in frame:
            column = _as_shown(column, about.readstat_variable_types[column.name])
            if labels := about.variable_value_labels.get(column.name):
                column = self._labelled(column, labels)
            columns.append(column)
        places = Places(np.arange(frame.height) + 1, f"{name}, row")
        notation = Notation.of(dict.fromkeys(self.names, ()), ",", options.missing, options.decimal)
        self.chunk = Chunk(pl.DataFrame(columns), places, notation, [])

    def _read(self, path: Path, name: str, options: Options, **settings: bool) -> tuple[Any, Any]:
        import pyreadstat

        read = getattr(pyreadstat, self.function)
        try:
            frame, about = read(path, output_format="polars", encoding=options.encoding, **settings)
        except Exception as error:  # Its own two errors, and any from decoding text or dates.
            reason = str(error).partition("\n")[0].rstrip(".")
            raise DataError(
                f"{name} cannot be read as a file of {self.program}: {reason}. If its text is at "
                "fault, give --encoding; or save the table as CSV."
            ) from None
        return frame, about

    def _labelled(self, column: pl.Series, labels: Mapping[Any, str]) -> pl.Series:
        """The labels in place of the codes, unless only the odd value of a measurement has one."""
        # Stata also labels its gaps, .a to .z.
        coded = {k: v for k, v in labels.items() if isinstance(k, str) != column.dtype.is_numeric()}
        values = column.drop_nulls().unique().to_list()
        if not (met := [value for value in values if value in coded]):
            return column
        if column.dtype == pl.String or 2 * len(coded) > len({*values, *coded}):
            texts = [coded.get(value) or level_text(value) for value in values]
            return column.replace_strict(values, texts, default=None, return_dtype=pl.String)
        shown = listing([f"{level_text(value)} = {coded[value]}" for value in sorted(met)], 4)
        self.notes.append(
            f"Column {column.name!r} is read as numbers, since few of them have labels ({shown})."
        )
        return column

    def pieces(self, size: int) -> Iterator[tuple[Piece, float]]:
        return held_pieces(self.chunk, size)


class SpssFile(_LabelledFile):
    program, function = "SPSS", "read_sav"


class StataFile(_LabelledFile):
    program, function = "Stata", "read_dta"


def _as_shown(column: pl.Series, stored: str) -> pl.Series:
    """Numbers as they were typed: 12 and 39.1, which come as 12.0 and 39.099998."""
    if column.dtype == pl.Null:
        return column.cast(pl.String if stored == "string" else pl.Float64)
    if not column.dtype.is_float():
        return column
    column = column.fill_nan(None)
    if ((column == column.floor()) & (column.abs() < _EXACT)).all():
        return column.cast(pl.Int64)
    return column.cast(pl.Float32).cast(pl.String).cast(pl.Float64) if stored == "float" else column
