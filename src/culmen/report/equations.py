"""A linear model's field equation, for each group."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import TYPE_CHECKING

from culmen.errors import DataError
from culmen.export.equation import Equation, equation
from culmen.report.page import MOST_GROUPS, SURE, Part
from culmen.text.document import Block, Heading, Styled, Table
from culmen.text.words import number, spoken

if TYPE_CHECKING:
    from culmen.study.result import Study

_REST = "--figures, or figures() in Python, writes"
_LONGEST = 2_000
"""Cells of the tables that the page takes for one equation."""


def each(result: Study) -> Iterator[tuple[str | None, Equation | None, str]]:
    """Each group, its equation if it has one, and why that can make no calls, if it cannot."""
    if result.fitted.recipe.kind != "linear":
        return
    for group, model in result.fitted.members.items():
        rule, refusal = None, ""
        try:
            rule = equation(model, SURE)
        except DataError as error:
            refusal = str(error)
            with suppress(DataError):  # A paper still wants its coefficients.
                rule = equation(model, 0.0)
        yield group, rule, refusal


def _coefficients(rule: Equation) -> Table:
    rows = [
        [str(label), term, number(value), f"{number(low)} to {number(high)}"]
        for label, term, value, low, high in rule.rows()
    ]
    return Table.of(
        [f"Log odds against {rule.classes[0]}", "Term", "Adds", "95% interval"], rows, 2
    )


def equations(result: Study) -> list[Part]:
    found: list[Part] = []
    for group, rule, refusal in islice(each(result), MOST_GROUPS):
        found += [] if group is None else [Heading(spoken(result.by, group))]
        found += [Styled(refusal, "caution")] if refusal else []
        if rule is None:
            continue
        blocks: list[Block] = [_coefficients(rule)] if refusal else list(chain(*rule.sections()))
        tables = (block for block in blocks if isinstance(block, Table))
        if sum(len(table.rows) * len(table.head) for table in tables) > _LONGEST:
            blocks = [*filter(None, [rule.caution]), f"It is too long to show. {_REST} it out."]
        found += blocks
    if found and (count := len(result.fitted.members)) > MOST_GROUPS:
        found.append(
            Styled(f"The first {MOST_GROUPS} of {count:,} groups. {_REST} them all.", "soft")
        )
    return found
