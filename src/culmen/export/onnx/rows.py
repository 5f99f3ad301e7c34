"""An expression of one row as operations on many.

Each value of the expression is a line of a tensor of (values, rows). Values that are made by the
same operation at the same depth are made together, so a graph has few nodes however wide its model.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from culmen.export.onnx import matrices
from culmen.export.onnx.graph import Graph, Operand
from culmen.expr import graph as g
from culmen.expr.graph import Node, Value
from culmen.expr.matrices import SPELT_OUT, Normals, is_diagonal, items

_CELLS, _MOST_CELLS = 1 << 17, 1 << 22
"""Numbers in the largest tensor of a block of rows: as a rule, and to reach `_FEWEST_ROWS`."""
_FEWEST_ROWS, _MOST_ROWS = 256, 1 << 14
_SUMS = 16
"""So many are one matrix product, most of whose weights are 0."""
_PLAIN = {
    "add": "Add", "minus": "Sub", "times": "Mul", "over": "Div", "max": "Max", "min": "Min",
    "exp": "Exp", "log": "Log", "abs": "Abs", "floor": "Floor",
}  # fmt: skip
_SINGLY = ("affine", "softmax", "distances", "mahalanobis", "forest", "pick")


def _is_fixed(value: Value) -> bool:
    return not isinstance(value, Node) or value is g.GAP


def _sum(_: None, *args: Value) -> Value:
    """With any constant factors of its terms as weights."""
    terms = [
        (arg.args[0], arg.args[1]) if arg.op == "times" and _is_fixed(arg.args[0]) else (1.0, arg)
        for arg in args
        if isinstance(arg, Node)
    ]
    constant = sum(arg for arg in args if not isinstance(arg, Node))
    if not terms:
        return constant
    if len(args) == 2:
        return Node("add", *args)
    weights, values = zip(*terms, strict=True)
    return Node("weighted", *values, constant=(weights, constant))


def _mahalanobis(normals: Normals, *args: Value) -> list[Value]:
    width, count = len(args) // 2, len(normals.mean)
    present = [j for j in range(width) if args[width + j] != 0.0]
    if not present:
        return [0.0] * (2 * count)
    xs, seen = [args[j] for j in present], [args[width + j] for j in present]
    normals = normals if len(present) == width else normals.marginal(np.array(present))
    if all(flag == 1.0 for flag in seen) and not is_diagonal(normals):
        log_dets = np.broadcast_to(normals.log_det, count).tolist()
        return [*items(Node("distances", *xs, constant=normals), count), *log_dets]
    if not is_diagonal(normals):
        return items(Node("mahalanobis", *xs, *seen, constant=normals), 2 * count)
    variances = np.broadcast_to(normals.covariance.diagonal(0, 1, 2), normals.mean.shape)
    squares = [
        _sum(
            None,
            *(s * g.square(x - m) * (1 / v) for x, s, m, v in zip(xs, seen, *row, strict=True)),
        )
        for row in zip(normals.mean.tolist(), variances.tolist(), strict=True)
    ]
    logs = np.log(variances).tolist()
    return [
        *squares,
        *(_sum(None, *(s * v for s, v in zip(seen, row, strict=True))) for row in logs),
    ]


def _item(at: int, vector: Any) -> Any:
    return Node("item", vector, constant=at) if isinstance(vector, Node) else vector[at]


def _pick(_: None, index: Value, *options: Value) -> Value:
    if isinstance(index, Node) and not any(isinstance(option, Node) for option in options):
        return Node("entry", index, *options)
    return g.pick(index, options)


class Program:
    """`outputs` read the `height` lines of a table through nodes of the operation "input"."""

    def __init__(self, outputs: Sequence[Value], height: int, modest: bool) -> None:
        """With `modest` cells, no score is so large that it would round a prior away."""
        rules: dict[str, Callable[..., Any]] = {"item": _item, "mahalanobis": _mahalanobis}
        if not modest:
            rules["softmax"] = SPELT_OUT["softmax"]
        rules |= {"below": lambda _, *args: g.below(*args), "pick": _pick}
        self._outputs = g.rewritten(g.rewritten(outputs, rules), {"sum": _sum})
        self._height, self._steps = height, _steps(g.ordered(self._outputs)[0])
        largest = max([height, *(sum(map(_room, step)) for step in self._steps)])
        self.block = min(
            max(_CELLS // largest, min(_FEWEST_ROWS, _MOST_CELLS // largest), 1), _MOST_ROWS
        )
        """How many rows to take at a time."""

    def run(self, graph: Graph, table: str) -> str:
        """The outputs, as (rows, outputs)."""
        lines = _Lines(graph, table, self._height)
        for step in self._steps:
            lines.make(step)
        return graph.op("Transpose", lines.stack(self._outputs))


def _room(node: Node) -> int:
    """About how many numbers it takes to make this for one row."""
    if node.op == "distances":
        return int(node.constant.mean.size)
    if node.op == "mahalanobis":
        return int(node.constant.mean.size + node.constant.covariance.size)
    if node.op == "forest":
        return len(node.constant.input)
    return 1 if node.op == "entry" else len(node.args)


def _steps(order: Sequence[Node]) -> list[list[Node]]:
    """Nodes that can be made together, in an order in which each is ready."""
    depths: dict[Value, int] = {}
    steps: dict[tuple[Any, ...], list[Node]] = {}
    for node in order:
        if node is g.GAP:
            continue
        depths[node] = 1 + max((depths.get(arg, 0) for arg in node.args), default=0)
        shape: Any = id(node) if node.op in _SINGLY else tuple(map(_is_fixed, node.args))
        steps.setdefault(
            (depths[node], node.op, () if node.op in ("weighted", "entry") else shape), []
        ).append(node)
    return [steps[key] for key in sorted(steps, key=lambda key: key[0])]


class _Lines:
    """Where each value is: its tensor, and its line of that."""

    def __init__(self, graph: Graph, table: str, height: int) -> None:
        self._graph, self._op, self._table = graph, graph.op, table
        self._places: dict[Value, tuple[str, int]] = {}
        self._heights = {table: height}
        self._stacks: dict[tuple[Value, ...], str] = {}

    def _taken(self, tensor: str, lines: list[int]) -> str:
        whole = lines == list(range(self._heights.get(tensor, -1)))
        return tensor if whole else self._op("Gather", tensor, np.array(lines))

    def stack(self, values: Sequence[Value]) -> str:
        """A tensor with a line for each."""
        if (key := tuple(values)) not in self._stacks:
            self._stacks[key] = self._stacked(values)
        return self._stacks[key]

    def _stacked(self, values: Sequence[Value]) -> str:
        sources: dict[str | None, list[int]] = {}
        for at, value in enumerate(values):
            sources.setdefault(None if _is_fixed(value) else self._places[value][0], []).append(at)
        parts = []
        for tensor, places in sources.items():
            if tensor is None:
                rows = self._op("Shape", self._table, start=1)
                parts.append(self._op("Expand", _column([values[at] for at in places]), rows))
            else:
                parts.append(self._taken(tensor, [self._places[values[at]][1] for at in places]))
        if len(parts) == 1:
            return parts[0]
        self._heights[joined := self._op("Concat", *parts, axis=0)] = len(values)
        return self._taken(joined, np.argsort(np.concatenate([*sources.values()])).tolist())

    def _operands(self, nodes: Sequence[Node]) -> list[Operand]:
        """Constants, and a value that all share, are left to broadcast where they can be."""
        columns = list(zip(*(node.args for node in nodes), strict=True))
        varying = [at for at, column in enumerate(columns) if not _is_fixed(column[0])]
        full = max(varying, key=lambda at: len(set(columns[at])), default=0)
        return [
            _column(column)
            if at != full and at not in varying
            else self.stack(column[:1] if at != full and len(set(column)) == 1 else column)
            for at, column in enumerate(columns)
        ]

    def make(self, nodes: Sequence[Node]) -> None:
        first = nodes[0]
        if first.op == "input":
            self._places |= {node: (self._table, node.constant) for node in nodes}
        elif first.op == "item":
            self._places |= {node: (self._places[node.args[0]][0], node.constant) for node in nodes}
        elif first.op in _SINGLY:
            tensor, height = self._of_row(first)
            self._places[first], self._heights[tensor] = (tensor, 0), height
        else:
            make = {"weighted": self._weighted, "entry": self._entries}.get(first.op, self._alike)
            self._heights[tensor := make(nodes)] = len(nodes)
            self._places |= {node: (tensor, at) for at, node in enumerate(nodes)}

    def _alike(self, nodes: Sequence[Node]) -> str:
        op, kind = self._op, nodes[0].op
        if kind in ("max", "min") and len(nodes) == 1 and len(nodes[0].args) > 2:
            return op(f"Reduce{_PLAIN[kind]}", self.stack(nodes[0].args), np.array([0]))
        args = self._operands(nodes)
        if kind == "square":
            return op("Mul", args[0], args[0])
        if kind == "below":
            return op("Where", op("Less", *args[:2]), *args[2:])
        if kind == "seen":
            return op("Cast", op("Equal", args[0], args[0]), to=TensorProto.DOUBLE)
        if kind == "filled":
            return op("Where", op("Equal", args[0], args[0]), *args)
        return op(_PLAIN[kind], *args)

    def _weighted(self, nodes: Sequence[Node]) -> str:
        parts = []
        for some in (nodes[at : at + _SUMS] for at in range(0, len(nodes), _SUMS)):
            terms = sorted({arg: None for node in some for arg in node.args}, key=self._order)
            index, matrix = (
                {term: at for at, term in enumerate(terms)},
                np.zeros((len(some), len(terms))),
            )
            for row, node in zip(matrix, some, strict=True):
                np.add.at(row, [index[arg] for arg in node.args], node.constant[0])
            parts.append(self._op("MatMul", matrix, self.stack(terms)))
        total = parts[0] if len(parts) == 1 else self._op("Concat", *parts, axis=0)
        constants = _column([node.constant[1] for node in nodes])
        return self._op("Add", total, constants) if constants.any() else total

    def _order(self, value: Value) -> tuple[str, int]:
        return self._places.get(value, ("", 0))

    def _entries(self, nodes: Sequence[Node]) -> str:
        op, index = self._op, self.stack([node.args[0] for node in nodes])
        sizes = np.array([[len(node.args) - 1.0] for node in nodes])
        table = np.concatenate([[0.0], *(_column(node.args[1:])[:, 0] for node in nodes)])
        known = op("And", op("Greater", index, -0.5), op("Less", index, sizes))
        places = op("Where", known, op("Add", index, np.cumsum(sizes, axis=0) - sizes + 1), 0.0)
        return op("Gather", table, op("Cast", places, to=TensorProto.INT64))

    def _of_row(self, node: Node) -> tuple[str, int]:
        """A tensor, and its number of lines."""
        op, args, constant, half = self._op, node.args, node.constant, len(node.args) // 2
        if node.op == "pick":
            chosen = op("Equal", self.stack(args[:1]), np.arange(len(args) - 1.0)[:, None])
            return op("ReduceSum", op("Where", chosen, self.stack(args[1:]), 0.0), np.array([0])), 1
        if node.op == "affine":
            product = op("MatMul", constant[:, :-1], self.stack(args))
            return op("Add", product, constant[:, -1:]), len(constant)
        if node.op == "softmax":
            joint = op("Add", self.stack(args), _column(constant))
            odds = op("Exp", op("Sub", joint, op("ReduceMax", joint, np.array([0]))))
            return op("Div", odds, op("ReduceSum", odds, np.array([0]))), len(args)
        if node.op == "distances":
            return matrices.distances(self._graph, constant, self.stack(args)), len(constant.mean)
        xs, seen = self.stack(args[:half]), partial(self.stack, args[half:])
        if node.op == "mahalanobis":
            found = matrices.distances_with_gaps(self._graph, constant, xs, seen())
            return found, 2 * len(constant.mean)
        complete = all(flag == 1.0 for flag in args[half:])
        found = matrices.leaf_sums(self._graph, constant, xs, None if complete else seen())
        return found, constant.value.shape[1]


def _column(values: Sequence[Value]) -> np.ndarray:
    return np.array(
        [[np.nan if isinstance(value, Node) else value] for value in values], np.float64
    )
