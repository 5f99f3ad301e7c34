"""A model as one SQL query."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import count

from msgspec.structs import replace

from culmen.errors import DataError, listing, warn
from culmen.export import TooLarge, elimination, require_size
from culmen.export.dialects import FEW_CASES, Dialect, dialect_named
from culmen.export.stages import staged
from culmen.expr import graph as g
from culmen.expr.graph import Cells, Node, Value
from culmen.expr.matrices import SPELT_OUT, Normals, choose_by_gaps, is_diagonal
from culmen.model.expression import Expression
from culmen.model.grouped import Fitted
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


def to_sql(model: Fitted, table: str, dialect: str = "sqlite") -> str:
    """A query that gives the columns of `table`, then `likeliest` and `p_<class>` for each class.

    They are NULL for a row that cannot be scored exactly. `dialect` is "sqlite", "duckdb" or
    "postgres". `table` may be "schema.table"; put double quotes round a name that holds a dot.
    """
    language = dialect_named(dialect)
    if not isinstance(table, str) or not table:
        raise DataError(f"table must be the name of a table or view, not {table!r}.")
    models = model.members.values()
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
        term = narrow.widest if gaps else narrow
        size = in_text = term.density.size
        if (normals := term.density.unmixed.joint) is not None:
            steps += elimination.gap_steps(normals, term.columns, dialect) if gaps else 0
            if elimination.is_tabled(normals, dialect):
                in_text = 10 * len(normals.mean)
            elif not gaps and normals.slopes is not None:
                size = in_text = normals.mean.size
        elif tables := term.density.level_shares:
            in_text = sum(len(table) * min(table.shape[1], FEW_CASES) for table in tables)
        numbers, spelt = numbers + size, spelt + in_text
    require_size(numbers, NUMBERS, "numbers", "SQL")
    require_size(spelt, SPELT_NUMBERS, "terms", "SQL")
    require_size(steps, GAP_STEPS, "products for gaps", "SQL")


class _Lowering:
    """Spells out the matrix operations. Unless `gaps`, a row with only some cells is refused."""

    def __init__(self, dialect: Dialect, gaps: bool) -> None:
        self.dialect, self.gaps = dialect, gaps
        self.refusals: dict[Normals, Value] = {}
        """Each is above 0 for a row that is refused."""

    def __call__(self, outputs: Sequence[Value]) -> list[Value]:
        # The branches for gaps go first, so that their distances are never spelt out.
        outputs = g.rewritten(outputs, {"if_complete": self._if_complete})
        return g.rewritten(outputs, SPELT_OUT | {"mahalanobis": self._mahalanobis})

    def _refuses(self, normals: Normals, seen: Value) -> bool:
        if self.gaps or is_diagonal(normals):
            return False
        self.refusals[normals] = seen * (float(normals.mean.shape[1]) - seen)
        return True

    def _if_complete(self, normals: Normals, seen: Value, complete: Value, gappy: Value) -> Value:
        if self._refuses(normals, seen):
            return g.below(seen, 0.5, 0.0, complete)
        return choose_by_gaps(normals, seen, complete, gappy)

    def _mahalanobis(self, normals: Normals, *args: Value) -> list[Value]:
        xs, seen = args[: len(args) // 2], args[len(args) // 2 :]
        if not self._refuses(normals, g.total(seen)):
            return elimination.mahalanobis(self.dialect, True, normals, xs, seen)
        # A row with none of the cells is no evidence.
        return [
            seen[0] * x for x in elimination.mahalanobis(self.dialect, False, normals, xs, seen)
        ]


def _stands_in(term: Term, cells: Cells) -> Value:
    """Above 0 for a row in which a stand-in may count."""
    spares = [cells[j] for j in term.widest.columns[len(term.columns) :]]
    if not spares:
        return 0.0
    seen = g.count_seen([cells[j] for j in term.columns])
    return g.below(seen, len(term.columns) - 0.5, g.count_seen(spares), 0.0)


class _Query:
    def __init__(self, model: Fitted, dialect: Dialect, gaps: bool) -> None:
        self.model, self.dialect, self.gaps = model, dialect, gaps
        self.refuses_gaps = False
        self._cells: dict[tuple[str, tuple[str, ...] | None], Node] = {}

    def text(self, table: str) -> str:
        dialect, classes = self.dialect, self.model.classes
        self._check_names()
        faults, chances = self._outcome()
        best = Node("place", g.largest(chances), *chances)
        outputs = [g.below(faults, 0.5, value, g.GAP) for value in (best, *chances)]
        stages = staged(outputs, dialect, dialect.source(table))
        names = self._output_names()
        (inputs, index, *reads), source = dialect.query(table, self._guard(table, names), *stages)
        labels = " ".join(f"WHEN {c} THEN {dialect.label(name)}" for c, name in enumerate(classes))
        values = [f"CASE {index} {labels} END", *reads]
        columns = [f"{v} AS {dialect.name(name)}" for v, name in zip(values, names, strict=True)]
        note = f"-- {_NO_GAPS}\n" if self.refuses_gaps else ""
        return f"{note}SELECT " + ",\n  ".join([inputs, *columns]) + f"\nFROM {source}"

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
        for member in model.models:
            fault, chances = self._score(member)
            faults.append(fault)
            tables.append(dict(zip(member.classes, chances, strict=True)))
        chances = [g.pick(group, [t.get(label, 0.0) for t in tables]) for label in model.classes]
        return g.pick(group, faults) + (1.0 - group.seen), chances

    def _score(self, model: Model) -> tuple[Value, list[Value]]:
        schema, used = model.schema, set(model.used.tolist())
        cells = [
            self._cell(schema, name) if j in used else g.GAP for j, name in enumerate(schema.names)
        ]
        faults = list(Expression(model, cells).faults().values())
        if not self.gaps:
            faults += [_stands_in(term, cells) for term in model.terms if term.weight]
            model = replace(model, terms=tuple(replace(t, stand_ins=None) for t in model.terms))
        lower = _Lowering(self.dialect, self.gaps)
        chances = lower(Expression(model, cells).probabilities())
        self.refuses_gaps |= bool(lower.refusals)
        return g.total([*faults, *lower.refusals.values()]), chances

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
        code = g.entry(self._cell(whole, name), [schema.level_code(name, t) + 1.0 for t in levels])
        return Node("below", code, 0.5, g.GAP, code - 1.0)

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
