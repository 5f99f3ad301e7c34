"""Numbers and lists as the page says them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from culmen.report.page import Mark
from culmen.study.text import number, short_names

if TYPE_CHECKING:
    from culmen.study.result import Evaluation


def chance(probability: float | None) -> str:
    """A probability, which is never quite 1."""
    sure = probability is not None and probability >= 0.9995
    return ">0.999" if sure else number(probability, ".3f")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def series(items: Sequence[Any], most: int = 12) -> str:
    """`a, b and c`."""
    shown = [str(item) for item in items[:most]]
    shown += [f"{len(items) - most:,} more"] * (len(items) > most)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def marks(result: Evaluation, short: bool = True) -> dict[Any, Mark]:
    """Each class as tables show it; long names by their first words, if those tell them apart."""
    labels = list(dict.fromkeys([*result.fitted.classes, *result.classes]))
    names = short_names(labels) if short else {}
    return {label: Mark.of(c, names.get(label, label)) for c, label in enumerate(labels)}


def spoken(column: str | None, name: str) -> str:
    """A class or a group in a sentence, where a bare code such as 2 would be a riddle."""
    return f"{column} {name}" if column and (len(name) < 3 or name.isdigit()) else name


def parts(result: Evaluation) -> dict[str, Evaluation]:
    """Each group's evaluation under its short name, or the only one under no name."""
    short = short_names(list(result.parts))
    return {short[name]: part for name, part in result.parts.items()} or {"": result}
