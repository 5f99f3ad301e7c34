"""Tables out, a chunk at a time: CSV, Parquet and xlsx."""

import errno
import gzip
import io
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from culmen.atomic import replacing
from culmen.errors import DataError
from culmen.files.notation import Notation

SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 1_048_576, 16_384, 32_767

_FORMULA = r"^\s*[-=+@]"
_HARMLESS = r"^\s*[-+]*[\d.,\s]*([eE][-+]?\d+)?\s*%?$"
_SHEET_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.([0-9]+))?")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Refuse, before any work, outputs that cannot be written or would destroy something."""
    taken, named = list(inputs), set()
    for path in filter(None, outputs):
        if path.is_dir():
            raise DataError(f"{path} is a folder. Name a file to write.")
        if not path.parent.is_dir():
            raise DataError(f"There is no folder {path.parent} to write {path.name} in.")
        if path.is_file() and any(other.exists() and path.samefile(other) for other in taken):
            raise DataError(f"{path} is an input, and would be lost. Choose another name.")
        if path.resolve() in named:
            raise DataError(f"{path} is named for two outputs. Choose another name for one.")
        named.add(path.resolve())


def refuse_table_names(outputs: Iterable[Path | None]) -> None:
    """For outputs that are no tables: such a name is a slip, and may well be someone's data."""
    for path in filter(None, outputs):
        if path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".pq"):
            raise DataError(
                f"{path} is named like a table, and only predict writes tables. End a model's name "
                "with .json, a report's with .html, and an export's with .txt or .sql."
            )


def _inert(text: pl.Series) -> pl.Series:
    """With an apostrophe before whatever a spreadsheet would run as a formula."""
    rows = text.str.contains(_FORMULA).arg_true()
    rows = rows.filter(~text.gather(rows).str.contains(_HARMLESS)) if len(rows) else rows
    return text.clone().scatter(rows, "'" + text.gather(rows)) if len(rows) else text


def _is_simple(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Time)


def _as_text(column: pl.Series) -> pl.Series:
    return column if column.dtype == pl.String else Notation(missing=()).text(column)


def csv_blocks(
    frames: Iterable[pl.DataFrame], numbers: Collection[str] = (), separator: str = ","
) -> Iterator[bytes]:
    """CSV text. The columns in `numbers` are known to hold nothing that could be a formula."""
    for index, frame in enumerate(frames):
        out = io.BytesIO()
        if not index:
            names = _inert(pl.Series(frame.columns)).to_frame().transpose()
            names.write_csv(out, include_header=False, separator=separator)
        columns = [
            column if _is_simple(column) or column.name in numbers else _inert(_as_text(column))
            for column in frame
        ]
        pl.DataFrame(columns).write_csv(out, include_header=False, separator=separator)
        yield out.getvalue()


def write(frames: Iterable[pl.DataFrame], path: Path, numbers: Collection[str] = ()) -> None:
    """Write one frame or more as one table, in the format that the path's ending names."""
    endings = [ending.lower() for ending in path.suffixes[-2:]] or [""]
    if endings[-1] in (".xls", ".ods", ".xlsm", ".json", ".html", ".feather", ".zip"):
        raise DataError(f"{path}: tables are written as .csv, .tsv, .csv.gz, .parquet or .xlsx.")
    with replacing(path) as draft:
        if endings[-1] == ".xlsx":
            _write_workbook(iter(frames), draft)
        elif endings[-1] in (".parquet", ".pq"):
            _write_parquet(iter(frames), draft)
        else:
            with draft.open("wb") as file:
                packed = endings[-1] == ".gz"
                with gzip.GzipFile("", "wb", 3, file) if packed else nullcontext(file) as out:
                    for data in csv_blocks(frames, numbers, "\t" if ".tsv" in endings else ","):
                        out.write(data)


def _write_parquet(frames: Iterator[pl.DataFrame], path: Path) -> None:
    """Polars cannot append to a Parquet file, so chunks wait on disk and are joined at the end."""
    beside = path.parent if path.is_file() else None
    with tempfile.TemporaryDirectory(prefix=".culmen", dir=beside) as folder:
        parts = []
        try:
            for index, frame in enumerate(frames):
                part = Path(folder, f"{index}.parquet")
                frame.write_parquet(part, compression="lz4", statistics=False)
                parts.append(pl.scan_parquet(part, glob=False, hive_partitioning=False))
            with path.open("wb") as file:
                pl.concat(parts, how="vertical_relaxed", parallel=False).sink_parquet(file)
        except pl.exceptions.PolarsError as error:
            code = int(found[1]) if (found := re.search(r"os error (\d+)", str(error))) else 0
            raise OSError(code or errno.EIO, os.strerror(code) if code else str(error)) from None


def _write_workbook(frames: Iterator[pl.DataFrame], path: Path) -> None:
    import xlsxwriter
    from xlsxwriter.exceptions import FileCreateError

    # A workbook that fails on disk is left open, and fails again when Python collects it.
    first, packed = next(frames), io.BytesIO()
    with tempfile.TemporaryDirectory(prefix="culmen") as folder:
        settings = {"constant_memory": True, "tmpdir": folder, "nan_inf_to_errors": True}
        book = xlsxwriter.Workbook(packed, settings | {"use_zip64": True})
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        decimals = [None, *(book.add_format({"num_format": "0." + "0" * n}) for n in range(1, 16))]
        sheet.freeze_panes(1, 0)
        try:
            for j, name in enumerate(first.columns):
                sheet.set_column(j, j, min(max(len(name) + 2, 11), 40))
                sheet.write_string(0, j, name, bold)
            done = 1
            for frame in chain([first], frames):
                if done + frame.height > SHEET_ROWS or frame.width > SHEET_COLUMNS:
                    raise DataError(
                        f"A sheet holds at most {SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns. "
                        "Write .csv or .parquet."
                    )
                columns = [c if c.dtype.is_float() else _as_text(c) for c in frame]
                for i, row in enumerate(pl.DataFrame(columns).iter_rows(), done):
                    _write_row(sheet, i, row, decimals)
                done += frame.height
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            sheet.row_data_fh.close()
    path.write_bytes(packed.getbuffer())


def _write_row(sheet: Any, i: int, row: tuple[Any, ...], decimals: list[Any]) -> None:
    for j, cell in enumerate(row):
        if isinstance(cell, float) and cell == cell:
            sheet.write_number(i, j, cell)
        elif not isinstance(cell, str):
            continue
        elif len(cell) <= 15 and (number := _SHEET_NUMBER.fullmatch(cell)):
            sheet.write_number(i, j, float(cell), decimals[len(number[1] or "")])
        elif len(cell) > CELL_CHARACTERS:
            raise DataError(f"Row {i:,} has a cell too long for a sheet. Write .csv or .parquet.")
        elif cell.startswith("<r>") and cell.endswith("</r>"):
            # XlsxWriter would copy such text into the file as its own markup.
            sheet.write_rich_string(i, j, cell[:1], cell[1:2], cell[2:])
        else:
            sheet.write_string(i, j, cell)
