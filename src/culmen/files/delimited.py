"""CSV and other delimited text."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from culmen import limits
from culmen.errors import DataError
from culmen.files import records
from culmen.files.chunk import Chunk, Options, Piece, Places, blank_rows
from culmen.files.footer import data_rows
from culmen.files.header import HEAD_ROWS, Header, Heading, find_header
from culmen.files.notation import Notation

_SEPARATORS = ",;\t| "
_HEAD_BYTES = 1 << 17
_BLOCK_CELLS = 1 << 22
"""Short lines under a wide header are padded, so bytes alone do not bound a block's frame."""


class Block(NamedTuple):
    """Whole records of one file."""

    data: bytes
    line: int
    last: bool
    file: str
    names: tuple[str, ...]
    notation: Notation
    heading: Heading

    @property
    def size(self) -> int:
        return len(self.data)

    def parse(self, numbers: Collection[str] = ()) -> Chunk:
        plain = {name for name in numbers if self.notation.is_plain(name)}
        frame = None
        if plain:
            try:
                frame = self._frame(plain)
            except pl.exceptions.PolarsError:
                frame = None  # As text, the cell at fault can be read or named.
        # Only as text does a row of NA differ from an empty one.
        if frame is None or blank_rows(frame).any():
            frame = self._text()
        places = Places(self._lines(frame.height), f"{self.file}, line")
        chunk = data_rows(Chunk(frame, places, self.notation, []), self.heading, self.last)
        if chunk.frame.to_series(-1).has_nulls():
            short = places.lines[self._widths() < len(self.names)]
            if len(short) and np.isin(short, chunk.places.lines).any():
                chunk.notes.append(
                    f"{self.file}: some lines have fewer cells than there are columns; the last "
                    "cells count as empty."
                )
        return chunk

    def _frame(self, numbers: Collection[str] = (), cut: bool = False) -> pl.DataFrame:
        # Polars takes the width from the first line, and unpacks bytes that begin like an archive.
        lead = self.notation.separator.join("0" * len(self.names)).encode() + b"\n"
        return pl.read_csv(
            lead + self.data,
            has_header=False,
            schema={name: pl.Float64 if name in numbers else pl.String for name in self.names},
            separator=self.notation.separator,
            null_values=list(self.notation.gaps) if numbers and self.notation.gaps else None,
            truncate_ragged_lines=cut,
        ).slice(1)

    def _text(self) -> pl.DataFrame:
        try:
            return self._frame()
        except pl.exceptions.PolarsError:
            _decode(self.data, self.file, self.line)
        widths, texts = self._widths(), _split(self.data)
        for row in np.flatnonzero(widths > len(self.names)):
            if any(_cells(texts[row].decode(), self.notation.separator)[len(self.names) :]):
                raise DataError(
                    f"{self.file}, line {self._lines(len(widths))[row]}: there are {widths[row]} "
                    f"cells for {len(self.names)} columns. Name every column, and put quotes "
                    f"around text that holds {self.notation.separator!r}."
                )
        try:
            return self._frame(cut=True)
        except pl.exceptions.PolarsError as error:
            reason = str(error).splitlines()[0]
            raise DataError(f"{self.file} is malformed after line {self.line}: {reason}") from None

    def _lines(self, rows: int) -> np.ndarray:
        if b'"' not in self.data:
            return np.arange(self.line, self.line + rows)
        closing = records.outside_quotes(self.data, records.where(self.data, ord("\n")))
        return np.append(self.line, self.line + 1 + np.flatnonzero(closing))[:rows]

    def _widths(self) -> np.ndarray:
        """The number of cells in each record."""
        marks = records.where(self.data, ord(self.notation.separator))
        marks = marks[records.outside_quotes(self.data, marks)]
        return np.diff(np.searchsorted(marks, _ends(self.data)), prepend=0) + 1


def _ends(data: bytes) -> np.ndarray:
    ends = records.where(data, ord("\n"))
    return np.asarray(ends[records.outside_quotes(data, ends)])


def _split(data: bytes, most: int | None = None) -> list[bytes]:
    ends = _ends(data)[:most].tolist()
    return [data[start + 1 : end] for start, end in zip([-1, *ends], ends, strict=False)]


def _cells(record: str, separator: str) -> list[str]:
    """The trimmed cells of one well-quoted record."""
    if '"' not in record:
        return [cell.strip() for cell in record.split(separator)]
    mark = re.escape(separator)
    found = re.findall(rf'(?:"((?:[^"]++|"")*+)"\r?|([^{mark}]*+)){mark}', record + separator)
    return [(quoted.replace('""', '"') or bare).strip() for quoted, bare in found]


def _decode(data: bytes, file: str, line: int) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line += data.count(b"\n", 0, error.start)
        raise records.not_text(f"{file}, line {line}", None) from None


class _Reading(NamedTuple):
    """A file's first records under one separator."""

    separator: str
    texts: list[bytes]
    rows: list[list[str]]
    header: Header

    @property
    def merit(self) -> tuple[int, float, bool]:
        width = len(self.header.cells)
        body = [len(row) for row in self.rows[self.header.body :] if any(row)] or [width]
        regular = Counter(body)[width] / len(body) if width > 1 else 0.0
        if self.separator == " ":
            # Text holds spaces, so they separate only if nothing else does.
            return self.header.hits, 0.01 if regular == 1 else -1.0, False
        # Commas may also be decimal marks, so an equally regular rival is the separator.
        rival = width > 1 and self.separator != ","
        return self.header.hits, max(round(regular, 1), 0.02 * (width > 1)), rival


class DelimitedFile:
    """A text file whose separator, header and notation have been found."""

    def __init__(self, path: Path, name: str, options: Options, wanted: Sequence[str]) -> None:
        self.path, self.name, self.encoding = path, name, options.encoding
        head = self._head()
        told = re.match(rb'"?sep=([\t -!#-~])"?[,;\t]*\r?\n', head)
        head = b"\n" + head[told.end() :] if told else head
        readings: list[_Reading] = []
        for separator in told[1].decode() if told else _SEPARATORS:
            settled = separator == " " and any(reading.merit[1] == 1 for reading in readings)
            if told or separator == "," or (separator.encode() in head and not settled):
                texts = _split(records.well_quoted(head, separator), HEAD_ROWS)
                rows = [_cells(text.decode(), separator) for text in texts]
                if header := find_header(rows, wanted):
                    readings.append(_Reading(separator, texts, rows, header))
        if not readings:
            cause = "a quote opens and never closes" if b'"' in head else "it holds no table"
            raise DataError(f"{name} is empty: {cause}.")
        separator, texts, rows, header = max(readings, key=lambda reading: reading.merit)
        self.names, self.repeats = header.names(name)
        self.heading, self.row_labels = header.heading, header.row_labels
        self.notes = [f"{name}: {note}." for note in header.notes]
        self.skip = sum(text.count(b"\n") + 1 for text in texts[: header.body])
        columns = header.columns(rows, self.names)
        self.notation = Notation.of(columns, separator, options.missing, options.decimal)

    def _head(self) -> bytes:
        """The first lines: enough to tell a header from data, however wide the table."""
        with records.open_text(self.path, self.name, self.encoding) as reader:
            data = b""
            while more := reader.read(max(_HEAD_BYTES, len(data))):
                data = records.unify_line_ends(data + more)
                if len(data) > limits.LINE_BYTES or (
                    len(data) >= _HEAD_BYTES and data.count(b"\n") > 12
                ):
                    break
        data = data[: data.rfind(b"\n") + 1] if more else data + b"\n"
        if not data:
            raise records.long_line(f"{self.name}, line 1")
        first = data[: data.find(b"\n")]
        if first.count(b"\0") > len(first) / 4:
            raise records.not_text(self.name, self.encoding)
        for separator in b",;\t":
            cells = first.count(separator)
            limits.require(cells, limits.FILE_COLUMNS, f"columns in {self.name}", "Transpose it?")
        return _decode(data, self.name, 1).removeprefix("\ufeff").encode()

    def pieces(self, size: int) -> Iterator[tuple[Piece, float]]:
        most, separator = max(_BLOCK_CELLS // len(self.names), 1), self.notation.separator
        with records.open_text(self.path, self.name, self.encoding) as reader:
            for data, lines, last in records.blocks(reader, self.name, separator, self.skip, size):
                if len(lines) * len(self.names) > max(_BLOCK_CELLS, 50 * len(data)):
                    raise DataError(
                        f"{self.name}: from line {lines.start}, most lines have far fewer cells "
                        f"than the {len(self.names):,} columns. Is this one table?"
                    )
                line, crowded = lines.start, len(lines) > most
                cuts = (_ends(data)[most - 1 : -1 : most] + 1).tolist() if crowded else []
                for start, stop in zip([0, *cuts], [*cuts, len(data)], strict=True):
                    some, final = data[start:stop], stop == len(data)
                    layout = self.name, self.names, self.notation, self.heading
                    yield Block(some, line, last and final, *layout), reader.share()
                    line += 0 if final else some.count(b"\n")
