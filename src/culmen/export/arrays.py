"""Arrays of numbers in each engine, and loops over them. Indices are integers, and begin at 0."""

from __future__ import annotations

from collections.abc import Sequence

_CELL = 30
"""The characters of a number in one of SQLite's arrays."""


class Arrays:
    """As PostgreSQL has them. A loop's `body` is text that names its `index`."""

    def constant(self, numbers: Sequence[str]) -> str:
        return f"'{{{','.join(numbers)}}}'::float8[]"

    def of(self, *values: str) -> str:
        return f"ARRAY[{', '.join(values)}]::float8[]"

    def at(self, array: str, index: str) -> str:
        return f"({array})[{index} + 1]"

    def element(self, numbers: Sequence[str], index: str) -> str:
        """One of some constants."""
        return self.at(self.constant(numbers), index)

    def quotient(self, top: str, bottom: str) -> str:
        return f"(({top}) / ({bottom}))"

    def _range(self, index: str, count: str, wanted: str) -> str:
        # The first test always holds. It keeps the estimate of the cost below that for compiling.
        series = f"generate_series(0, {count} - 1) AS {index}"
        return f"FROM {series} WHERE {index} - {index} = 0 AND {wanted}"

    def mapped(self, index: str, count: str, body: str, wanted: str = "true") -> str:
        return f"ARRAY(SELECT CAST({body} AS float8) {self._range(index, count, wanted)})"

    def summed(self, index: str, count: str, body: str) -> str:
        return f"(SELECT sum({body}) {self._range(index, count, 'true')})"

    def gathered(self, names: Sequence[str]) -> str:
        """An aggregate of columns in the order of `part`, one after another, as one array."""
        return " || ".join(f"array_agg({name} ORDER BY part)" for name in names)

    def index(self, name: str) -> str:
        """How a body names the index of its loop."""
        return name


class Lists(Arrays):
    """DuckDB's."""

    def constant(self, numbers: Sequence[str]) -> str:
        return f"'[{','.join(numbers)}]'::DOUBLE[]"

    def of(self, *values: str) -> str:
        return f"[{', '.join(values)}]::DOUBLE[]"

    def quotient(self, top: str, bottom: str) -> str:
        return f"(({top}) // ({bottom}))"

    def mapped(self, index: str, count: str, body: str, wanted: str = "true") -> str:
        condition = "" if wanted == "true" else f" IF {wanted}"
        return f"[CAST({body} AS DOUBLE) FOR {index} IN range({count}){condition}]"

    def summed(self, index: str, count: str, body: str) -> str:
        return f"list_sum({self.mapped(index, count, body)})"


class Blobs(Arrays):
    """SQLite has no arrays, but a slice of a BLOB is found at once."""

    def constant(self, numbers: Sequence[str]) -> str:
        return f"CAST('{''.join(number.rjust(_CELL) for number in numbers)}' AS BLOB)"

    def _cell(self, value: str) -> str:
        return f"printf('%{_CELL}s', quote({value}))"

    def of(self, *values: str) -> str:
        return f"CAST({joined(list(map(self._cell, values)), ' || ')} AS BLOB)"

    def at(self, array: str, index: str) -> str:
        return f"CAST(substr({array}, {_CELL} * ({index}) + 1, {_CELL}) AS REAL)"

    def element(self, numbers: Sequence[str], index: str) -> str:
        width = max(map(len, numbers))
        cells = "".join(number.rjust(width) for number in numbers)
        size = f"length(CAST('{' ' * width}' AS BLOB))"
        return f"CAST(substr(CAST('{cells}' AS BLOB), {size} * ({index}) + 1, {size}) AS REAL)"

    def _range(self, index: str, count: str, wanted: str) -> str:
        zeros = f"'[0' || replace(hex(zeroblob({count} - 1)), '00', ',0') || ']'"
        return f"FROM json_each({zeros}) AS {index} WHERE {wanted}"

    def mapped(self, index: str, count: str, body: str, wanted: str = "true") -> str:
        return f"(SELECT {self.gathered([body])} {self._range(index, count, wanted)})"

    def gathered(self, names: Sequence[str]) -> str:
        columns = [f"group_concat({self._cell(name)}, '')" for name in names]
        return f"CAST({' || '.join(columns)} AS BLOB)"

    def index(self, name: str) -> str:
        return f"{name}.key"


def joined(items: list[str], sign: str) -> str:
    """In brackets of twenty, since SQLite limits the depth of an expression."""
    while len(items) > 1:
        items = [f"({sign.join(items[at : at + 20])})" for at in range(0, len(items), 20)]
    return items[0]
