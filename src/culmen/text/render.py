"""A document as plain text, and as HTML for a notebook. `report/templates` renders it as a page."""

from __future__ import annotations

import html
import textwrap
from typing import TYPE_CHECKING, Any, ClassVar

from culmen.text.document import (
    Block,
    Bullets,
    Code,
    Facts,
    Heading,
    Pictures,
    Section,
    Styled,
    Table,
)

_SCROLLING = "white-space: nowrap; overflow-x: auto; margin-bottom: 1em"
_BREAKING = "white-space: pre-wrap; overflow-wrap: anywhere"


def _shown(text: str) -> str:
    """With control characters spelt out, so that no terminal obeys them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _cells(table: Table) -> list[list[str]]:
    """Headings first."""
    rows = [[c if isinstance(c, str) else c.name for c in row] for row in (table.head, *table.rows)]
    if (more := table.total - len(table.rows)) > 0:
        rows.append([f"({more:,} more)"] + [""] * (len(table.head) - 1))
    return rows


def _plainer(block: Styled | Bullets | Facts | Pictures) -> list[str]:
    """What only a page can show as it is, as paragraphs."""
    if isinstance(block, Styled):
        return [block.words]
    if isinstance(block, Bullets):
        return [f"- {item}" for item in block.items]
    if isinstance(block, Facts):
        return [f"{name}: {value}" for name, value in block.pairs]
    return [picture.caption for picture in block.items]


def _lines(block: Block, width: int | None, indent: str) -> list[str]:
    if isinstance(block, str):
        text = _shown(block)
        return [text] if width is None else textwrap.wrap(text, width, break_on_hyphens=False)
    if isinstance(block, Code):
        return [_shown(block.words)]
    if isinstance(block, Heading):
        return [title := _shown(block.words), "-" * len(title)]
    if not isinstance(block, Table):
        return [line for text in _plainer(block) for line in _lines(text, width, indent)]
    rows = [[_shown(cell) for cell in row] for row in _cells(block)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust if side == "l" else str.rjust for side in block.aligned]
    lines = [
        indent + "  ".join(pads[j](cell, widths[j]) for j, cell in enumerate(row)).rstrip()
        for row in rows
    ]
    if block.rest and block.total > len(block.rows):
        lines[-1] += f" {block.rest}"
    return lines


def _markup(block: Block) -> str:
    if isinstance(block, str):
        return f"<p>{html.escape(block)}</p>"
    if isinstance(block, Code):
        return f'<pre style="{_BREAKING}">{html.escape(block.words)}</pre>'
    if isinstance(block, Heading):
        return f"<h4>{html.escape(block.words)}</h4>"
    if not isinstance(block, Table):
        return "".join(map(_markup, _plainer(block)))
    head, *body = ([html.escape(cell) for cell in row] for row in _cells(block))
    rows = ["".join(f"<th>{cell}</th>" for cell in head)]
    rows += ["".join(f"<td>{cell}</td>" for cell in row) for row in body]
    return f'<div style="{_SCROLLING}"><table><tr>{"</tr><tr>".join(rows)}</tr></table></div>'


class Printable:
    """A result that shows itself as text, and as tables in a notebook."""

    line_width: ClassVar[int | None] = 100
    """At which paragraphs wrap; `None` where a sentence may be copied whole."""
    table_indent: ClassVar[str] = "  "

    def sections(self) -> list[Section]:
        raise NotImplementedError

    def text(self) -> str:
        layout = self.line_width, self.table_indent
        parts = (
            [line for b in section for line in _lines(b, *layout)] for section in self.sections()
        )
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        body = "".join(_markup(block) for section in self.sections() for block in section)
        # The classes keep a notebook from reading a name between dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


class Tabular(Printable):
    """A result that also answers as its main `table` does: `result["column"]`, `result.head()`."""

    # Frame libraries disagree on what a loop over a table gives, so the caller must say `table`.
    __iter__ = None

    @property
    def table(self) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, key: Any) -> Any:
        return self.table[key]

    if not TYPE_CHECKING:  # Or no misspelt attribute would be caught.

        def __getattr__(self, name: str) -> Any:
            if name[0] != "_" and name != "table" and hasattr(table := self.table, name):
                return getattr(table, name)
            raise AttributeError(f"Neither {type(self).__name__} nor its table has {name!r}.")
