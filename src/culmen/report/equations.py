"""A linear model's field equation, for each group."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from culmen.errors import DataError
from culmen.export.equation import Equation, equation
from culmen.report.page import MOST_GROUPS, SURE, Part
from culmen.text.document import Heading, Styled, Table
from culmen.text.words import spoken

if TYPE_CHECKING:
    from culmen.study.result import Study

_REST = "--figures, or figures() in Python, writes"
_LONGEST = 2_000
"""Cells of the tables that the page takes for one equation."""


def each(result: Study) -> Iterator[tuple[str | None, Equation | str, str]]:
    """Each group, its equation or the reason for none, and a remark to go before it."""
    if result.fitted.recipe.kind != "linear":
        return
    for group, model in result.fitted.members.items():
        try:
            yield group, equation(model, SURE), ""
        except DataError:
            try:
                remark = (
                    f"This rule rests on too few rows, or erred too often, to call any row with "
                    f"{SURE:.0%} certainty. It only names the likelier class."
                )
                yield group, equation(model, 0.0), remark
            except DataError as error:
                yield group, str(error), ""


def equations(result: Study) -> list[Part]:
    found: list[Part] = []
    for group, rule, remark in islice(each(result), MOST_GROUPS):
        found += [] if group is None else [Heading(spoken(result.by, group))]
        if isinstance(rule, str):
            found.append(rule)
            continue
        blocks = [block for section in rule.sections() for block in section]
        tables = (block for block in blocks if isinstance(block, Table))
        if sum(len(table.rows) * len(table.head) for table in tables) > _LONGEST:
            blocks = [
                *filter(None, [rule.caution]),
                f"It is too long for this page. {_REST} it out.",
            ]
        found += [Styled(remark, "caution"), *blocks] if remark else blocks
    if found and (count := len(result.fitted.members)) > MOST_GROUPS:
        found.append(
            Styled(f"The first {MOST_GROUPS} of {count:,} groups. {_REST} them all.", "soft")
        )
    return found
