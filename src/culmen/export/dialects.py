"""How SQLite, DuckDB and PostgreSQL each write names, constants, cells and the whole query."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from culmen.errors import DataError
from culmen.export.arrays import Arrays, Blobs, Lists, joined
from culmen.export.words import ARITHMETIC, Writer, call, fragment, literal
from culmen.expr.graph import Node
from culmen.files.notation import MISSING, NO_NUMBER
from culmen.tables.categories import decimal_parts, respellings
from culmen.tables.schema import Label

ROW = "culmen_row"
"""The query's own name for the user's table."""

_GAPS = sorted({word.lower() for word in (*MISSING, *NO_NUMBER)})
_JIT_CHARACTERS = 30_000
FEW_CASES = 32
"""The longest CASE. Engines try each WHEN in turn, so anything longer is looked up."""
_FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
"""Letters and digits as East Asian keyboards type them."""
_PART = r'"(?:[^"]|"")+"|[^".]+'


class StageInput(NamedTuple):
    """Where a chain of stages begins."""

    letter: str
    """Begins the names of its columns."""
    clause: str = ""
    """The FROM clause of the first stage."""
    first: tuple[str, ...] = ()
    """The first stage's definitions of `carried`."""
    carried: tuple[str, ...] = ()
    """Columns that every stage passes on."""


def _switch(subject: str, cases: Sequence[tuple[object, object]], otherwise: str = "NULL") -> str:
    whens = " ".join(f"WHEN {key} THEN {value}" for key, value in cases)
    return f"CASE {subject} {whens} ELSE {otherwise} END" if cases else otherwise


def _writable(text: str) -> str:
    if "\0" in text:
        raise DataError(f"SQL cannot hold the NUL character in {text!r}. Rename it and fit again.")
    return text


class Dialect:
    """What the engines share; each subclass says where its own differs."""

    real = "DOUBLE"
    arrays = Arrays()
    extremes = ("greatest", "least")
    fence = ""
    """Ends a stage, so that the planner does not paste its expressions into each of their uses."""
    columns = 1600
    """The widest stage."""
    name_bytes: int | None = None

    def words(self) -> dict[str, Writer]:
        zero, one = self.number(0.0), self.number(1.0)
        return ARITHMETIC | {
            "max": call(self.extremes[0]),
            "min": call(self.extremes[1]),
            "exp": call("exp"),
            "log": call("ln"),
            "abs": call("abs"),
            "floor": call("floor"),
            "square": "power({}, 2)".format,
            "gap": lambda: f"CAST(NULL AS {self.real})",
            "seen": lambda x: self.typed(f"CASE WHEN {x} IS NULL THEN {zero} ELSE {one} END"),
            "filled": call("coalesce"),
            "below": lambda *args: self.typed(
                "CASE WHEN {} < {} THEN {} ELSE {} END".format(*args)
            ),
            "pick": lambda at, *options: self.typed(_switch(at, list(enumerate(options)), zero)),
            "entry": self._entry,
            "place": lambda x, *options: _switch(x, [(o, at) for at, o in enumerate(options)]),
        }

    def _entry(self, at: str, *numbers: str) -> str:
        """One of some constants by its index, or 0 for a gap."""
        usual = Counter(numbers).most_common(1)[0][0]
        others = [(index, text) for index, text in enumerate(numbers) if text != usual]
        if len(others) > FEW_CASES:
            element = self.arrays.element(numbers, f"CAST({at} AS INTEGER)")
            return f"coalesce({element}, {self.number(0.0)})"
        return self.typed(_switch(f"coalesce({at}, -1)", [(-1, self.number(0.0)), *others], usual))

    def _look_up(self, text: str, codes: Sequence[tuple[str, int]]) -> str:
        """The lowest code of the keys that equal `text`, or NULL."""
        rows = ",".join(f"({key},{code})" for key, code in codes)
        # SQLite indexes the keys for a join, but not for a WHERE clause.
        return (
            f"(WITH culmen_levels(level, code) AS MATERIALIZED (VALUES {rows})\n"
            f" SELECT CAST(min(code) AS {self.real}) FROM (SELECT {text} AS cell) AS cells"
            " LEFT JOIN culmen_levels ON level = cell)"
        )

    def number(self, value: float) -> str:
        return repr(float(value))

    def typed(self, expression: str) -> str:
        """An expression that may hold only constants, as a floating-point number."""
        return expression

    def text(self, value: str) -> str:
        return "'" + _writable(value).replace("'", "''") + "'"

    def name(self, name: str) -> str:
        return '"' + _writable(name).replace('"', '""') + '"'

    def identity(self, name: str) -> bytes:
        """Names with the same identity are one column to the engine."""
        return name.encode().lower()

    def table(self, table: str) -> str:
        """Dots part a schema from its table, except within double quotes."""
        if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART})){{0,2}}", table):
            return self.name(table)
        parts = re.findall(_PART, table)
        return ".".join(self.name(p[1:-1].replace('""', '"') if p[0] == '"' else p) for p in parts)

    def label(self, label: Label) -> str:
        if isinstance(label, bool | int):
            return str(label).upper()
        return self.text(label) if isinstance(label, str) else self.number(label)

    def number_cell(self, column: str) -> Node:
        """A column as a number, NULL for a gap, or infinity for what is no number."""
        cell = f"{ROW}.{self.name(column)}"
        words = ", ".join(map(self.text, _GAPS))
        gap = f"{cell} IS NULL OR lower(trim(CAST({cell} AS TEXT))) IN ({words})"
        node = literal(self._number(cell, gap))
        node.blank = 1.0 - node.seen
        return node

    def _number(self, cell: str, gap: str) -> str:
        raise NotImplementedError

    def level_cell(self, column: str, levels: Sequence[str], code: Callable[[str], int]) -> Node:
        """A column as the index that `code` gives its text, or NULL if it gives none."""
        text = literal(self._text(f"{ROW}.{self.name(column)}"))
        tidy = fragment(self._single_spaced, text)
        node = self._level(text, tidy, levels, code)
        empty = "CASE WHEN coalesce({}, '') = '' THEN 1 ELSE 0 END"
        node.blank = fragment(self.typed(empty).format, tidy)
        return node

    def _level(
        self, text: Node, tidy: Node, levels: Sequence[str], code: Callable[[str], int]
    ) -> Node:
        # Naming `tidy` twice makes it a column of its own, so that it is computed once.
        key = fragment(
            "CASE WHEN rtrim(ltrim({0}, '-0123456789'), '0') = '.' "
            "THEN rtrim(rtrim({0}, '0'), '.') "
            "WHEN length({0}) > 2 THEN lower({0}) ELSE {0} END".format,
            tidy,
            tidy,
        )
        exact = [(self.text(level), at) for at, level in enumerate(levels)]
        loose = [
            (self._key(spelling), at)
            for at, level in enumerate(levels)
            for spelling in _spellings(level)
            # The added space asks for a loose match, which fails where two levels are alike.
            if code(spelling + " ") == at
        ]
        loose = list(dict.fromkeys(loose + self._aliases(levels)))
        # A fraction may end in any number of zeros. Asking with more of them than any level has
        # fails where two levels differ only in theirs.
        zeros = "0" * max(map(len, levels), default=0)
        fractions = [
            (self.text(short), at)
            for at, level in enumerate(levels)
            if (parts := decimal_parts(level)) and parts[1]
            if code((short := ".".join(parts)) + zeros) == at
        ]
        if len(levels) <= FEW_CASES or not loose:

            def write(typed: str, tidied: str, _: str = "") -> str:
                last = _switch(f"rtrim({tidied}, '0')", fractions)
                return self.typed(_switch(typed, exact, _switch(tidied, loose, last)))

            return fragment(write, text, key, key) if fractions else fragment(write, text, key)
        found = [
            fragment(lambda a: self._look_up(a, exact), text),
            fragment(lambda b, _: self._look_up(b, loose), key, key),
        ]
        if fractions:
            found.append(fragment(lambda b: self._look_up(f"rtrim({b}, '0')", fractions), key))
        return fragment(call("coalesce"), *found)

    def _text(self, cell: str) -> str:
        return f"CAST({cell} AS TEXT)"

    def _single_spaced(self, text: str) -> str:
        return f"trim(regexp_replace({text}, '[[:space:]\u00a0]+', ' ', 'g'))"

    def _key(self, spelling: str) -> str:
        if re.fullmatch(r"-?\d+\.0*", spelling):
            return self.text(spelling.partition(".")[0])
        if len(spelling) <= 2:
            return self.text(spelling)
        # Engines differ in which letters they can lower, so each lowers both sides itself.
        return (
            self.text(spelling.lower()) if spelling.isascii() else f"lower({self.text(spelling)})"
        )

    def _aliases(self, levels: Sequence[str]) -> list[tuple[str, int]]:
        return []

    def source(self, table: str) -> StageInput:
        """How the first stage sees the user's table; by default, as the row of an outer query."""
        return StageInput("v")

    def constants(self, table: np.ndarray, condition: str) -> tuple[StageInput, list[Node]]:
        """A table of numbers as a source, which is empty unless `condition`, and its columns."""
        arrays = [self.arrays.constant(list(map(repr, row))) for row in table.tolist()]
        rows = ",\n".join(f"({at}, {array})" for at, array in enumerate(arrays))
        # The first test always holds. It keeps PostgreSQL's estimate of the cost low: see `query`.
        clause = f" FROM (VALUES\n{rows}) AS parts(part, p) WHERE part - part = 0 AND {condition}"
        array = literal("p")
        items = [self.item(array, at) for at in range(table.shape[1])]
        return StageInput("w", clause, ("part",), ("part",)), items

    def takes_constants(self, count: int) -> bool:
        """Whether a row of `constants` may hold so many."""
        return True

    def item(self, array: Node, at: int) -> Node:
        return fragment(lambda text: self.arrays.at(text, str(at)), array)

    def query(
        self, table: str, where: str, stages: str, last: str, results: Sequence[str]
    ) -> tuple[list[str], str]:
        """How the outer SELECT reads the table's columns and each result, and all after FROM."""
        raise NotImplementedError


def _spellings(level: str) -> list[str]:
    """SQL cannot bring a cell to one Unicode form, so the forms of a level are listed."""
    plain = respellings(level)
    wide = [spelling.translate(_FULL_WIDTH) for spelling in plain]
    return plain + [
        unicodedata.normalize(form, case)
        for spelling in (wide if level.isascii() else plain + wide)
        for case in (spelling, spelling.lower(), spelling.upper(), spelling.title())
        for form in ("NFC", "NFD", "NFKC")
    ]


class SQLite(Dialect):
    real = "REAL"
    arrays = Blobs()
    extremes = ("max", "min")
    fence = " LIMIT -1 OFFSET 0"
    columns = 2000

    def number(self, value: float) -> str:
        # SQLite rounds twice as it reads a number, and can miss the shortest spelling by one bit.
        text = f"{value:.18g}"
        return text + ".0" if text.lstrip("-").isdigit() else text

    def _number(self, cell: str, gap: str) -> str:
        # The comparison holds only if all of a text is a number; CAST alone reads a prefix.
        return (
            f"CASE WHEN {cell} = CAST({cell} AS NUMERIC) THEN CAST({cell} AS REAL) "
            f"WHEN {gap} THEN NULL ELSE 9e999 END"
        )

    def _text(self, cell: str) -> str:
        return f"CAST({cell} AS TEXT) COLLATE BINARY"

    def _single_spaced(self, text: str) -> str:
        for space in ("char(9)", "char(10)", "char(13)", "char(160)", "'    '", "'  '", "'  '"):
            text = f"replace({text}, {space}, ' ')"
        return f"trim({text})"

    def _aliases(self, levels: Sequence[str]) -> list[tuple[str, int]]:
        """SQLite stores booleans as 0 and 1."""
        stored = {"False": "'0'", "True": "'1'"}
        if not stored.keys() >= set(levels):
            return []
        return [(stored[level], at) for at, level in enumerate(levels)]

    def constants(self, table: np.ndarray, condition: str) -> tuple[StageInput, list[Node]]:
        rows = ",\n".join(f"({', '.join(map(self.number, row))})" for row in table.tolist())
        items = [literal(f"column{at + 1}") for at in range(table.shape[1])]
        return StageInput("w", f" FROM (VALUES\n{rows}) WHERE {condition}"), items

    def takes_constants(self, count: int) -> bool:
        return count < self.columns

    def query(
        self, table: str, where: str, stages: str, last: str, results: Sequence[str]
    ) -> tuple[list[str], str]:
        # A table-valued function is SQLite's only lateral join, and it needs no rowid.
        items = joined([f"lower(quote({result}))" for result in results], " || ',' || ")
        scored = f"{stages}\nSELECT '[[' || {items} || ']]' FROM {last}"
        reads = [f"json_extract(scored.value, '$[{at}]')" for at in range(len(results))]
        source = f"{table} AS {ROW}\nCROSS JOIN json_each((\n{scored}\n)) AS scored"
        return [f"{ROW}.*", *reads], f"{source}\n{where}"


class DuckDB(Dialect):
    arrays = Lists()

    def number(self, value: float) -> str:
        # Without an exponent it would be a DECIMAL.
        text = super().number(value)
        return text if "e" in text else text + "e0"

    def _number(self, cell: str, gap: str) -> str:
        value = f"TRY_CAST({cell} AS DOUBLE)"
        return (
            f"CASE WHEN NOT isnan({value}) THEN {value} WHEN isnan({value}) OR {gap} THEN NULL "
            "ELSE CAST('infinity' AS DOUBLE) END"
        )

    def _look_up(self, text: str, codes: Sequence[tuple[str, int]]) -> str:
        # A subquery is a join. Many joins take minutes to plan, and a short list is soon searched.
        if len(codes) > 3000:
            return super()._look_up(text, codes)
        keys, values = ",".join(key for key, _ in codes), [str(code) for _, code in codes]
        return f"({self.arrays.constant(values)})[list_position([{keys}], {text})]"

    def source(self, table: str) -> StageInput:
        # Subqueries become joins, which would shuffle the rows.
        first = ROW, "row_number() OVER () AS place"
        return StageInput("v", f" FROM {table} AS {ROW}", first, (ROW, "place"))

    def query(
        self, table: str, where: str, stages: str, last: str, results: Sequence[str]
    ) -> tuple[list[str], str]:
        scored = f"(\n{stages}\nSELECT * FROM {last}\n) AS scored"
        return [f"{ROW}.*", *results], f"{scored}\n{where}\nORDER BY scored.place"


class PostgreSQL(Dialect):
    real = "float8"
    fence = " OFFSET 0"
    name_bytes = 63

    def typed(self, expression: str) -> str:
        return f"({expression})::float8"

    def text(self, value: str) -> str:
        # An E string reads the same whatever the server's standard_conforming_strings is.
        text = super().text(value)
        return "E" + text.replace("\\", "\\\\") if "\\" in text else text

    def _look_up(self, text: str, codes: Sequence[tuple[str, int]]) -> str:
        # The planner builds the object once. Of equal keys it keeps the last.
        keys = ",".join(key for key, _ in reversed(codes))
        values = ",".join(str(code) for _, code in reversed(codes))
        return self.typed(f"jsonb_object(ARRAY[{keys}], '{{{values}}}') ->> {text}")

    def identity(self, name: str) -> bytes:
        return name.encode()[: self.name_bytes].decode(errors="ignore").encode()

    def _number(self, cell: str, gap: str) -> str:
        return f"CASE WHEN {gap} THEN NULL ELSE CAST({cell} AS float8) END"

    def query(
        self, table: str, where: str, stages: str, last: str, results: Sequence[str]
    ) -> tuple[list[str], str]:
        scored = f"CROSS JOIN LATERAL (\n{stages}\nSELECT * FROM {last}\n) AS scored\n{where}"
        if len(stages) > _JIT_CHARACTERS:
            scored += (
                "\n-- Always true. It lowers the planner's estimate, so that JIT compilation, which"
                "\n-- is slow for a query this long, waits for a table large enough to repay it."
                f"\nAND num_nulls({ROW}.*) = 0"
            )
        reads = [f"scored.{result}" for result in results]
        return [f"{ROW}.*", *reads], f"{table} AS {ROW}\n{scored}"


def dialect_named(name: str) -> Dialect:
    known = {"sqlite": SQLite, "duckdb": DuckDB, "postgres": PostgreSQL, "postgresql": PostgreSQL}
    if str(name).lower() not in known:
        raise DataError(f"dialect must be 'sqlite', 'duckdb' or 'postgres', not {name!r}.")
    return known[name.lower()]()
