"""Numbers and lists as the page says them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from culmen.report.page import mark
from culmen.text.document import Mark, Styled
from culmen.text.words import short_names

if TYPE_CHECKING:
    from culmen.study.result import Study


def marks(result: Study, short: bool = True) -> dict[Any, Mark]:
    """Each class as tables show it; long names by their first words, if those tell them apart."""
    labels = list(dict.fromkeys([*result.fitted.classes, *result.classes]))
    names = short_names(labels) if short else {}
    return {label: mark(c, names.get(label, label)) for c, label in enumerate(labels)}


def parts(result: Study) -> dict[str, Study]:
    """Each group's evaluation under its short name, or the only one under no name."""
    short = short_names(list(result.parts))
    return {short[name]: part for name, part in result.parts.items()} or {"": result}


def more_groups(result: Study, most: int, rest: str) -> list[Styled]:
    """A line to follow what is shown of only the first groups."""
    count = len(result.parts)
    return [Styled(f"The first {most} of {count:,} groups. {rest}", "soft")] if count > most else []
