"""Single rows: those to check, and the calls for those with no label."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from culmen.families.registry import continuous_columns
from culmen.report import words
from culmen.report.page import SURE, Part, rest
from culmen.tables.batch import conformed
from culmen.tables.cells import is_gap
from culmen.tables.grouping import group_codes
from culmen.text.document import Heading, Mark, Styled, Table
from culmen.text.words import chance, counted, number, short_names

if TYPE_CHECKING:
    import polars as pl

    from culmen.study.result import Study

MOST_SUSPECTS = 25
MOST_MISTAKES = 10
MOST_CALLS = 200
_STATUSES = {
    "undecided": "undecided",
    "atypical": "none: atypical",
    "no_data": "none: no data",
    "no_model": "none: no model",
}


class Places:
    """The leading cells by which a reader finds a row in their own table."""

    def __init__(self, result: Study, identifiers: Mapping[str, Any]) -> None:
        self._result, self._identifiers = result, identifiers
        self._groups = short_names(list(result.parts))
        place = "Row (from 0)" if result.lines is None else "Line"
        self.head = [place, *identifiers, *filter(None, [result.by])]
        self.aligned = "r" + "l" * (len(self.head) - 1)

    def cells(self, row: int) -> list[str | Mark]:
        result, row = self._result, int(row)
        cells = [row if result.lines is None else result.lines[row]]
        cells += [column[row] for column in self._identifiers.values()]
        if result.by:
            codes, keys = group_codes(
                result.batch.values.slice(row, row + 1), result.batch.schema, result.by
            )
            group = keys[codes[0]] if codes[0] >= 0 else None
            cells.append(self._groups.get(group, group))
        return ["" if is_gap(cell) else str(cell) for cell in cells]


def to_check(result: Study, places: Places) -> list[Part]:
    return [*_suspects(result, places), *_mistakes(result, places)]


def _suspects(result: Study, places: Places) -> list[Part]:
    flagged, marks = result.flagged, words.marks(result)
    if not continuous_columns(result.batch.schema):
        return [("The test for rows that lie far out needs measurements, and there are none.")]
    if not flagged:
        return [("No row was flagged as lying too far from its own class.")]
    said = f"{counted(len(flagged), 'row')} {'lies' if len(flagged) == 1 else 'lie'} too far from "
    said += "the rest of the class to be chance, allowing for the number of rows tested. "
    said += "Nothing was removed: compare with the original records."
    rows = [
        [
            *places.cells(suspect.row),
            marks[suspect.label],
            suspect.column,
            number(suspect.value, ".6g"),
            number(suspect.expected, ".4g"),
            "" if suspect.fits is None else marks[suspect.fits],
        ]
        for _, suspect in flagged[:MOST_SUSPECTS]
    ]
    head = [*places.head, "Class", "Out of line", "Value", "Expected", "Would fit"]
    end = None if any(row[-1] for row in rows) else -1
    rows, aligned = [row[:end] for row in rows], places.aligned + "llrrl"
    return [said, Table(head[:end], aligned, rows, len(flagged), rest=rest("suspects"))]


def _mistakes(result: Study, places: Places) -> list[Part]:
    chances, codes, marks = result.probabilities, result.batch.codes, words.marks(result)
    likeliest, top = chances.argmax(axis=1), chances.max(axis=1)
    wrong = np.flatnonzero(result.scored & (likeliest != codes))
    if not len(wrong):
        return []
    rows = [
        [
            *places.cells(row),
            *(marks[result.classes[c]] for c in (codes[row], likeliest[row])),
            chance(top[row]),
        ]
        for row in wrong[np.argsort(-top[wrong], kind="stable")[:MOST_MISTAKES]]
    ]
    head = [*places.head, "Class", "Likeliest", "Probability"]
    table = Table(head, places.aligned + "llr", rows, len(wrong), rest=rest("held_out"))
    return [Heading("Held-out mistakes, the most confident first"), table]


def calls(result: Study, places: Places) -> list[Part]:
    batch, marks = result.batch, words.marks(result)
    unlabelled = np.flatnonzero(batch.codes < 0)
    if not len(unlabelled):
        return []
    shown, classes = unlabelled[:MOST_CALLS], result.fitted.classes
    found, rows = decisions(result, shown), []
    # With two classes one probability tells all, and names no class for a row that gets no call.
    column = f"p_{classes[1]}" if len(classes) == 2 else "probability"
    for row, call in zip(shown, found.to_dicts(), strict=True):
        status = call["status"]
        rows.append(
            [
                *places.cells(row),
                marks[call["decision"]] if status == "called" else _STATUSES[status],
                chance(call[column]) if status in ("called", "undecided") else "",
                number(call["typicality"], ".2g"),
            ]
        )
    odds = f"Probability of {marks[classes[1]].name}" if len(classes) == 2 else "Top probability"
    head = [*places.head, f"Call at {SURE:.0%}", odds, "Typicality"]
    lead = (
        f"{counted(len(unlabelled), 'row')} had no label. A row is called only where at least "
        f"{SURE:.0%} of such calls are right: {(found['status'] == 'called').sum()} of those "
        "shown. That allows for how few rows the model rests on, which the probability does not."
    )
    about = "Typicality is the chance that a true member of the likeliest class lies this far out."
    table = Table(head, places.aligned + "lrr", rows, len(unlabelled), rest=rest("calls"))
    return [lead, table, Styled(about, "soft")]


def decisions(result: Study, rows: np.ndarray) -> pl.DataFrame:
    values = conformed(result.batch.values.take(rows), result.batch.schema, result.fitted.schema)
    return result.fitted.decide(values, SURE, n_jobs=result.n_jobs)
