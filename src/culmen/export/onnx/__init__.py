"""A model as an ONNX graph.

The expression is rendered twice: for rows that are complete and of a modest size, where its guards
fold away, and for any row. Only the rows that need it take the second way.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from culmen.atomic import replacing
from culmen.errors import DataError
from culmen.export import require_size
from culmen.export.outcome import Outcome
from culmen.expr.graph import Known, Node
from culmen.model.grouped import Fitted
from culmen.tables.categories import respellings
from culmen.tables.schema import Schema
from culmen.version import __version__

try:
    from onnx import TensorProto, helper
except ImportError:
    raise DataError('Writing ONNX needs the extra: pip install ".[onnx]" in a clone.') from None

from culmen.export.onnx.graph import Graph
from culmen.export.onnx.rows import Program

NUMBERS = 5_000_000
OUTPUT = "probabilities"
_OPSETS = {"": 18, "ai.onnx.ml": 2}


def to_onnx(model: Fitted, path: str | os.PathLike[str]) -> None:
    """Each column is an input of one dimension, under its own name; `probabilities` comes out."""
    schema, members = model.schema, model.members.values()
    size = sum(t.widest.density.size for m in members for t in m.terms if t.weight)
    require_size(size, NUMBERS, "numbers", "ONNX")
    if OUTPUT in schema.names or "" in schema.names:
        raise DataError(f"No column may be named {OUTPUT!r}, as the output is, or have no name.")
    graph = Graph(schema.names)
    read = _read_columns(model)
    blanks = [name for name in schema.levels if name in read and any(m.telling for m in members)]
    inputs = [_numbers(graph, schema, name) for name in read]
    inputs += [_encoded(graph, name, {"": 1.0, " ": 1.0}, 0.0) for name in blanks]
    table = graph.op("Reshape", graph.op("Concat", *inputs, axis=0), np.array([len(inputs), -1]))
    quick, careful = (_program(model, read, blanks, kind) for kind in (Known, Node))
    graph.output(_by_need(graph, table, quick, careful), OUTPUT)
    declared = [
        helper.make_tensor_value_info(
            name, TensorProto.DOUBLE if schema.is_number(name) else TensorProto.STRING, ["rows"]
        )
        for name in schema.names
    ]
    result = helper.make_tensor_value_info(OUTPUT, TensorProto.DOUBLE, ["rows", len(model.classes)])
    document = helper.make_model(
        graph.whole(declared, result),
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
        ir_version=8,
        producer_name="culmen",
        producer_version=__version__,
    )
    helper.set_model_props(document, {"classes": json.dumps(model.classes)})
    with replacing(path) as draft:
        draft.write_bytes(document.SerializeToString())


def _read_columns(model: Fitted) -> list[str]:
    """At least one, which tells how many rows there are."""
    used = {m.schema.names[j] for m in model.members.values() for j in m.used.tolist()}
    used.update(getattr(model, "by_columns", ()))
    return [name for name in model.schema.names if name in used] or [model.schema.names[0]]


def _numbers(graph: Graph, schema: Schema, name: str) -> str:
    if schema.is_number(name):
        return name
    forms = (str, str.lower, str.upper, str.title)
    levels = schema.levels.get(name, ())
    texts = [form(text) for level in levels for text in respellings(level) for form in forms]
    codes = {text: float(schema.level_code(name, text)) for text in texts}
    return _encoded(graph, name, {"": np.nan} | {k: v for k, v in codes.items() if v >= 0}, np.nan)


def _encoded(graph: Graph, name: str, codes: dict[str, float], other: float) -> str:
    table: dict[str, Any] = {"keys_strings": list(codes), "values_floats": list(codes.values())}
    found = graph.op("LabelEncoder", name, domain="ai.onnx.ml", default_float=other, **table)
    return graph.op("Cast", found, to=TensorProto.DOUBLE)


def _program(model: Fitted, read: list[str], blanks: list[str], kind: type[Node]) -> Program:
    rows = {name: row for row, name in enumerate(read)}

    def cell(name: str) -> Node:
        found = kind("input", constant=rows[name])
        if name in blanks:
            found.blank = kind("input", constant=len(read) + blanks.index(name))
        elif model.schema.is_number(name):
            found.blank = 1.0 - found.seen
        return found

    outcome = Outcome(model, cell)
    results = outcome.unless_refused(outcome.probabilities())
    return Program(results, len(read) + len(blanks), kind is Known)


def _by_need(graph: Graph, table: str, quick: Program, careful: Program) -> str:
    """A few plain rows are spared the cost of a loop."""
    size, few, many = np.array([quick.block]), graph.branch(), graph.branch()
    first = graph.op("Slice", table, np.array([0]), size, np.array([1]))
    short = graph.op("LessOrEqual", graph.op("Shape", table, start=1), size)

    def of_block(loop: Graph, block: str) -> str:
        easy, hard = loop.branch(), loop.branch()
        ways = easy.body(quick.run(easy, block)), hard.body(_mixed(hard, block, quick, careful))
        return loop.op("If", _is_plain(loop, block), then_branch=ways[0], else_branch=ways[1])

    ways = (
        few.body(quick.run(few, table)),
        many.body(_in_blocks(many, table, quick.block, of_block)),
    )
    at_once = graph.op("And", short, _is_plain(graph, first))
    return graph.op("If", at_once, then_branch=ways[0], else_branch=ways[1])


def _is_plain(graph: Graph, table: str, *axes: np.ndarray) -> str:
    """A gap makes the sum of squares NaN, which is not less than anything."""
    return graph.op("Less", graph.op("ReduceSumSquare", table, *axes, keepdims=0), Known.largest**2)


def _mixed(graph: Graph, table: str, quick: Program, careful: Program) -> str:
    plain = _is_plain(graph, table, np.array([0]))
    most = quick.run(graph, graph.op("Where", plain, table, 0.0))
    # The first row goes too, so that there is always one.
    others = graph.op(
        "Concat", np.array([[0]]), graph.op("NonZero", graph.op("Not", plain)), axis=1
    )
    chosen = graph.op("Gather", table, graph.op("Squeeze", others, np.array([0])), axis=1)
    found = _in_blocks(graph, chosen, careful.block, careful.run)
    return graph.op("ScatterND", most, graph.op("Transpose", others), found)


def _in_blocks(graph: Graph, table: str, rows: int, work: Callable[[Graph, str], str]) -> str:
    """So that the work stays in the cache, and its memory does not grow with the rows."""
    size, loop = np.array([rows]), graph.branch()
    turn, going, so_far = (graph.name() for _ in range(3))
    start = loop.op("Mul", turn, size)
    block = loop.op("Slice", table, start, loop.op("Add", start, size), np.array([1]))
    more = loop.op("SequenceInsert", so_far, work(loop, block))
    turns = graph.op("Div", graph.op("Add", graph.op("Shape", table, start=1), size - 1), size)
    empty = graph.op("SequenceEmpty", dtype=TensorProto.DOUBLE)
    body = loop.loop_body(turn, going, so_far, more)
    found = graph.op("Loop", graph.op("Squeeze", turns), np.array(True), empty, body=body)
    return graph.op("ConcatFromSequence", found, axis=0)
