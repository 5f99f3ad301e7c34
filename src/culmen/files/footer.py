"""The rows of a chunk that are no records: empty ones, headers again, summaries and notes."""

import re
from itertools import pairwise

import numpy as np
import polars as pl

from culmen.errors import listing
from culmen.files.chunk import Chunk, blank_rows
from culmen.files.header import Heading
from culmen.files.notation import is_word
from culmen.files.seams import repeated_headings

_LONGEST = 30
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum) ?:?")
_MEAN = re.compile(r"(?i)(mean|average|avg|median)( \(?\w+\)?)? ?:?")
_BESIDE = re.compile(
    r"(?i)(n|count|min(imum)?|max(imum)?|range|var(iance)?|cv|s\.?[de]\.?m?|std|"
    r"(st|std|standard)\.? ?(dev(iation)?|err(or)?)\.?)( \(?\w+\)?)? ?[.:]?"
)
"""These are names and codes too, so they count only beside a total or a mean."""
_NOTE = re.compile(r"(?i)(notes?|sources?|key|legend) ?:|[*\u2020]")
_PROSE = re.compile(r"[^\W\d]{2}\W+[^\W\d]{2}.*\s|\s.*[^\W\d]{2}\W+[^\W\d]{2}")


def data_rows(chunk: Chunk, heading: Heading, last: bool) -> Chunk:
    """Without empty rows, repeats of the heading, nor what closes a table above one or a file."""
    frame, keep = chunk.frame, ~blank_rows(chunk.frame)
    seams = np.flatnonzero(repeated_headings(chunk, heading, keep)).tolist()
    if seams:
        keep[seams] = False
        file = chunk.places.file.rpartition(",")[0]
        chunk.notes.append(f"{file}: rows that repeat the header are left out.")
    for start, stop in pairwise([0, *seams, frame.height] if last else [0, *seams]):
        if footer := _footer(frame[start:stop], keep[start:stop]):
            keep[[start + row for row in footer]] = False
            labels = listing([label[:24] for label in footer.values()], 4)
            chunk.notes.append(
                f"{chunk.places.of(start + min(footer))}: totals, summaries or notes under the "
                f"table are left out ({labels})."
            )
    if keep.all():
        return chunk
    places = chunk.places._replace(lines=chunk.places.lines[keep])
    return chunk._replace(frame=frame.filter(keep), places=places)


def _footer(frame: pl.DataFrame, filled: np.ndarray) -> dict[int, str]:
    """The closing rows that are no records, each with its label. In doubt, a row is a record."""
    found: list[tuple[int, int, str]] = []
    for row in np.flatnonzero(filled)[::-1][:_LONGEST].tolist():
        if (label := _label(frame, row)) is None:
            break
        found.insert(0, (row, *label))
    for start, (row, column, text) in enumerate(found):
        rest = [later for _, _, later in found[start:]]
        apart = row > 0 and not filled[row - 1]
        above = frame.head(row).filter(filled[:row])
        if (above.to_series(column).str.strip_chars() == text).any():
            continue
        if _is_summary(text):
            sure = any(_TOTAL.fullmatch(later) or _MEAN.fullmatch(later) for later in rest)
            total = column == 0 and _TOTAL.fullmatch(text)
            begins = sure and bool(total or apart or _stands_out(above, frame.row(row), column))
        else:
            begins = apart or bool(_NOTE.match(text))
        if begins:
            return {at: later for at, _, later in found[start:]}
    return {}


def _is_summary(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in (_TOTAL, _MEAN, _BESIDE))


def _label(frame: pl.DataFrame, row: int) -> tuple[int, str] | None:
    """The column and text of the cell that makes a row look like a summary or a note."""
    cells = [(j, str(cell).strip()) for j, cell in enumerate(frame.row(row)) if cell is not None]
    cells = [(j, text) for j, text in cells if text]
    column, text = cells[0] if cells else (0, "")
    if frame.dtypes[column] != pl.String:
        return None
    if _is_summary(text):
        # One more word may name a class, as in "Mean, F".
        plain = _TOTAL.fullmatch(text) or sum(is_word(cell) for _, cell in cells[1:]) < 2
        return (column, text) if plain else None
    alone = len(cells) == 1 and frame.width > 2
    return (column, text) if alone and (_NOTE.match(text) or _PROSE.search(text[:200])) else None


def _stands_out(above: pl.DataFrame, cells: tuple[object, ...], column: int) -> bool:
    """Whether a label is no mere category: it stands among identifiers, or its row lacks them."""
    if above.height < 5:
        return False
    lacking = (heading for heading, cell in zip(above, cells, strict=True) if cell is None)
    return above.to_series(column).n_unique() > max(4, above.height / 3) or any(
        column.dtype == pl.String and not column.has_nulls() and is_word(column[-1])
        for column in lacking
    )
