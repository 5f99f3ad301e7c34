"""Numbers and lists in words."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def short_names(labels: Sequence[Any]) -> dict[Any, str]:
    """Long names by their first words, where those tell them apart."""
    texts = [str(label) for label in labels]
    if max(map(len, texts), default=0) > 16:
        for count in (1, 2, 3):
            cut = [" ".join(text.split()[:count]) for text in texts]
            if len(set(cut)) == len(cut):
                return dict(zip(labels, cut, strict=True))
    return dict(zip(labels, texts, strict=True))


def number(value: float | None, form: str = ".4g") -> str:
    if value is None or value != value:
        return "-"
    return f"{value:.0f}" if form[-1] == "g" and 1000 <= abs(value) < 1e9 else format(value, form)


def percent(value: float | None) -> str:
    # Rounding must not turn a few mistakes into none.
    return ">99.9%" if value is not None and 0.9995 <= value < 1 - 1e-12 else number(value, ".1%")


def lead(share: float) -> str:
    """How often a group ranks first, rounded down so that it never seems to pass a mark."""
    return "-" if share != share else f"{math.floor(100 * share + 1e-9)}%"


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == round(value) else f"{value:.3g}"


def chance(probability: float | None) -> str:
    """A probability, which is never quite 1."""
    sure = probability is not None and probability >= 0.9995
    return ">0.999" if sure else number(probability, ".3f")


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}{'es' if noun.endswith('s') else 's'}"


def series(items: Sequence[Any], most: int = 12, show: Callable[[Any], str] = str) -> str:
    """`a, b and c`."""
    shown = [show(item) for item in items[:most]]
    if len(items) > most:
        shown.append(f"{len(items) - most:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def p_value(value: float | None, in_sentence: bool = False) -> str:
    if value is not None and value < 0.001:
        return "< 0.001" if in_sentence else "<0.001"
    return f"{'= ' if in_sentence else ''}{number(value, '.3f')}"


def spoken(column: str | None, name: str) -> str:
    """A class or a group in a sentence, where a bare code such as 2 would be a riddle."""
    return f"{column} {name}" if column and (len(name) < 3 or name.isdigit()) else name


def each_with_groups(by: str | None, texts: Mapping[str, str]) -> str:
    """What is said of each group: once if they all agree, and otherwise with their names."""
    groups: dict[str, list[str]] = {}
    for group, text in texts.items():
        groups.setdefault(text, []).append(group)
    if len(groups) == 1:
        return next(iter(groups))
    return "; and ".join(f"{text} for {by} {series(names, 6)}" for text, names in groups.items())


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]
