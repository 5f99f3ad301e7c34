"""One sheet of an xlsx workbook."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from culmen import limits
from culmen.errors import DataError, listing
from culmen.tables.files.chunk import Chunk, Options, Piece, Places
from culmen.tables.files.footer import data_rows
from culmen.tables.files.header import HEAD_ROWS, Header, find_header
from culmen.tables.files.notation import FAILED, Notation
from culmen.tables.schema import find

_REMEDY = "Save the table as CSV."
_ERROR = b' t="e"'


class _Rows(NamedTuple):
    """A piece that is in memory already."""

    chunk: Chunk

    @property
    def size(self) -> int:
        return 8 * self.chunk.frame.height * self.chunk.frame.width

    def parse(self, numbers: Collection[str] = ()) -> Chunk:
        return self.chunk


class Workbook:
    """The sheet that was asked for, or the only one that fits."""

    def __init__(self, path: Path, name: str, options: Options, wanted: Sequence[str]) -> None:
        import fastexcel

        try:
            failing = _inspect(path, name)
            book = fastexcel.read_excel(_errors_as_text(path) if failing else path.read_bytes())
            titles = book.sheet_names
            if options.sheet is not None:
                numbered = options.sheet not in titles and options.sheet.isdecimal()
                at = int(options.sheet) - 1 if numbered else -1
                titles = [
                    titles[at if 0 <= at < len(titles) else find(options.sheet, titles, "sheet")]
                ]
            title, rows, header = _choose(book, titles, name, wanted)
            cells = _cells(book, title)
        except DataError:
            raise
        except Exception as error:  # zipfile alone has eight ways to say that a file is damaged.
            reason = str(error).partition("\n")[0]
            raise DataError(f"{name} is damaged, or is not an xlsx workbook: {reason}") from None
        self.names = header.names(name)
        self.notes = [f"{name}: {note}." for note in header.notes]
        if len(titles) > 1:
            self.notes.append(f"{name}: reading the sheet {title!r}.")
        frame = _without_spare_formulas(cells[header.body :]) if failing else cells[header.body :]
        frame.columns = list(self.names)
        places = Places(np.arange(frame.height) + header.body + 1, f"{name}, row")
        columns = header.columns(rows, self.names)
        notation = Notation.of(columns, ",", options.missing, options.decimal)
        self.chunk = data_rows(Chunk(frame, places, notation, []), True)

    def pieces(self, size: int) -> Iterator[tuple[Piece, float]]:
        frame, places = self.chunk.frame, self.chunk.places
        step = max(size // (8 * frame.width), 1)
        for start in range(0, max(frame.height, 1), step):
            own = places._replace(lines=places.lines[start : start + step])
            chunk = self.chunk._replace(frame=frame.slice(start, step), places=own)
            yield _Rows(chunk), min(1.0, (start + step) / max(frame.height, 1))


def _inspect(path: Path, name: str) -> bool:
    """Refuse a workbook that is too large, and tell whether any formula in it failed.

    A sheet is loaded as a full rectangle, so one far cell can ask for any amount of memory.
    """
    failing = False
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        unpacked = sum(member.file_size for member in members)
        limits.require(unpacked, limits.WORKBOOK_BYTES, f"bytes in {name} unpacked", _REMEDY)
        for member in members:
            letters, rows, tail = {b"A"}, 0, b""
            with archive.open(member) as file:
                while member.filename.endswith(".xml") and (data := file.read(1 << 22)):
                    # Cells that only carry a style close at once, and are not loaded.
                    found = re.findall(rb'c r="([A-Z]+)(\d{1,9})"[^>/]{0,200}>', tail + data)
                    failing = failing or _ERROR in tail + data
                    letters.update(column for column, _ in found)
                    rows, tail = max([rows, *(int(row) for _, row in found)]), data[-256:]
            last = max(letters, key=lambda column: (len(column), column))[:8]
            width = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(last)))
            limits.require(rows * width, limits.SHEET_CELLS, f"cells in a sheet of {name}", _REMEDY)
    return failing


def _errors_as_text(path: Path) -> bytes:
    """The workbook with #DIV/0! and the like marked as text, since fastexcel makes them blanks."""
    packed = io.BytesIO()
    with (
        zipfile.ZipFile(path) as old,
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        for name in old.namelist():
            with old.open(name) as source, new.open(name, "w") as copy:
                rest = b""
                while data := source.read(1 << 22):
                    data = rest + data
                    # The last tag may be cut short, so it waits for the next block.
                    cut = data.rfind(b"<", -1024)
                    data, rest = (data, b"") if cut < 0 else (data[:cut], data[cut:])
                    copy.write(re.sub(rb"(<(?:\w+:)?c\b[^<>]*?)" + _ERROR, rb'\1 t="str"', data))
                copy.write(rest)
    return packed.getvalue()


def _without_spare_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """People fill a formula down past their last record, where it fails for want of input."""
    records = np.zeros(frame.height, bool)
    for column in frame:
        records |= ~column.is_in(["", "#N/A", *FAILED]).fill_null(True).to_numpy()
    return frame.head(int(np.flatnonzero(records).max(initial=-1)) + 1)


def _load(book: Any, title: str, kind: str, rows: int | None = None) -> pl.DataFrame:
    sheet = book.load_sheet(title, header_row=None, skip_rows=0, n_rows=rows, dtypes=kind)
    return pl.DataFrame(sheet.to_polars() if sheet.width else None)


def _choose(
    book: Any, titles: Sequence[str], name: str, wanted: Sequence[str]
) -> tuple[str, list[list[str]], Header]:
    found = []
    for title in titles:
        head = _load(book, title, "string", HEAD_ROWS).rows()
        rows = [[(cell or "").strip() for cell in row] for row in head]
        if header := find_header(rows, wanted):
            found.append((title, rows, header))
    if not found:
        raise DataError(f"{name} is empty: it holds no table.")

    def merit(header: Header) -> tuple[int, bool]:
        return header.hits, sum(map(bool, header.cells)) > 1

    best = max(merit(header) for _, _, header in found)
    fitting = [sheet for sheet in found if merit(sheet[2]) == best]
    if len(fitting) > 1:
        shown = listing([title for title, _, _ in fitting])
        raise DataError(f"{name} has several sheets that fit: {shown}. Choose one with --sheet.")
    return fitting[0]


def _cells(book: Any, title: str) -> pl.DataFrame:
    """Every cell as text. fastexcel's own text rounds numbers, so those are written afresh."""
    columns = []
    for text, exact in zip(_load(book, title, "string"), _load(book, title, "float"), strict=True):
        rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
        # Fifteen digits are what a spreadsheet shows; the rest is noise from its arithmetic.
        shown = exact.round_sig_figs(15).cast(pl.String).str.strip_suffix(".0")
        text = shown.zip_with(rounded, text) if rounded.any() else text
        columns.append(text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}"))
    return pl.DataFrame(columns)
