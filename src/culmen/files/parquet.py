"""Parquet files, read a slice at a time."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from culmen import limits
from culmen.errors import DataError
from culmen.files.chunk import Chunk, Options, Piece, Places
from culmen.files.notation import Notation
from culmen.tables.arrow import index_columns


@contextmanager
def _scan(path: Path, name: str) -> Iterator[pl.LazyFrame]:
    try:
        yield pl.scan_parquet(path, glob=False, hive_partitioning=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise DataError(f"{name} cannot be read as Parquet: {reason}") from None


class _Slice(NamedTuple):
    path: Path
    file: str
    start: int
    rows: int
    size: int
    notation: Notation

    def parse(self, numbers: Collection[str] = ()) -> Chunk:
        with _scan(self.path, self.file) as table:
            frame = table.slice(self.start, self.rows).collect()
        places = Places(np.arange(frame.height) + self.start + 1, f"{self.file}, row")
        return Chunk(frame, places, self.notation, [])


class ParquetFile:
    """Columns keep the types that the file gives them."""

    def __init__(self, path: Path, name: str, options: Options, wanted: Sequence[str]) -> None:
        self.path, self.name = path.resolve(), name
        with _scan(self.path, name) as table:
            self.names = tuple(table.collect_schema().names())
            self.count: int = table.select(pl.len()).collect().item()
            with self.path.open("rb") as file:
                index = index_columns(pl.read_parquet_metadata(file).get("pandas"))
        self.row_labels = index.intersection(self.names)
        self.repeats: dict[str, tuple[str, ...]] = {}
        if not self.names:
            raise DataError(f"{name} is empty: it holds no table.")
        limits.require(len(self.names), limits.FILE_COLUMNS, f"columns in {name}", "Transpose it?")
        self.notes: list[str] = []
        columns = dict.fromkeys(self.names, ())
        self.notation = Notation.of(columns, ",", options.missing, options.decimal)

    def pieces(self, size: int) -> Iterator[tuple[Piece, float]]:
        row_bytes = 8 * len(self.names)
        step = max(size // row_bytes, 1)
        for start in range(0, max(self.count, 1), step):
            rows = min(step, self.count - start)
            piece = _Slice(self.path, self.name, start, rows, rows * row_bytes, self.notation)
            yield piece, (start + rows) / max(self.count, 1)
