"""A model as one SQL query."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from enum import Enum
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from culmen.errors import DataError, listing
from culmen.export import TooLarge, elimination, loops, require_size
from culmen.export.decision import APPROXIMATE_TAILS, cheapest, is_called, place
from culmen.export.dialects import FEW_CASES, Dialect, dialect_named
from culmen.export.outcome import Outcome
from culmen.export.stages import staged
from culmen.expr import graph as g
from culmen.expr.graph import Node, Value
from culmen.expr.matrices import SPELT_OUT, is_diagonal
from culmen.families.normal.correlated import Correlated
from culmen.model.certainty import check_certainty
from culmen.model.decide import cost_matrix
from culmen.model.expression import Expression
from culmen.model.grouped import Fitted
from culmen.model.term import Term

NUMBERS = 500_000
"""The most parameters of a query."""
LOOPED_NUMBERS = 2_000_000
"""The most besides that only loops read: covariances and trees."""
SPELT_NUMBERS = 60_000
"""The most that are not in tables of constants. Engines take seconds to plan so many."""
GAP_STEPS = 12_000
"""The most products that a query spells out to integrate gaps out of correlated columns."""


class _Way(Enum):
    """How distances are computed, from the quickest to run to the shortest to write."""

    SPELT = "every step of the elimination of gaps is written out"
    MIXED = "that holds for complete rows, and rows with gaps go through a loop"
    LOOPED = "all rows go through the loop"


class _Calls(NamedTuple):
    certainty: float
    costs: np.ndarray | None


def to_sql(
    model: Fitted,
    table: str,
    dialect: str = "sqlite",
    certainty: float | None = None,
    costs: Any = None,
) -> str:
    """A query that gives the columns of `table`, then `likeliest` and `p_<class>` for each class.

    They are NULL for a row that Python would refuse. `dialect` is "sqlite", "duckdb" or
    "postgres". `table` may be "schema.table"; put double quotes round a name that holds a dot.
    With a `certainty` or `costs` there is also `decision`, as `decide` gives it.
    """
    language = dialect_named(dialect)
    if not isinstance(table, str) or not table:
        raise DataError(f"table must be the name of a table or view, not {table!r}.")
    models = model.members.values()
    terms, calls = [t for m in models for t in m.terms * (1 + len(m.unmeasured)) if t.weight], None
    if certainty is not None or costs is not None:
        check_certainty(certainty := 0.0 if certainty is None else certainty)
        calls = _Calls(certainty, None if costs is None else cost_matrix(costs, model.classes))
        terms += [t for m in models for t in m.terms if t.describes and t.density.moments()]
    require_size(max(len(m.used) for m in models), language.columns, "columns at once", "SQL")

    def written(way: _Way) -> str:
        _require_room(terms, language, way)
        return _Query(model, language, way, calls).text(language.table(table))

    for way in (_Way.SPELT, _Way.MIXED):
        with suppress(TooLarge):
            return written(way)
    return written(_Way.LOOPED)


def _require_room(terms: Sequence[Term], dialect: Dialect, way: _Way) -> None:
    """Refuse a query that would be too large, before any of it is built."""
    numbers = spelt = steps = looped = 0
    for term in (narrow.widest for narrow in terms):
        size = in_text = term.density.size
        if (normals := term.density.unmixed.joint) is not None and not is_diagonal(normals):
            if way is _Way.SPELT:
                steps += elimination.gap_steps(normals, term.columns, dialect)
            if elimination.is_tabled(normals, dialect):
                in_text = 10 * len(normals.mean)
            if way is not _Way.SPELT:
                looped += normals.covariance.size // 2
            if way is _Way.LOOPED or (way is _Way.MIXED and normals.slopes is not None):
                size = normals.mean.size
                in_text = 10 * len(normals.mean) if normals.slopes is None else normals.mean.size
        elif tables := term.density.level_shares:
            in_text = sum(len(table) * min(table.shape[1], FEW_CASES) for table in tables)
        elif term.density.is_tabular:
            size, in_text, looped = 0, len(term.columns), looped + size
        numbers, spelt = numbers + size, spelt + in_text
    require_size(numbers, NUMBERS, "numbers", "SQL")
    require_size(looped, LOOPED_NUMBERS, "numbers in loops", "SQL")
    require_size(spelt, SPELT_NUMBERS, "terms", "SQL")
    require_size(steps, GAP_STEPS, "products for gaps", "SQL")


def _mahalanobis(
    dialect: Dialect, way: _Way, for_scores: bool, normals: Correlated, *args: Value
) -> list[Value]:
    width = len(args) // 2
    present = [j for j in range(width) if isinstance(args[width + j], Node)]
    xs, seen = [args[j] for j in present], [args[width + j] for j in present]
    normals = normals if len(present) == width else normals.marginal(np.array(present))
    if way is _Way.SPELT or is_diagonal(normals):
        return elimination.mahalanobis(dialect, True, normals, xs, seen)
    count = g.total(seen)
    some, lacking = g.smallest([count, 1.0]), float(len(xs)) - count
    # Linear scores need distances only for rows with gaps.
    needed = normals.slopes is None or not for_scores
    always = way is _Way.LOOPED and needed
    found = loops.mahalanobis(dialect, normals, xs, seen, some if always else some * lacking)
    if way is _Way.MIXED and needed:
        quick = elimination.mahalanobis(dialect, False, normals, xs, seen)
        found = [g.below(lacking, 0.5, *pair) for pair in zip(quick, found, strict=True)]
    return [some * value for value in found]  # A row with none of the cells is no evidence.


class _Query:
    def __init__(self, model: Fitted, dialect: Dialect, way: _Way, calls: _Calls | None) -> None:
        self.model, self.dialect, self.way, self.calls = model, dialect, way, calls

    def text(self, table: str) -> str:
        dialect, classes = self.dialect, self.model.classes
        self._check_names()
        outcome = Outcome(self.model, self._read)
        results = outcome.each(self._results)
        results.insert(0, place(g.largest(chances := results[: len(classes)]), chances))
        stages = staged(outcome.unless_refused(results), dialect, dialect.source(table))
        names = self._output_names()
        (inputs, *values), source = dialect.query(table, self._guard(table, names), *stages)
        labels = " ".join(f"WHEN {c} THEN {dialect.label(name)}" for c, name in enumerate(classes))
        for at in (0, -1) if self.calls else (0,):
            values[at] = f"CASE {values[at]} {labels} END"
        columns = [f"{v} AS {dialect.name(name)}" for v, name in zip(values, names, strict=True)]
        return "SELECT " + ",\n  ".join([inputs, *columns]) + f"\nFROM {source}"

    def _read(self, name: str) -> Node:
        schema = self.model.schema
        if name not in schema.levels:
            return self.dialect.number_cell(name)
        return self.dialect.level_cell(name, schema.levels[name], partial(schema.level_code, name))

    def _spelt(self, values: Sequence[Value], for_scores: bool) -> list[Value]:
        rules = {
            "mahalanobis": partial(_mahalanobis, self.dialect, self.way, for_scores),
            "forest": partial(loops.leaf_sums, self.dialect),
        }
        return g.rewritten(values, SPELT_OUT | APPROXIMATE_TAILS | rules)

    def _results(self, expression: Expression) -> list[Value]:
        """Of one group's model: a probability for each of all the classes, and any call's index."""
        member, classes = expression.model, self.model.classes
        chances = self._spelt(expression.probabilities(), True)
        own = dict(zip(member.classes, chances, strict=True))
        every = [own.get(label, 0.0) for label in classes]
        if self.calls is None:
            return every
        tails = self._spelt(expression.typicality(), False)
        called = is_called(expression, chances, tails, self.calls.certainty)
        choice = cheapest(every, self.calls.costs, member.priors_of(classes) > 0)
        return [*every, g.below(called, 0.5, -1.0, choice)]

    def _guard(self, table: str, names: Sequence[str]) -> str:
        """An always-true clause, which no engine accepts if the table has one of these names.

        With two columns of one name, SQLite and DuckDB would read the older: stale scores.
        """
        quoted = [self.dialect.name(name) for name in names]
        results = ", ".join(f"0 AS {name}" for name in quoted)
        return (
            "-- If a name is ambiguous here, the table already has a column named like a result."
            "\n-- Score a view that renames it or leaves it out."
            f"\nWHERE NOT EXISTS (SELECT {', '.join(quoted)}"
            f"\n  FROM {table} AS culmen_own, (SELECT {results}) AS culmen_results WHERE 1 = 0)"
        )

    def _check_names(self) -> None:
        alike: dict[bytes, str] = {}
        for name in self.model.schema.names:
            if (other := alike.setdefault(self.dialect.identity(name), name)) != name:
                raise DataError(
                    f"{type(self.dialect).__name__} cannot tell the columns "
                    f"{listing([other, name])} apart. Rename one and fit again."
                )

    def _output_names(self) -> list[str]:
        """A name that the engine would take for an earlier one, or a feature's, is numbered."""
        dialect, names = self.dialect, []
        taken = set(map(dialect.identity, self.model.schema.names))
        chances = (f"p_{label}" for label in self.model.classes)
        for wanted in ["likeliest", *chances, *(["decision"] if self.calls else [])]:
            for attempt in count(1):
                suffix = f"_{attempt}" if attempt > 1 else ""
                room = dialect.name_bytes and dialect.name_bytes - len(suffix)
                name = wanted.encode()[:room].decode(errors="ignore") + suffix
                if dialect.identity(name) not in taken:
                    break
            taken.add(dialect.identity(name))
            names.append(name)
        return names
