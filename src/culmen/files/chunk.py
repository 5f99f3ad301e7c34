"""Rows read from a file, and where in it they stood."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from culmen.errors import CellError, DataError
from culmen.files.notation import Notation


class Options(NamedTuple):
    """What the user said about how to read."""

    sheet: str | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    """The mark itself."""

    @staticmethod
    def of(
        sheet: str | None, encoding: str | None, missing: Iterable[str], decimal: str | None
    ) -> Options:
        """From the words that users give, where `decimal` is "point" or "comma"."""
        mark = {"point": ".", "comma": ","}.get(decimal or "")
        return Options(sheet, encoding, tuple(missing), mark)


class Places(NamedTuple):
    """The line of each row of one file."""

    lines: np.ndarray
    file: str
    """As a message begins: "birds.csv, line" or "birds.xlsx, row"."""

    def of(self, row: int) -> str:
        return f"{self.file} {self.lines[row]}"

    @contextmanager
    def naming(self) -> Iterator[None]:
        """Restate an error about a row as one about a file and line."""
        try:
            yield
        except CellError as error:
            place = self.of(error.row)
            raise DataError(f"{place}, column {error.column!r}: {error.problem}") from None


class Chunk(NamedTuple):
    """Some rows. Cells are text as it was typed, unless the file or the parser gave them a type."""

    frame: pl.DataFrame
    places: Places
    notation: Notation
    notes: list[str]

    def numbers(self, name: str, remedy: str = "") -> pl.Series:
        """A column as numbers with null for gaps, or an error that names the first bad cell."""
        with self.places.naming():
            return self.notation.numbers(self.frame[name], self.notes, remedy)

    def text(self, name: str) -> pl.Series:
        """A column as trimmed text with null for gaps."""
        return self.notation.text(self.frame[name])


class Piece(Protocol):
    """Part of a file, not yet parsed. It can be pickled, and parsed on any thread."""

    @property
    def size(self) -> int:
        """About how many bytes its rows take as text."""

    def parse(self, numbers: Collection[str] = ()) -> Chunk:
        """Its rows. Columns in `numbers` may come back parsed, and gaps anywhere as null."""


class OpenFile(Protocol):
    """One opened file."""

    names: tuple[str, ...]
    notes: list[str]
    repeats: dict[str, tuple[str, ...]]
    """For a name that the header repeats, the names of those columns."""
    row_labels: frozenset[str]
    """The columns that the file calls its index."""

    def pieces(self, size: int) -> Iterator[tuple[Piece, float]]:
        """At least one piece, each with the share of the file that has been read by its end."""


class _Held(NamedTuple):
    chunk: Chunk

    @property
    def size(self) -> int:
        return 8 * self.chunk.frame.height * self.chunk.frame.width

    def parse(self, numbers: Collection[str] = ()) -> Chunk:
        return self.chunk


def held_pieces(whole: Chunk, size: int) -> Iterator[tuple[Piece, float]]:
    """`OpenFile.pieces` for a table that is in memory already."""
    frame, places = whole.frame, whole.places
    step = max(size // (8 * frame.width), 1)
    for start in range(0, max(frame.height, 1), step):
        part = places._replace(lines=places.lines[start : start + step])
        chunk = whole._replace(frame=frame.slice(start, step), places=part)
        yield _Held(chunk), min(1.0, (start + step) / max(frame.height, 1))


def blank_rows(frame: pl.DataFrame) -> np.ndarray:
    """Which rows hold nothing but spaces."""
    blank = np.ones(frame.height, bool)
    for column in sorted(frame, key=lambda column: column.dtype == pl.String):
        if not blank.any():
            break
        if column.dtype == pl.String:
            rows = np.flatnonzero(blank)
            blank[rows] = (column.gather(rows).str.strip_chars().fill_null("") == "").to_numpy()
        else:
            blank &= column.is_null().to_numpy()
    return blank


class Origins:
    """Each row's file and line as one number, which batches carry."""

    _FILE_STEP = 1 << 40

    def __init__(self) -> None:
        self._files: dict[str, int] = {}

    def of(self, chunk: Chunk) -> np.ndarray:
        file = self._files.setdefault(chunk.places.file, len(self._files))
        return chunk.places.lines.astype(np.int64) + file * self._FILE_STEP

    @contextmanager
    def naming(self) -> Iterator[None]:
        """Restate a bad cell's origin as its file and line."""
        try:
            yield
        except CellError as error:
            file, line = divmod(error.row, self._FILE_STEP)
            place = f"{list(self._files)[file]} {line}, column {error.column!r}"
            raise DataError(f"{place}: {error.problem}") from None

    def locate(self, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The line of each origin, and its file if there are several."""
        which, lines = np.divmod(origins, self._FILE_STEP)
        names = np.array([place.rpartition(",")[0] for place in self._files], object)
        return lines, names[which] if len(names) > 1 else None
