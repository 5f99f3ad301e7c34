"""One sheet of an Excel workbook."""

from __future__ import annotations

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from culmen import limits
from culmen.errors import DataError, listing
from culmen.files import markup
from culmen.files.chunk import Chunk, Options, Piece, Places, blank_rows, held_pieces
from culmen.files.footer import data_rows
from culmen.files.header import HEAD_ROWS, Header, find_header
from culmen.files.notation import FAILED, Notation
from culmen.tables.schema import find

_REMEDY = "Save the table as CSV."
_ERROR = b' t="e"'
_DAY_MS = 86_400_000
_NEAR_EPOCH = r"^(1899|190[0-4])-\d\d-\d\d \d\d:"
"""A time or a duration is stored as days, and fastexcel writes it as a date in about 1900."""


class Workbook:
    """The sheet that was asked for, or the only one that fits."""

    fault = "is damaged, or is not an xlsx workbook"

    def __init__(self, path: Path, name: str, options: Options, wanted: Sequence[str]) -> None:
        import fastexcel

        try:
            data, failing = self._contents(path, name)
            book = fastexcel.read_excel(data)
            titles = book.sheet_names
            if options.sheet is not None:
                numbered = options.sheet not in titles and options.sheet.isdecimal()
                at = int(options.sheet) - 1 if numbered else -1
                titles = [
                    titles[at if 0 <= at < len(titles) else find(options.sheet, titles, "sheet")]
                ]
            title, rows, header = _choose(book, titles, name, wanted)
            cells, left = _cells(book, title)
            merges, failures = self._markup(path, title)
            cells = _with_failures(cells, failures, left)
        except DataError:
            raise
        except Exception as error:  # zipfile alone has eight ways to say that a file is damaged.
            reason = str(error).partition("\n")[0]
            raise DataError(f"{name} {self.fault}: {reason}") from None
        self.names, self.repeats = header.names(name)
        self.row_labels = header.row_labels
        self.notes = [f"{name}: {note}." for note in header.notes]
        if len(titles) > 1:
            self.notes.append(f"{name}: reading the sheet {title!r}.")
        down = [merge for merge in merges if header.body <= merge.start < merge.stop - 1]
        frame = _merged_down(cells, down, left)[header.body :]
        frame = _without_spare_formulas(frame) if failing or failures else frame
        if down:
            self.notes.append(f"{name}: a cell that is merged down counts in each of its rows.")
        frame.columns = list(self.names)
        places = Places(np.arange(frame.height) + header.body + 1, f"{name}, row")
        columns = header.columns(rows, self.names)
        notation = Notation.of(columns, ",", options.missing, options.decimal)
        self.chunk = data_rows(Chunk(frame, places, notation, []), header.heading, True)

    def _contents(self, path: Path, name: str) -> tuple[bytes, bool]:
        """What fastexcel is to read, and whether failed formulas stand in it as text."""
        failing = _inspect(path, name)
        return _errors_as_text(path) if failing else path.read_bytes(), failing

    def _markup(self, path: Path, title: str) -> markup.Markup:
        return markup.of_xlsx(path, title)

    def pieces(self, size: int) -> Iterator[tuple[Piece, float]]:
        return held_pieces(self.chunk, size)


class OldWorkbook(Workbook):
    """An xls file. Its sheets end at 65,536 rows by 256 columns, which is within the limit."""

    fault = "is damaged, has a password, or is not a workbook. Save it as xlsx or CSV. The cause"

    def _contents(self, path: Path, name: str) -> tuple[bytes, bool]:
        limits.require(path.stat().st_size, limits.WORKBOOK_BYTES, f"bytes in {name}", _REMEDY)
        return path.read_bytes(), False

    def _markup(self, path: Path, title: str) -> markup.Markup:
        return markup.of_xls(path, title)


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
            letters, rows = {b"A"}, 0
            for data in markup.blocks(archive, member) if member.filename.endswith(".xml") else ():
                # Cells that only carry a style close at once, and are not loaded.
                found = re.findall(rb'c r="([A-Z]+)(\d{1,9})"[^>/]{0,200}>', data)
                failing = failing or _ERROR in data
                letters.update(column for column, _ in found)
                rows = max([rows, *(int(row) for _, row in found)])
            width = markup.column_number(max(letters, key=lambda column: (len(column), column))[:8])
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


def _with_failures(
    cells: pl.DataFrame, failures: dict[int, dict[int, str]], left: int
) -> pl.DataFrame:
    columns = cells.get_columns()
    for j, texts in failures.items():
        columns[j - left] = columns[j - left].scatter(list(texts), list(texts.values()))
    return pl.DataFrame(columns)


def _merged_down(cells: pl.DataFrame, merges: Sequence[markup.Merge], left: int) -> pl.DataFrame:
    """With a merged cell's text in each of its rows that holds anything else."""
    if not merges:
        return cells
    columns, blank = cells.get_columns(), blank_rows(cells)
    tops: dict[int, np.ndarray] = defaultdict(lambda: np.arange(cells.height))
    for column, start, stop in merges:
        if 0 <= column - left < cells.width:
            tops[column - left][start:stop] = start
    for j, rows in tops.items():
        merged = columns[j].gather(np.where(blank, np.arange(cells.height), rows))
        columns[j] = columns[j].fill_null(merged)
    return pl.DataFrame(columns)


def _sheet(book: Any, title: str, kind: str, rows: int | None = None) -> Any:
    return book.load_sheet(title, header_row=None, skip_rows=0, n_rows=rows, dtypes=kind)


def _load(book: Any, title: str, kind: str, rows: int | None = None) -> pl.DataFrame:
    sheet = _sheet(book, title, kind, rows)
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


def _cells(book: Any, title: str) -> tuple[pl.DataFrame, int]:
    """Every cell as text, and how many empty columns lie to their left.

    fastexcel's own text rounds numbers and gives times a date, so those are written afresh.
    """
    sheet = _sheet(book, title, "string")
    texts, left = sheet.to_polars(), sheet.selected_columns[0].absolute_index
    del sheet
    if timed := [text.name for text in texts if text.str.contains(_NEAR_EPOCH).any()]:
        spans = _load(book, title, "duration")
        texts = texts.with_columns(_with_times(texts[name], spans[name]) for name in timed)
    columns = []
    for text, exact in zip(texts, _load(book, title, "float"), strict=True):
        rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
        # Fifteen digits are what a spreadsheet shows; the rest is noise from its arithmetic.
        shown = exact.round_sig_figs(15).cast(pl.String).str.strip_suffix(".0")
        text = shown.zip_with(rounded, text) if rounded.any() else text
        columns.append(text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}"))
    return pl.DataFrame(columns), left


def _with_times(text: pl.Series, spans: pl.Series) -> pl.Series:
    """With 09:30 for a time of day and 26:05 for a duration, and any real dates left alone."""
    lengths = spans.dt.total_milliseconds()
    days = lengths.drop_nulls() / _DAY_MS
    # Only its format tells a long duration from a date in 1900, and fastexcel does not give it.
    # Dates are whole days, and seldom all in that January.
    durations = (days < 366).all() and ((days <= 31).all() or (days != days.floor()).any())
    rows = (lengths.is_not_null() if durations else lengths < _DAY_MS).arg_true()
    return text.scatter(rows, [_clock(length) for length in lengths.gather(rows)])


def _clock(milliseconds: int) -> str:
    minutes, rest = divmod(abs(milliseconds), 60_000)
    seconds = f":{rest / 1000:06.3f}".rstrip("0").rstrip(".") if rest else ""
    return f"{'-' * (milliseconds < 0)}{minutes // 60:02}:{minutes % 60:02}{seconds}"
