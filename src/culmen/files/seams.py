"""Where one table is pasted under another, with its header."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from culmen.errors import DataError
from culmen.files.chunk import Chunk
from culmen.files.header import Heading

_AROUND = ' \t\r\u00a0\ufeff"'
"""Files that were joined end to end bring their byte order marks, which also hide a quote."""


def repeated_headings(chunk: Chunk, heading: Heading, filled: np.ndarray) -> np.ndarray:
    """Which rows are the file's column names, titles or units again."""
    frame, again = chunk.frame, np.zeros(chunk.frame.height, bool)
    if not heading.names:
        return again
    # A later sheet may name a column that the first leaves bare.
    words = [name for name in heading.names if name]
    seams = _rows(frame, [words if name else None for name in heading.names])
    if len(seams):
        again[_rows(frame, [[name] if name else None for name in heading.names])] = True
    if len(moved := seams[~again[seams]]):
        raise DataError(
            f"{chunk.places.of(moved[0])}: the column names come again, in another order. Put the "
            "columns in one order, or give each table as a file of its own."
        )
    # A block may end between the rows of a heading, so each is looked for by itself.
    for line in heading.others:
        cells = [*line, *[""] * (frame.width - len(line))]
        again[_rows(frame, [[cell] for cell in cells])] = True
    for seam in seams.tolist() if heading.titles else ():
        for row in _filled_above(filled, seam, heading.titles):
            # Another sheet's title has other words, but it too leaves most of its row empty.
            used = sum(bool(str(cell).strip()) for cell in frame.row(row) if cell is not None)
            if not again[row] and (used > 1 or frame.width < 3):
                break
            again[row] = True
    return np.asarray(again & filled)


def _filled_above(filled: np.ndarray, row: int, most: int) -> list[int]:
    found: list[int] = []
    while (row := row - 1) >= 0 and len(found) < most:
        if filled[row]:
            found.append(row)
    return found


def _rows(frame: pl.DataFrame, allowed: Sequence[Sequence[str] | None]) -> np.ndarray:
    """The rows in which each cell is one of its column's texts; `None` allows anything."""
    tests = [
        (column, texts) for column, texts in zip(frame, allowed, strict=False) if texts is not None
    ]
    # A column that was parsed as numbers held no word, which spares most blocks the search.
    if any(column.dtype != pl.String and any(texts) for column, texts in tests):
        return np.empty(0, np.int64)
    rows = np.arange(frame.height)
    for column, texts in sorted(tests, key=lambda test: not any(test[1])):
        if not len(rows):
            break
        cells = (
            (column if len(rows) == len(column) else column.gather(rows))
            .cast(pl.String)
            .fill_null("")
        )
        bare = cells.str.strip_chars(_AROUND).str.to_lowercase()
        rows = rows[bare.is_in([text.strip(_AROUND).lower() for text in texts]).to_numpy()]
    return rows
