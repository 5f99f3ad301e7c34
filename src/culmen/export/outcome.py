"""A model, or one for each group, as expressions of a table's named columns."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from culmen.expr import graph as g
from culmen.expr.graph import Node, Value
from culmen.model.expression import Expression
from culmen.model.grouped import Fitted, Grouped
from culmen.model.model import Model
from culmen.tables.schema import Schema


class Outcome:
    """`read` gives a column's cell: a number, or the index of a level of `model.schema`."""

    def __init__(self, model: Fitted, read: Callable[[str], Node]) -> None:
        self.model, self._read = model, read
        self._cells: dict[tuple[str, tuple[str, ...] | None], Node] = {}
        self._expressions = [self._expression(member) for member in model.members.values()]
        self._index = self._group(model) if isinstance(model, Grouped) else None

    def each(self, compute: Callable[[Expression], Sequence[Value]]) -> list[Value]:
        """What `compute` gives for the model of the row's group."""
        found = [compute(expression) for expression in self._expressions]
        if self._index is None:
            return list(found[0])
        return [g.pick(self._index, options) for options in zip(*found, strict=True)]

    def probabilities(self) -> list[Value]:
        def of_all_classes(expression: Expression) -> list[Value]:
            chances = dict(zip(expression.model.classes, expression.probabilities(), strict=True))
            return [chances.get(label, 0.0) for label in self.model.classes]

        return self.each(of_all_classes)

    def unless_refused(self, values: Sequence[Value]) -> list[Value]:
        """Gaps for a row that Python would refuse, or whose group has no model."""
        (faults,) = self.each(lambda expression: [g.total(expression.faults().values())])
        if self._index is not None:
            faults += 1.0 - self._index.seen
        return [g.below(faults, 0.5, value, g.GAP) for value in values]

    def _group(self, model: Grouped) -> Node:
        """The index of the row's group, or a gap if it has no model."""
        cells = [self._cell(model.schema, name) for name in model.by_columns]
        if len(cells) == 1:
            return cells[0]
        # Columns are taken in one at a time, and only the beginnings of real keys get a number.
        code: Value = 1.0
        known: list[tuple[str, ...]] = [()]
        for length, (name, cell) in enumerate(zip(model.by_columns, cells, strict=True), 1):
            longer = {key[:length]: None for key in model.keys}
            number = {start: place + 1.0 for place, start in enumerate(longer)}
            levels = model.schema.levels[name]
            options = [
                g.entry(cell, [number.get((*start, t), 0.0) for t in levels]) for start in known
            ]
            code, known = g.pick(code, [0.0, *options]), list(longer)
        return Node("below", code, 0.5, g.GAP, code - 1.0)

    def _expression(self, model: Model) -> Expression:
        schema, used = model.schema, set(model.used.tolist())
        cells = [
            self._cell(schema, name) if j in used else g.GAP for j, name in enumerate(schema.names)
        ]
        return Expression(model, cells)

    def _cell(self, schema: Schema, name: str) -> Node:
        levels, whole = schema.levels.get(name), self.model.schema
        if (name, levels) in self._cells:
            return self._cells[name, levels]
        if levels == whole.levels.get(name):
            cell = self._read(name)
        else:  # As in Python, text is matched once, and each group renumbers the levels it has.
            codes = [schema.level_code(name, text) + 1.0 for text in whole.levels[name]]
            code = g.entry(self._cell(whole, name), codes)
            cell = Node("below", code, 0.5, g.GAP, code - 1.0)
            cell.blank = self._cell(whole, name).blank
        return self._cells.setdefault((name, levels), cell)
