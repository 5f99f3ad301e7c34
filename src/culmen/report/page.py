"""A document as one HTML file. The template escapes all text, so no name can become markup."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from culmen.plot import style
from culmen.text.document import Block, Mark

MOST_ROWS = 50
"""Of a table, unless it says otherwise."""

# Matplotlib's markers, as SVG paths in a box from -5 to 5.
_SHAPES = {
    "o": "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
    "^": "M0-5 5 5H-5z",
    "s": "M-4-4h8v8h-8z",
    "D": "M0-5 5 0 0 5-5 0z",
    "v": "M0 5 5-5H-5z",
    "P": "M-2-5h4v3h3v4H2v3h-4V2h-3v-4h3z",
    "X": "M-5-2-2-5 0-3 2-5 5-2 3 0 5 2 2 5 0 3-2 5-5 2-3 0z",
    "<": "M-5 0 5 5V-5z",
    ">": "M5 0-5 5V-5z",
}


def mark(c: int, label: object) -> Mark:
    """The name of the class at place `c`, with the look that it has in the pictures."""
    look = style.Look(c)
    return Mark(str(label), look.colour, _SHAPES[look.marker])


class Calculator(NamedTuple):
    """`models` describes the form of each model, and `scorers` holds their JavaScript."""

    models: Sequence[dict[str, Any]]
    scorers: Sequence[str]
    by: str | None
    groups: Sequence[str]


Part: TypeAlias = Block | Calculator


class Chapter(NamedTuple):
    anchor: str
    title: str
    parts: Sequence[Part]


def render(title: str, about: str, verdict: str, sections: Sequence[Chapter]) -> str:
    """The whole page. Chapters with no parts are left out."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("culmen.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda part: type(part).__name__
    filled = [section for section in sections if section.parts]
    template = environment.get_template("report.html")
    return template.render(title=title, about=about, verdict=verdict, sections=filled)
