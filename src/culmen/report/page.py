"""A document as one HTML file. The template escapes all text, so no name can become markup."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import jinja2

from culmen.plot import style
from culmen.text.document import Block, Heading, Mark, Pictures

SURE = 0.95
"""The one certainty at which the page calls a row."""
MOST_GROUPS = 12
"""That get tables of their own."""
MOST_ROWS = 50
"""Of a table, unless it says otherwise."""


def rest(name: str) -> str:
    """Where the whole of a table that is cut short can be had."""
    return f"--figures, or figures() in Python, writes them all to {name}.csv."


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
    return Mark(str(label), look.colour, _SHAPES[look.marker], look.hollow)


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


def _runs(parts: Sequence[Part]) -> list[list[Part]]:
    """A heading stays on one printed page with what it heads, and a lead-in with what it leads."""
    runs: list[list[Part]] = []
    for part in parts:
        last = runs[-1][-1] if runs else None
        if not (isinstance(last, Heading) or (isinstance(last, str) and last.endswith(":"))):
            runs.append([])
        if isinstance(part, Pictures):  # Row by row, since they may fill more than a page.
            first, *others = (
                Pictures(part.items[at : at + 2]) for at in range(0, len(part.items), 2)
            )
            runs[-1].append(first)
            runs += [[row] for row in others]
        else:
            runs[-1].append(part)
    return runs


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("culmen.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(kind=lambda part: type(part).__name__, runs=_runs)
    environment.globals["sure"] = SURE
    return environment


def render(title: str, about: str, verdict: str, sections: Sequence[Chapter]) -> str:
    """The whole page. Chapters with no parts are left out."""
    filled = [section for section in sections if section.parts]
    template = _environment().get_template("report.html")
    return template.render(title=title, about=about, verdict=verdict, sections=filled)


def fragment(blocks: Iterable[Block]) -> str:
    """Some blocks as the report shows them, for another page that has its style sheet."""
    show = vars(_environment().get_template("blocks.html").module)["block"]
    return "".join(map(show, blocks))
