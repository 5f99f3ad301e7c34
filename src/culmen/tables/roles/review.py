"""The role of every column of a table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from culmen.errors import listing
from culmen.tables.roles import dates, identifiers, names
from culmen.tables.roles.copies import exact_copies
from culmen.tables.roles.formulas import computed_from_class, sibling_indicators
from culmen.tables.roles.gap_codes import gap_code
from culmen.tables.roles.subjects import Nesting, nesting
from culmen.tables.roles.survey import Column, Survey, runs
from culmen.tables.schema import fold

Role: TypeAlias = Literal[
    "measurement",
    "category",
    "identifier",
    "date",
    "free text",
    "subject",
    "batch",
    "computed from the class",
    "the target by another name",
]
FEATURES: tuple[Role, ...] = ("measurement", "category")


@dataclass
class Review:
    roles: dict[str, Role]
    subjects: str | None = None
    """The column whose values say which rows must be held out together."""
    inputs: dict[str, list[str]] = field(default_factory=dict)
    """What each computed column was computed from."""
    gap_codes: dict[str, float] = field(default_factory=dict)
    separators: list[str] = field(default_factory=list)
    """Measurements that sort every row into its class on their own."""

    @property
    def set_aside(self) -> dict[str, Role]:
        return {name: role for name, role in self.roles.items() if role not in FEATURES}

    def measurements(self, survey: Survey) -> list[Column]:
        return [column for column in survey.columns if self.roles[column.name] == "measurement"]

    @property
    def held_out_together(self) -> str:
        return f"{self.subjects!r} repeats, so rows that share one are held out together."

    def notes(self, used: Sequence[str], offered: Sequence[str]) -> list[str]:
        """What the user should know, given the columns on offer and those that the model got."""
        notes = [
            f"{name!r} is an exact formula of {listing(inputs)} within each class, and another "
            "formula in each: it was computed from the answer."
            for name, inputs in self.inputs.items()
            if name in offered
        ]
        aside = self.set_aside
        if kept := [f"{name!r} ({aside[name]})" for name in used if name in aside]:
            notes.append(
                f"Used as you asked, though new rows may not bear out the accuracy: "
                f"{', '.join(kept[:6])}."
            )
        if separators := [name for name in self.separators if name in used]:
            notes.append(
                f"It tells the classes apart on its own, with no error: {listing(separators)}. If "
                "the classes were defined by it, it is a leak of the answer: leave it out."
            )
        return notes


def role_of_text(column: Column) -> Role:
    """What a column of text is, as far as it shows that by itself."""
    if dates.is_written_date(column):
        return "date"
    if identifiers.is_free_text(column):
        return "free text"
    return "identifier" if identifiers.names_rows(column) else "category"


def role_alone(column: Column, survey: Survey) -> Role:
    """What a column is, before asking whether it ties rows together or follows from others."""
    if len(column.cells) == 0:
        return "category" if column.is_text else "measurement"
    if column.is_text:
        return role_of_text(column)
    if column.is_whole and dates.is_numbered_date(column, survey):
        return "date"
    if identifiers.numbers_rows(column, survey):
        return "identifier"
    return "category" if column.is_whole and names.hints_at_category(column) else "measurement"


# The rules compare, so a number too large to square only fails to set a column aside.
@np.errstate(all="ignore")
def review(survey: Survey) -> Review:
    """Judge each column by its values, its neighbours and the classes."""
    found = Review({column.name: role_alone(column, survey) for column in survey.columns})
    if survey.classes > 1:
        for column in survey.columns:
            if found.roles[column.name] in FEATURES and _renames(column, survey):
                found.roles[column.name] = "the target by another name"
        found.roles |= dict.fromkeys(sibling_indicators(survey), "the target by another name")
        found.inputs = computed_from_class(Survey(found.measurements(survey), survey.target))
        found.roles |= dict.fromkeys(found.inputs, "computed from the class")
        distinct = _without_copies(survey, found)
        _find_subjects(distinct, found)
        if distinct is not survey and found.subjects is None:
            labels = [
                column for column in survey.columns if found.roles[column.name] == "identifier"
            ]
            _find_subjects(Survey(labels, survey.target), found)
    for column in found.measurements(survey):
        if (code := gap_code(column, survey)) is not None:
            found.gap_codes[column.name] = code
        if _separates(column, survey):
            found.separators.append(column.name)
    return found


def _renames(whole: Column, survey: Survey) -> bool:
    """Whether a column pairs off with the classes, and its name or its values show why.

    One that merely separates the classes may be a real finding, so it stays.
    """
    if len(whole.distinct) > 2 * survey.classes:
        return False
    column, codes = survey.labelled(whole)
    target, levels = survey.target, whole.levels
    keys = np.unique(column.ranks * survey.classes + codes)
    values = column.distinct[keys // survey.classes].tolist()
    owns = [f"{value:.15g}" if levels is None else levels[int(value)] for value in values]
    labels = [(target.levels or ())[int(c)] for c in target.distinct[keys % survey.classes]]
    pairs = {(fold(text), fold(label)) for text, label in zip(owns, labels, strict=True)}
    if not 1 < len(pairs) == len({text for text, _ in pairs}) == len({label for _, label in pairs}):
        return False
    short, long = sorted([fold(target.name), fold(column.name)], key=len)
    named_alike = len(short) > 2 and short in long
    return named_alike or all(
        text == label or (not text.isdigit() and (text in label or label in text))
        for text, label in pairs
    )


def _without_copies(survey: Survey, found: Review) -> Survey:
    """One of each set of copied rows. In copies, every column's values repeat within a class."""
    features = [column for column in survey.columns if found.roles[column.name] in FEATURES]
    count = len(survey.codes)
    if not features or any(len(column.distinct) > 0.99 * count for column in features[:8]):
        return survey
    cells = np.column_stack([column.values for column in features])
    numeric = [j for j, column in enumerate(features) if not column.is_text]
    units = exact_copies(cells, survey.codes, (survey.codes >= 0) * 1.0, numeric)
    if units is None:
        return survey
    survey = survey.take(np.sort(np.unique(units, return_index=True)[1]))
    for column in survey.columns:
        if found.roles[column.name] in FEATURES:
            found.roles[column.name] = role_alone(column, survey)
    return survey


def _find_subjects(survey: Survey, found: Review) -> None:
    """Take the finest subjects, then judge the other nested columns on one row of each.

    An age that merely repeats with its subject comes back as a measurement that way, and a pen
    of several animals comes out as the subject in their place.
    """

    def kind_of(column: Column) -> Nesting | None:
        # The catch of one day stands together in any field sheet, and is no subject for that.
        return nesting(column, survey, found.roles[column.name] != "date")

    candidates = [column for column in survey.columns if column.name not in found.inputs]
    while nested := {column: kind for column in candidates if (kind := kind_of(column))}:
        units = [column for column, kind in nested.items() if kind != "batch"]
        best = max(units, key=lambda column: _merit(column, nested[column]), default=None)
        for column, kind in nested.items():
            settled = best is None or column is best
            if settled and kind != "trait" and found.roles[column.name] in FEATURES:
                found.roles[column.name] = kind
        if best is None:
            return
        found.subjects = best.name
        # A row with no value is a subject of its own.
        firsts = np.flatnonzero(best.present)[np.unique(best.cells, return_index=True)[1]]
        survey = survey.take(np.union1d(firsts, np.flatnonzero(~best.present)))
        rest = {column.name for column in nested if column is not best}
        candidates = [column for column in survey.columns if column.name in rest]
        for column in candidates:
            if found.roles[column.name] in FEATURES:
                found.roles[column.name] = role_alone(column, survey)


def _merit(column: Column, kind: Nesting) -> tuple[bool, int, bool, int]:
    """Which of several columns best names the subjects."""
    coverage = round(10 * len(column.cells) / len(column.values))
    labels = column.is_text or bool(np.mean(np.diff(column.distinct) == 1) > 0.5)
    return (
        kind == "subject",
        coverage,
        labels or names.hints_at_identifier(column),
        len(column.distinct),
    )


def _separates(whole: Column, survey: Survey) -> bool:
    """Whether the classes' ranges do not even touch."""
    column, codes = survey.labelled(whole)
    if len(codes) < max(20, 0.8 * len(survey.target.cells)) or survey.classes < 2:
        return False
    if codes[column.cells.argmin()] == codes[column.cells.argmax()]:
        return False
    if len(column.distinct) <= survey.classes:
        return False  # The fit itself names a column that is constant within each class.
    order = np.argsort(column.cells)
    ordered, changes = column.cells[order], np.flatnonzero(np.diff(codes[order]))
    return runs(codes[order]) == survey.classes and bool((np.diff(ordered)[changes] > 0).all())
