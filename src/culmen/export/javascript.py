"""A model as one JavaScript function, for the report's calculator."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from importlib.resources import files

from culmen.export import require_size
from culmen.export.words import ARITHMETIC, Writer, call, fragment, literal, writer
from culmen.expr import graph as g
from culmen.expr.graph import Node, Value
from culmen.expr.matrices import SPELT_OUT, Normals
from culmen.model.decide import ATYPICAL
from culmen.model.expression import Expression
from culmen.model.model import Model

NUMBERS = 400_000
"""The most parameters of a calculator, which then takes some megabytes."""

_DEPTH = 12

_WORDS: dict[str, Writer] = ARITHMETIC | {
    **{name: call(f"Math.{name}") for name in ("max", "min", "exp", "log", "abs", "floor")},
    "square": call("square"),
    "upper_gamma": call("upperGamma"),
    "upper_f": call("upperF"),
    "poisson_tail": call("poissonTail"),
    "gap": lambda: "null",
    "seen": "({} === null ? 0 : 1)".format,
    "filled": "({} ?? {})".format,
    "below": "({} < {} ? {} : {})".format,
    **dict.fromkeys(("pick", "entry"), lambda at, *items: f"([{', '.join(items)}][{at}] ?? 0)"),
}


def to_javascript(model: Model) -> str:
    """The source of a function `(row) => ({probabilities, typicality, status, needs, impossible})`.

    `row` is in the schema's order: a number, a level's index, or null for a gap. Every gap is
    integrated out. `needs` lists the columns whose values cannot be scored, such as a negative
    count; then `probabilities` and `typicality` are null and `status` is "atypical".
    `impossible` lists those that are beyond the model's limits, which also makes a row atypical.
    The source holds no name of a class, column or level.
    """
    size = sum(term.widest.density.size for term in model.terms if term.weight or term.describes)
    require_size(size * (1 + len(model.unmeasured)), NUMBERS, "numbers", "a calculator")
    levels = [model.schema.levels.get(name) for name in model.schema.names]
    cells = [
        literal(f"number(row[{j}])" if known is None else f"level(row[{j}], {len(known)})")
        for j, known in enumerate(levels)
    ]
    expression, normals = Expression(model, cells), _Normals()
    verdict = fragment(
        call("verdict"),
        _array(expression.probabilities()),
        _array(expression.typicality()),
        _columns_where(expression.impossible()),
        ATYPICAL,
        expression.has_data(),
        _columns_where(expression.faults()),
    )
    (result,) = g.rewritten([verdict], SPELT_OUT | {"mahalanobis": normals.mahalanobis})
    assert isinstance(result, Node)
    library = files("culmen.export").joinpath("library.js").read_text("utf-8")
    return (
        f'(() => {{\n"use strict";\n{library}\nconst normals = [{normals.source()}];\n'
        f"return (row) => {{\n{_statements(result)}\n}};\n}})()"
    )


class _Normals:
    """The matrices of a function. Each is written once, and `measure` in library.js reads it."""

    def __init__(self) -> None:
        self._places: dict[Normals, int] = {}

    def mahalanobis(self, normals: Normals, *args: Value) -> list[Value]:
        place = self._places.setdefault(normals, len(self._places))
        count, width = normals.mean.shape
        cells = [g.below(seen, 0.5, g.GAP, x) for x, seen in zip(args, args[width:], strict=False)]
        pairs = fragment(call("measure"), literal(f"normals[{place}]"), _array(cells))
        order = [*range(0, 2 * count, 2), *range(1, 2 * count, 2)]
        return [fragment(f"{{}}[{at}]".format, pairs) for at in order]

    def source(self) -> str:
        def written(normals: Normals) -> str:
            matrices = normals.covariance.tolist()
            triangles = [[row[: i + 1] for i, row in enumerate(matrix)] for matrix in matrices]
            return json.dumps([normals.mean.tolist(), triangles], separators=(",", ":"))

        return ",".join(map(written, self._places))


def _columns_where(flags: Mapping[int, Value]) -> Node:
    return _array([g.below(flag, 0.5, g.GAP, float(j)) for j, flag in flags.items()])


def _array(values: Sequence[Value]) -> Node:
    return fragment(lambda *items: f"[{', '.join(items)}]", *values)


def _statements(result: Node) -> str:
    order, uses = g.ordered([result])
    written: dict[Node, tuple[str, int]] = {}
    lines: list[str] = []
    for node in order:
        args = [written[a] if isinstance(a, Node) else (repr(float(a)), 0) for a in node.args]
        write = writer(node, _WORDS)
        text = write(*(text for text, _ in args))
        depth = 1 + max((depth for _, depth in args), default=0)
        if (uses[node] > 1 and node is not g.GAP) or depth > _DEPTH:
            lines.append(f"v[{len(lines)}] = {text};")
            text, depth = f"v[{len(lines) - 1}]", 0
        written[node] = text, depth
    return "\n".join(["const v = [];", *lines, f"return {written[result][0]};"])
