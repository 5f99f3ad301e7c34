"""The parts that a page is made of, and how they become one HTML file.

Parts hold plain text. The template escapes all of it, so no name can become markup.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from culmen.plot import style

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


class Mark(NamedTuple):
    """A class's name beside the colour and marker that it has in the pictures."""

    name: str
    colour: str
    shape: str

    @staticmethod
    def of(c: int, label: object) -> Mark:
        look = style.Look(c)
        return Mark(str(label), look.colour, _SHAPES[look.marker])


class Text(NamedTuple):
    words: str
    look: str = ""
    """A class of the style sheet."""
    kind: str = "text"


class Heading(NamedTuple):
    words: str
    kind: str = "heading"


class Bullets(NamedTuple):
    items: Sequence[str]
    kind: str = "bullets"


class Facts(NamedTuple):
    pairs: Sequence[tuple[str, str]]
    code: bool = False
    kind: str = "facts"


class Table(NamedTuple):
    """`aligned` has a letter for each column: `l` for words and `r` for numbers."""

    head: Sequence[str]
    aligned: str
    rows: Sequence[Sequence[str | Mark]]
    total: int = 0
    """How many rows there are, if these are only the first."""
    height: int = 1_000
    """The rows after which a narrow table goes on beside itself."""
    kind: str = "table"


class Picture(NamedTuple):
    source: str
    caption: str
    width: int
    wide: bool


class Pictures(NamedTuple):
    items: Sequence[Picture]
    kind: str = "pictures"


class Calculator(NamedTuple):
    """`models` describes the form of each model, and `scorers` holds their JavaScript."""

    models: Sequence[dict[str, Any]]
    scorers: Sequence[str]
    by: str | None
    groups: Sequence[str]
    kind: str = "calculator"


Part: TypeAlias = Text | Heading | Bullets | Facts | Table | Pictures | Calculator


class Section(NamedTuple):
    anchor: str
    title: str
    parts: Sequence[Part]


def render(title: str, about: str, verdict: str, sections: Sequence[Section]) -> str:
    """The whole page. Sections with no parts are left out."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("culmen.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filled = [section for section in sections if section.parts]
    template = environment.get_template("report.html")
    return template.render(title=title, about=about, verdict=verdict, sections=filled)
