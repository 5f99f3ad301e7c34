"""Arithmetic as a graph of named operations, which each language then writes in its own words.

A cell of the input is a number, or null for a gap. Only `seen`, `filled` and the index of `pick`
meet nulls, because the languages disagree on what arithmetic does with them.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

_FAN = 24
"""The most arguments of one sum or maximum. Parsers limit both depth and argument lists."""


class Node:
    """The operation `op` on `args`. A matrix, or anything else that is no value, is `constant`."""

    blank: Value = 0.0
    """For a cell: 1 if it was left empty. A gap that is not blank was simply not given."""
    largest = math.inf
    """What its size is known to be within."""

    def __init__(self, op: str, *args: Value, constant: Any = None) -> None:
        self.op, self.args, self.constant = op, args, constant

    def __add__(self, other: Value) -> Value:
        return total([self, other])

    def __radd__(self, other: Value) -> Value:
        return total([other, self])

    def __sub__(self, other: Value) -> Value:
        return Node("minus", self, other) if isinstance(other, Node) or other else self

    def __rsub__(self, other: Value) -> Value:
        return Node("minus", other, self)

    def __mul__(self, other: Value) -> Value:
        if isinstance(other, Node) or other not in (0, 1):
            return Node("times", other, self)
        return self if other else 0.0

    __rmul__ = __mul__

    def __truediv__(self, other: Value) -> Value:
        return Node("over", self, other) if isinstance(other, Node) or other != 1 else self

    def __rtruediv__(self, other: Value) -> Value:
        return Node("over", other, self)

    # NumPy's scalars must defer to the methods above.
    __array_ufunc__ = None

    @cached_property
    def seen(self) -> Value:
        """1, or 0 for a gap."""
        return Node("seen", self)

    def filled(self, default: float) -> Value:
        """The value, or `default` for a gap."""
        return Node("filled", self, default)


Value: TypeAlias = Node | float

Cells: TypeAlias = Sequence[Node]
"""Some cells of one row."""


class _Gap(Node):
    """A cell that is missing from every row, so that all arithmetic on it folds away."""

    @cached_property
    def seen(self) -> Value:
        return 0.0

    def filled(self, default: float) -> Value:
        return default


GAP = _Gap("gap")


class Known(Node):
    """A cell that is there and of a modest size in every row, so that its guards fold away."""

    largest = 1e15

    @cached_property
    def seen(self) -> Value:
        return 1.0

    def filled(self, default: float) -> Value:
        return self


def _fanned(op: str, values: list[Value]) -> Value:
    while len(values) > 1:
        groups = [values[at : at + _FAN] for at in range(0, len(values), _FAN)]
        values = [Node(op, *group) if len(group) > 1 else group[0] for group in groups]
    return values[0]


def total(values: Iterable[Value]) -> Value:
    nodes: list[Value] = []
    constant = 0.0
    for value in values:
        if isinstance(value, Node):
            nodes.append(value)
        else:
            constant += value
    return _fanned("sum", [*nodes, constant] if constant or not nodes else nodes)


def _extreme(op: str, choose: Callable[..., float], values: Iterable[Value]) -> Value:
    values = list(values)
    constants = [value for value in values if not isinstance(value, Node)]
    nodes: list[Value] = [value for value in values if isinstance(value, Node)]
    return _fanned(op, [*nodes, choose(constants)] if constants else nodes)


def largest(values: Iterable[Value]) -> Value:
    return _extreme("max", max, values)


def smallest(values: Iterable[Value]) -> Value:
    return _extreme("min", min, values)


def square(x: Value) -> Value:
    return Node("square", x) if isinstance(x, Node) else x * x


def log(x: Value) -> Value:
    return Node("log", x) if isinstance(x, Node) else math.log(x)


def exp(x: Value) -> Value:
    return Node("exp", x) if isinstance(x, Node) else math.exp(x)


def absolute(x: Value) -> Value:
    return Node("abs", x) if isinstance(x, Node) else abs(x)


def below(x: Value, limit: Value, then: Value, otherwise: Value) -> Value:
    """`then` if x < limit. Either branch may be computed, so both must be safe."""
    if isinstance(x, Node) or isinstance(limit, Node):
        return Node("below", x, limit, then, otherwise)
    return then if x < limit else otherwise


def unless_gap(cell: Node, value: Value) -> Node:
    """A new cell that holds `value`, and has a gap where `cell` has one."""
    if cell is GAP:
        return GAP
    result = Node("below", cell.seen, 0.5, GAP, value)
    # Sharing this shows which of a density's columns can only be missing together.
    result.seen = cell.seen
    return result


def count_seen(cells: Cells) -> Value:
    return total(cell.seen for cell in cells)


def pick(index: Value, options: Sequence[Value]) -> Value:
    """options[index], or 0 if the index is a gap or none of theirs."""
    return Node("pick", index, *options) if isinstance(index, Node) else options[int(index)]


def entry(index: Node, numbers: Sequence[float]) -> Value:
    """As `pick`, among constants, of which there may be very many."""
    return Node("entry", index, *numbers) if len(numbers) and index is not GAP else 0.0


def exp_or_zero(x: Value) -> Value:
    """exp(x), and 0 where it would underflow, which is an error in PostgreSQL."""
    return below(x, -700.0, 0.0, Node("exp", largest([x, -700.0])))


def log1p(x: Value) -> Value:
    """log(1 + x) for x >= 0, keeping the digits of a small x. SQL has no such function."""
    small = smallest([x, 1e-4])
    return below(x, 1e-4, small * (1.0 - small * (0.5 - small / 3.0)), log(x + 1.0))


def power_log1p(x: Value, power: float) -> Value:
    """power * log(1 + x). Only a large power brings the rounding of 1 + x into view."""
    return (log1p(x) if power > 1e3 else log(x + 1.0)) * power


def log_sum_exp(values: Sequence[Value]) -> Value:
    if len(values) == 1:
        return values[0]
    top = largest(values)
    return top + log(total(Node("exp", largest([value - top, -700.0])) for value in values))


def untiny(x: Value, unit: float = 1.0) -> Value:
    """x, but 0 or large enough, in `unit`s, that products of a few such do not underflow."""
    return x + max(1e-50 * unit, 1e-290)


def ordered(outputs: Iterable[Value]) -> tuple[list[Node], Counter[Node]]:
    """The nodes behind `outputs`, each after its arguments, and how often each is used."""
    order: list[Node] = []
    uses: Counter[Node] = Counter()
    stack = [(value, False) for value in reversed(list(outputs)) if isinstance(value, Node)]
    while stack:
        node, ready = stack.pop()
        if ready:
            order.append(node)
            continue
        uses[node] += 1
        if uses[node] == 1:
            stack.append((node, True))
            stack += [(arg, False) for arg in reversed(node.args) if isinstance(arg, Node)]
    return order, uses


def rewritten(outputs: Sequence[Value], rules: Mapping[str, Callable[..., Any]]) -> list[Value]:
    """`outputs`, with each operation that has a rule replaced by `rule(constant, *args)`."""
    new: dict[Value, Any] = {}
    for node in ordered(outputs)[0]:
        if node.op in rules or any(arg in new for arg in node.args):
            args = [new.get(arg, arg) for arg in node.args]
            if node.op in rules:
                new[node] = rules[node.op](node.constant, *args)
            else:
                new[node] = Node(node.op, *args, constant=node.constant)
    return [new.get(value, value) for value in outputs]
