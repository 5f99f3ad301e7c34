"""A model as one JavaScript function, for the report's calculator."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from culmen.export import require_size
from culmen.export.words import ARITHMETIC, Writer, call, fragment, literal, writer
from culmen.expr import graph as g
from culmen.expr.forest import Forest
from culmen.expr.graph import Node, Value
from culmen.expr.matrices import SPELT_OUT, Normals
from culmen.families.density import ATYPICAL, Density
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
    terms = [term for term in model.terms if term.weight or term.describes]
    size = sum(_size(term.widest.density, 1 + len(model.unmeasured)) for term in terms)
    require_size(size, NUMBERS, "numbers", "a calculator")
    levels = [model.schema.levels.get(name) for name in model.schema.names]
    cells = [
        literal(f"number(row[{j}])" if known is None else f"level(row[{j}], {len(known)})")
        for j, known in enumerate(levels)
    ]
    expression, tables = Expression(model, cells), _Tables()
    verdict = fragment(
        call("verdict"),
        _array(expression.probabilities()),
        _array(expression.typicality()),
        _columns_where(expression.impossible()),
        ATYPICAL,
        expression.has_data(),
        _columns_where(expression.faults()),
    )
    (result,) = g.rewritten(
        [verdict], SPELT_OUT | {"mahalanobis": tables.mahalanobis, "forest": tables.forest}
    )
    assert isinstance(result, Node)
    library = files("culmen.export").joinpath("library.js").read_text("utf-8")
    return (
        f'(() => {{\n"use strict";\n{library}\nconst tables = [{tables.source()}];\n'
        f"return (row) => {{\n{_statements(result)}\n}};\n}})()"
    )


def _size(density: Density, times: int) -> int:
    """The numbers of a density that is scored so many times. A table is written only once."""
    if (normals := density.unmixed.joint) is not None:
        return int(normals.covariance.size // 2 + normals.mean.size * times)
    return density.size * (1 if density.is_tabular else times)


class _Tables:
    """The matrices and trees of a function. Each is written once, for library.js to read."""

    def __init__(self) -> None:
        self._written: dict[Normals | Forest, tuple[Node, str]] = {}

    def _call(
        self, name: str, key: Normals | Forest, table: Callable[[], Any], args: Sequence[Value]
    ) -> Node:
        """`args` are the numbers, and then whether each is seen."""
        if key not in self._written:
            text = json.dumps(table(), separators=(",", ":"), default=np.ndarray.tolist)
            self._written[key] = literal(f"tables[{len(self._written)}]"), text
        pairs = zip(args, args[len(args) // 2 :], strict=False)
        cells = [g.below(seen, 0.5, g.GAP, x) for x, seen in pairs]
        return fragment(call(name), self._written[key][0], _array(cells))

    def mahalanobis(self, normals: Normals, *args: Value) -> list[Value]:
        def table() -> Any:
            matrices = normals.covariance
            return normals.mean, [[row[: i + 1] for i, row in enumerate(m)] for m in matrices]

        pairs, count = self._call("measure", normals, table, args), len(normals.mean)
        order = [*range(0, 2 * count, 2), *range(1, 2 * count, 2)]
        return [fragment(f"{{}}[{at}]".format, pairs) for at in order]

    def forest(self, forest: Forest, *args: Value) -> list[Value]:
        sums = self._call("leafSums", forest, lambda: vars(forest), args)
        return [fragment(f"{{}}[{at}]".format, sums) for at in range(forest.value.shape[1])]

    def source(self) -> str:
        return ",".join(text for _, text in self._written.values())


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
