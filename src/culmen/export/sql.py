"""A model as one SQL query."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import count

from msgspec.structs import replace

from culmen.blocks.categorical import Categorical
from culmen.blocks.correlated import Correlated
from culmen.errors import DataError, listing, warn
from culmen.export import TooLarge, elimination
from culmen.export import graph as g
from culmen.export.dialects import FEW_CASES, Dialect, dialect_named
from culmen.export.graph import Node, Value
from culmen.export.scoring import (
    Measured,
    Scoring,
    components,
    is_diagonal,
    parameters,
    require_size,
)
from culmen.export.stages import staged
from culmen.model.grouped import Grouped
from culmen.model.model import Model
from culmen.model.term import Term
from culmen.tables.schema import Schema

NUMBERS = 500_000
"""The most parameters of a query."""
SPELT_NUMBERS = 60_000
"""The most that are not in tables of constants. Engines take seconds to plan so many."""
GAP_STEPS = 12_000
"""The most products that a query spells out to integrate gaps out of correlated columns."""

_NO_GAPS = (
    "This model's correlated columns are too many for SQL to integrate gaps out of, "
    "so a row that lacks some of them gets NULL."
)


def to_sql(model: Model | Grouped, table: str, dialect: str = "sqlite") -> str:
    """A query that gives the columns of `table`, then `likeliest` and `p_<class>` for each class.

    They are NULL for a row that cannot be scored exactly. `dialect` is "sqlite", "duckdb" or
    "postgres". `table` may be "schema.table"; put double quotes round a name that holds a dot.
    """
    language = dialect_named(dialect)
    if not isinstance(table, str) or not table:
        raise DataError(f"table must be the name of a table or view, not {table!r}.")
    models = model.models if isinstance(model, Grouped) else (model,)
    terms = [t for m in models for t in m.terms * (1 + len(m.unmeasured)) if t.weight]
    require_size(max(len(m.used) for m in models), language.columns, "columns at once", "SQL")

    def written(gaps: bool) -> tuple[_Query, str]:
        _require_room(terms, language, gaps)
        query = _Query(model, language, gaps)
        return query, query.text(language.table(table))

    try:
        query, text = written(gaps=True)
    except TooLarge:
        query, text = written(gaps=False)
    if query.refuses_gaps:
        warn(_NO_GAPS)
    return text


def _require_room(terms: Sequence[Term], dialect: Dialect, gaps: bool) -> None:
    """Refuse a query that would be too large, before any of it is built."""
    numbers = spelt = steps = 0
    for narrow in terms:
        term = narrow.widest if gaps else replace(narrow, stand_ins=None)
        density = components(term.density)
        size = own = parameters(term)
        if isinstance(density, Correlated):
            steps += elimination.gap_steps(density, term.columns, dialect) if gaps else 0
            if elimination.is_tabled(density, dialect):
                own = 10 * len(density.mean)
            elif not gaps and density.slopes is not None:
                size = own = density.mean.size
        elif isinstance(density, Categorical):
            own = sum(len(table) * min(table.shape[1], FEW_CASES) for table in density.probability)
        numbers, spelt = numbers + size, spelt + own
    require_size(numbers, NUMBERS, "numbers", "SQL")
    require_size(spelt, SPELT_NUMBERS, "terms", "SQL")
    require_size(steps, GAP_STEPS, "products for gaps", "SQL")


class _Query:
    def __init__(self, model: Model | Grouped, dialect: Dialect, gaps: bool) -> None:
        self.model, self.dialect, self.gaps = model, dialect, gaps
        self.refuses_gaps = False
        self._cells: dict[tuple[str, tuple[str, ...] | None], Node] = {}
        self._faults: list[Value] = []

    def text(self, table: str) -> str:
        dialect, classes = self.dialect, self.model.classes
        self._check_names()
        faults, chances = self._outcome()
        best = Node("place", g.largest(chances), *chances)
        outputs = [g.below(faults, 0.5, value, g.GAP) for value in (best, *chances)]
        stages = staged(outputs, dialect, dialect.source(table))
        names = self._output_names()
        (own, index, *reads), source = dialect.query(table, self._guard(table, names), *stages)
        labels = " ".join(f"WHEN {c} THEN {dialect.label(name)}" for c, name in enumerate(classes))
        values = [f"CASE {index} {labels} END", *reads]
        columns = [f"{v} AS {dialect.name(name)}" for v, name in zip(values, names, strict=True)]
        note = f"-- {_NO_GAPS}\n" if self.refuses_gaps else ""
        return f"{note}SELECT " + ",\n  ".join([own, *columns]) + f"\nFROM {source}"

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

    def _outcome(self) -> tuple[Value, list[Value]]:
        """How many reasons a row has to get NULL, and its probabilities if it has none."""
        model = self.model
        if isinstance(model, Model):
            return self._score(model)
        group = self._cell(model.schema, model.by)
        faults, tables = [], []
        for own in model.models:
            fault, chances = self._score(own)
            faults.append(fault)
            tables.append(dict(zip(own.classes, chances, strict=True)))
        chances = [g.pick(group, [t.get(label, 0.0) for t in tables]) for label in model.classes]
        return g.pick(group, faults) + (1.0 - group.seen), chances

    def _score(self, model: Model) -> tuple[Value, list[Value]]:
        schema, used = model.schema, set(model.used.tolist())
        cells = [
            self._cell(schema, name) if j in used else g.GAP for j, name in enumerate(schema.names)
        ]
        scoring = Scoring(model, cells, self._measure, self.gaps)
        self._faults = list(scoring.faults().values())
        chances = scoring.probabilities()
        return g.total([*self._faults, *scoring.standing_in]), chances

    def _cell(self, schema: Schema, name: str) -> Node:
        levels = schema.levels.get(name)
        if (name, levels) not in self._cells:
            self._cells[name, levels] = self._read(schema, name)
        return self._cells[name, levels]

    def _read(self, schema: Schema, name: str) -> Node:
        whole = self.model.schema
        if name not in schema.levels:
            return self.dialect.number_cell(name)
        if (levels := whole.levels[name]) == schema.levels[name]:
            return self.dialect.level_cell(name, levels, partial(whole.level_code, name))
        # As in Python, text is matched once, and each group renumbers the levels that it has.
        own = g.entry(self._cell(whole, name), [schema.level_code(name, t) + 1.0 for t in levels])
        return Node("below", own, 0.5, g.GAP, own - 1.0)

    def _measure(self, density: Correlated, cells: Sequence[Node]) -> Measured:
        gaps = self.gaps or is_diagonal(density)
        if not gaps:
            self.refuses_gaps = True
            seen = g.total(cell.seen for cell in cells)
            self._faults.append(seen * (float(len(cells)) - seen))
        return elimination.measure(density, cells, self.dialect, gaps)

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
        for wanted in ["likeliest", *(f"p_{label}" for label in self.model.classes)]:
            for attempt in count(1):
                suffix = f"_{attempt}" if attempt > 1 else ""
                room = dialect.name_bytes and dialect.name_bytes - len(suffix)
                name = wanted.encode()[:room].decode(errors="ignore") + suffix
                if dialect.identity(name) not in taken:
                    break
            taken.add(dialect.identity(name))
            names.append(name)
        return names
