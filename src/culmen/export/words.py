"""What the renderers share: how an operation is spelt."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeAlias

from culmen.expr.graph import Node, Value

Writer: TypeAlias = Callable[..., str]
"""Given the text of a node's arguments, the text of the node."""


def fragment(write: Writer, *args: Value) -> Node:
    """A step that only one language has, such as reading a cell. A model's expression has none."""
    return Node("fragment", *args, constant=write)


def literal(text: str) -> Node:
    """A value that one language spells so."""
    return fragment(lambda: text)


def writer(node: Node, words: Mapping[str, Writer]) -> Writer:
    write: Writer = node.constant if node.op == "fragment" else words[node.op]
    return write


def infix(sign: str) -> Writer:
    return lambda *args: "(" + f" {sign} ".join(args) + ")"


def call(name: str) -> Writer:
    return lambda *args: f"{name}({', '.join(args)})"


ARITHMETIC: dict[str, Writer] = {
    "sum": infix("+"),
    "minus": infix("-"),
    "times": infix("*"),
    "over": infix("/"),
}
"""The operations that SQL and JavaScript write alike."""
