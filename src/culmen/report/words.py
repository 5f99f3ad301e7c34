"""Numbers and lists as the page says them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from culmen.report.page import mark
from culmen.text.document import Mark
from culmen.text.words import short_names

if TYPE_CHECKING:
    from culmen.study.result import Study


def marks(result: Study, short: bool = True) -> dict[Any, Mark]:
    """Each class as tables show it; long names by their first words, if those tell them apart."""
    labels = list(dict.fromkeys([*result.fitted.classes, *result.classes]))
    names = short_names(labels) if short else {}
    return {label: mark(c, names.get(label, label)) for c, label in enumerate(labels)}


def spoken(column: str | None, name: str) -> str:
    """A class or a group in a sentence, where a bare code such as 2 would be a riddle."""
    return f"{column} {name}" if column and (len(name) < 3 or name.isdigit()) else name


def parts(result: Study) -> dict[str, Study]:
    """Each group's evaluation under its short name, or the only one under no name."""
    short = short_names(list(result.parts))
    return {short[name]: part for name, part in result.parts.items()} or {"": result}
