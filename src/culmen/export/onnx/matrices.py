"""The operations on a whole row, over tensors of (values, rows)."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from culmen.export.onnx.graph import Graph
from culmen.expr.forest import Forest
from culmen.expr.matrices import Normals


def _axes(*axes: int) -> np.ndarray:
    return np.array(axes)


def distances(graph: Graph, normals: Normals, xs: str) -> str:
    """Squared, of complete rows."""
    width = normals.mean.shape[1]
    centre, whitener = normals.mean.mean(axis=0), normals.whitener[:, :width]
    targets = whitener @ (normals.mean - centre)[:, :, None]
    white = graph.op("MatMul", whitener.reshape(-1, width), graph.op("Sub", xs, centre[:, None]))
    apart = graph.op("Sub", graph.op("Reshape", white, _axes(len(whitener), width, -1)), targets)
    return graph.op("ReduceSumSquare", apart, _axes(1), keepdims=0)


def distances_with_gaps(graph: Graph, normals: Normals, xs: str, seen: str) -> str:
    """The squared distances and then the log determinants, by Gaussian elimination.

    A gap's row and column of the covariance become those of the identity, and so add nothing.
    """
    op, width = graph.op, normals.mean.shape[1]

    def part(tensor: str, axis: int, first: bool) -> str:
        return op(
            "Slice", tensor, _axes(0 if first else 1), _axes(1 if first else width), _axes(axis)
        )

    # The rows stay last, as (normals, columns, columns, rows), so that each step runs along them.
    down, across = (op("Unsqueeze", seen, _axes(0, axis)) for axis in (2, 1))
    unit = op("Mul", np.eye(width)[None, :, :, None], op("Sub", 1.0, down))
    matrix = op("Add", op("Mul", normals.covariance[..., None], op("Mul", down, across)), unit)
    left = op(
        "Mul", op("Sub", op("Unsqueeze", xs, _axes(0, 2)), normals.mean[:, :, None, None]), down
    )
    squares, logs = [], []
    for step in range(width):
        top, own = part(matrix, 1, True), part(left, 1, True)
        pivot = part(top, 2, True)
        squares.append(op("Div", op("Mul", own, own), pivot))
        logs.append(op("Log", pivot))
        if step < width - 1:
            below = part(matrix, 1, False)
            factors = op("Div", part(below, 2, True), pivot)
            matrix = op("Sub", part(below, 2, False), op("Mul", factors, part(top, 2, False)))
            left = op("Sub", part(left, 1, False), op("Mul", factors, own))
    distance = op("Sum", *squares)
    log_det = op("Expand", op("Sum", *logs), op("Shape", distance))
    return op("Squeeze", op("Concat", distance, log_det, axis=0), _axes(1, 2))


def leaf_sums(graph: Graph, forest: Forest, xs: str, seen: str | None) -> str:
    """All the trees are descended together, a level at a time. `seen` is `None` with no gaps."""
    op, sums = graph.op, []
    nodes, reach = forest.roots, None
    constant = forest.value[-1 - nodes[nodes < 0]].sum(axis=0)[:, None]
    nodes = nodes[nodes >= 0]
    while len(nodes):
        inputs = forest.input[nodes].astype(np.int64)
        x, (low, high) = (
            op("Gather", xs, inputs),
            (ends[nodes, None] for ends in (forest.low, forest.high)),
        )
        first = op(
            "Cast", op("And", op("Less", low, x), op("LessOrEqual", x, high)), to=TensorProto.DOUBLE
        )
        if seen is not None:
            known = op("Greater", op("Gather", seen, inputs), 0.5)
            first = op("Where", known, first, forest.share[nodes, None])
        sides = [first, op("Sub", 1.0, first)]
        both = op("Concat", *(op("Mul", side, reach) if reach else side for side in sides), axis=0)
        children = forest.children[nodes].T.ravel()
        values = np.where(children[:, None] < 0, forest.value[np.maximum(-1 - children, 0)], 0.0)
        sums.append(op("MatMul", values.T, both))
        if len(nodes := children[children >= 0]):
            reach = op("Gather", both, np.flatnonzero(children >= 0))
    nothing = op("Mul", op("Gather", xs, _axes(0)), 0.0)
    return op("Sum", *sums, nothing, constant)
