"""A model as one JavaScript function, for the report's calculator."""

from __future__ import annotations

import json
from collections.abc import Sequence
from importlib.resources import files

from culmen.blocks.correlated import Correlated
from culmen.blocks.families import AnyDensity
from culmen.blocks.independent import Independent
from culmen.blocks.mixture import Mixture
from culmen.blocks.poisson import Poisson
from culmen.export import graph as g
from culmen.export import scoring
from culmen.export.graph import Node, Value, Writer
from culmen.export.scoring import Cells, Measured, Scoring
from culmen.model.decide import ATYPICAL
from culmen.model.model import Model

NUMBERS = 400_000
"""The most parameters of a calculator, which then takes some megabytes."""

_DEPTH = 12

_WORDS: dict[str, Writer] = g.ARITHMETIC | {
    **{name: g.call(f"Math.{name}") for name in ("max", "min", "exp", "log", "abs")},
    "square": g.call("square"),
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
    size = sum(scoring.parameters(t) for t in model.terms if t.weight or t.describes)
    scoring.require_size(size * (1 + len(model.unmeasured)), NUMBERS, "numbers", "a calculator")
    normals: list[str] = []

    def measure(density: Correlated, cells: Sequence[Node]) -> Measured:
        triangles = [[row[: i + 1] for i, row in enumerate(m)] for m in density.covariance.tolist()]
        normals.append(json.dumps([density.mean.tolist(), triangles], separators=(",", ":")))
        xs = scoring.held_columns(cells, density.mean, density.covariance.diagonal(0, 1, 2))
        own = [g.below(cell.seen, 0.5, g.GAP, x) for cell, x in zip(cells, xs, strict=True)]
        both = Node(g.call("measure"), g.literal(f"normals[{len(normals) - 1}]"), _array(own))
        items: list[Value] = [
            Node(f"{{}}[{at}]".format, both) for at in range(2 * len(density.mean))
        ]
        return Measured(items[::2], items[1::2], g.total(cell.seen for cell in cells))

    schema = model.schema
    sizes = [len(schema.levels[name]) if name in schema.levels else None for name in schema.names]
    cells = [
        g.literal(f"number(row[{j}])" if size is None else f"level(row[{j}], {size})")
        for j, size in enumerate(sizes)
    ]

    def present(j: int) -> Value:
        drawn = schema.families[j] == "multinomial"
        return g.largest([cells[j].filled(0.0), 0.0]) if drawn else cells[j].seen

    scores = Scoring(model, cells, measure)
    faults = [g.below(fault, 0.5, g.GAP, float(j)) for j, fault in scores.faults().items()]
    impossible = [
        g.below(x, floor, float(j), g.below(ceiling, x, float(j), g.GAP))
        for j, floor, ceiling in zip(*(own.tolist() for own in model.limited), strict=True)
        for x in [cells[j].filled(floor)]
    ]
    result = Node(
        g.call("verdict"),
        _array(scores.probabilities()),
        _array(_typicality(scores)),
        _array(impossible),
        ATYPICAL,
        g.total(present(j) for j in model.used.tolist()),
        _array(faults),
    )
    library = files("culmen.export").joinpath("library.js").read_text("utf-8")
    return (
        f'(() => {{\n"use strict";\n{library}\nconst normals = [{",".join(normals)}];\n'
        f"return (row) => {{\n{_statements(result)}\n}};\n}})()"
    )


def _array(values: Sequence[Value]) -> Node:
    return Node(lambda *items: f"[{', '.join(items)}]", *values)


def _statements(result: Node) -> str:
    order, uses = g.ordered([result])
    written: dict[Node, tuple[str, int]] = {}
    lines: list[str] = []
    for node in order:
        args = [written[a] if isinstance(a, Node) else (repr(float(a)), 0) for a in node.args]
        write = _WORDS[node.op] if isinstance(node.op, str) else node.op
        text = write(*(text for text, _ in args))
        depth = 1 + max((depth for _, depth in args), default=0)
        if (uses[node] > 1 and node is not g.GAP) or depth > _DEPTH:
            lines.append(f"v[{len(lines)}] = {text};")
            text, depth = f"v[{len(lines) - 1}]", 0
        written[node] = text, depth
    return "\n".join(["const v = [];", *lines, f"return {written[result][0]};"])


def _typicality(scores: Scoring) -> list[Value]:
    """As `Model.typicality`."""
    blind = [scores.model.blind_columns(c) for c in range(len(scores.model.classes))]
    tails = {columns: _combined_tails(scores, columns) for columns in set(blind)}
    return [tails[columns][c] for c, columns in enumerate(blind)]


def _combined_tails(scores: Scoring, without: tuple[int, ...]) -> list[Value]:
    parts, tests = [], []
    for term in scores.model.terms:
        density, cells = scores.inputs(term, without)
        if term.describes and (tails := _tails(scores, density, cells)):
            parts.append(tails)
            tests.append(g.smallest([_dimensions(cells), 1.0]))
    if len(parts) < 2:
        return parts[0] if parts else [1.0] * len(scores.model.classes)
    count = g.total(tests)
    return [_fisher([_log_tail(t) for t in own], count) for own in zip(*parts, strict=True)]


def _tails(scores: Scoring, density: AnyDensity, cells: Cells) -> list[Value]:
    """As the density's `typicality`, and empty where that gives `None`."""
    if isinstance(density, Mixture):
        tails = _tails(scores, density.components, cells)
        return [g.largest(own) for own in scoring.by_class(density, tails)]
    q = g.largest([_dimensions(cells), 1.0])
    if isinstance(density, Independent):
        sums = scoring.independent_sums(density, cells, density.chi_square_terms)
        return [_upper_gamma(q / 2.0, own * -0.5) for own in sums]
    if isinstance(density, Correlated):
        distances = scores.measured(density, cells).distance
        return [_correlated_tail(density, c, own, q) for c, own in enumerate(distances)]
    if isinstance(density, Poisson):
        present = {j: cell for j, cell in enumerate(cells) if cell is not None}
        return [
            _fisher([_poisson_log_tail(cell, rate[j]) for j, cell in present.items()], q)
            for rate in density.rate.tolist()
        ]
    return []


def _correlated_tail(density: Correlated, c: int, distance: Value, q: Value) -> Value:
    if density.doubt is not None:
        df = float(density.doubt.df[c])
        dof, scale = g.largest([df + 1.0 - q, 1.0]), df * density.doubt.inflation[c]
    elif density.tails is not None:
        dof = float(density.tails.dof[c])
        scale = density.tails.dof[c] * density.tails.stretch[c]
    else:
        return _upper_gamma(q / 2.0, distance / 2.0)
    return Node(g.call("upperF"), q, dof, distance / float(scale))


def _poisson_log_tail(cell: Node, rate: float) -> Value:
    return cell.seen * _log_tail(Node(g.call("poissonTail"), cell.filled(0.0), rate))


def _dimensions(cells: Cells) -> Value:
    return g.total(cell.seen for cell in cells if cell is not None)


def _log_tail(tail: Value) -> Value:
    return g.log(g.largest([tail, 1e-300]))


def _upper_gamma(shape: Value, x: Value) -> Value:
    return Node(g.call("upperGamma"), shape, x)


def _fisher(logs: Sequence[Value], tests: Value) -> Value:
    return _upper_gamma(g.largest([tests, 1.0]), 0.0 - g.total(logs))
