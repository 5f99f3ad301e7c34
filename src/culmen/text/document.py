"""The blocks in which every result is laid out. They hold plain text, which renderers escape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

_TERMINAL_ROWS = 15


class Mark(NamedTuple):
    """A class's name beside the colour and marker that it has in the pictures."""

    name: str
    colour: str
    shape: str
    """An SVG path."""
    hollow: bool = False


class Styled(NamedTuple):
    """A paragraph with a class of the report's style sheet. A plain paragraph is a `str`."""

    words: str
    look: str


class Heading(NamedTuple):
    words: str


class Code(NamedTuple):
    """A line to copy, which is never wrapped."""

    words: str


class Bullets(NamedTuple):
    items: Sequence[str]


class Facts(NamedTuple):
    pairs: Sequence[tuple[str, str]]
    code: bool = False


class Table(NamedTuple):
    """`aligned` has a letter for each column: `l` for words and `r` for numbers."""

    head: Sequence[str]
    aligned: str
    rows: Sequence[Sequence[str | Mark]]
    total: int = 0
    """How many rows there are, if these are only the first."""
    height: int = 1_000
    """The rows after which a narrow table on a page goes on beside itself."""
    rest: str = ""
    """Where the other rows are to be had."""

    @staticmethod
    def of(head: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1) -> Table:
        """With words in the first `labels` columns, and numbers in the rest."""
        return Table(head, ("l" * labels).ljust(len(head), "r"), rows, len(rows))

    def shortened(self, most: int = _TERMINAL_ROWS, rest: str = "") -> Table:
        return self._replace(rows=self.rows[:most], rest=rest)


class Picture(NamedTuple):
    source: str
    caption: str
    width: int
    wide: bool


class Pictures(NamedTuple):
    items: Sequence[Picture]


Block: TypeAlias = str | Styled | Heading | Code | Bullets | Facts | Table | Pictures
Section: TypeAlias = list[Block]
"""Blocks that stand together."""
