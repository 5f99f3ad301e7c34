"""An expression graph as a chain of SELECTs, in which each shared value is computed once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from culmen.export import require_size
from culmen.export.dialects import Dialect, StageInput
from culmen.export.words import fragment, literal, writer
from culmen.expr import graph as g
from culmen.expr.graph import Node, Value

STAGES = 150
"""The longest chain. DuckDB and SQLite count every stage toward a depth of 1,000."""

_BATCH = 900
"""After this many new columns, later work waits for a new stage, where most of them are gone."""
_DEPTH = 8
"""The deepest nesting within one column. SQLite's parser has a stack of 100."""


class _Written(NamedTuple):
    text: str
    depth: int
    reads: frozenset[int]
    """The columns of earlier stages that the text names."""


def staged(
    outputs: Sequence[Value], dialect: Dialect, source: StageInput
) -> tuple[str, str, list[str]]:
    """A WITH clause, the name of its last stage, and the names that `outputs` have there."""
    v = source.letter
    results = [fragment(dialect.typed, value) for value in outputs]
    order, uses = g.ordered(results)
    words, wanted = dialect.words(), set(results)
    written: dict[Node, _Written] = {}
    texts: list[str] = []
    born: list[int] = []
    needed: list[int] = []
    floor = batch = 0
    for node in order:
        args = [
            written[arg] if isinstance(arg, Node) else _Written(dialect.number(arg), 0, frozenset())
            for arg in node.args
        ]
        write = writer(node, words)
        step = written[node] = _Written(
            write(*(arg.text for arg in args)),
            1 + max((arg.depth for arg in args), default=0),
            frozenset().union(*(arg.reads for arg in args)),
        )
        # Only the first stage can see the table.
        is_cell = not args and node is not g.GAP
        if is_cell or node in wanted or (args and uses[node] > 1) or step.depth >= _DEPTH:
            if (batch := batch + (not is_cell)) > _BATCH:
                floor, batch = max(born) + 1, 0
            stage = 0 if is_cell else max([floor, *(born[column] + 1 for column in step.reads)])
            for column in step.reads:
                needed[column] = max(needed[column], stage - 1)
            written[node] = _Written(f"{v}{len(texts)}", 0, frozenset([len(texts)]))
            texts.append(step.text)
            born.append(stage)
            needed.append(stage)
    count = max(born) + 1
    require_size(count, STAGES, "steps one after another", "SQL")
    for node in results:
        needed[min(written[node].reads)] = count - 1
    selects = [list(source.carried if stage else source.first) for stage in range(count)]
    for column, text in enumerate(texts):
        selects[born[column]].append(f"\n    {text} AS {v}{column}")
    for column in range(len(texts)):
        for stage in range(born[column] + 1, needed[column] + 1):
            selects[stage].append(f"{v}{column}")
    require_size(max(map(len, selects)), dialect.columns, "columns at once", "SQL")
    sources = [source.clause, *(f" FROM culmen_{v}{stage}" for stage in range(count - 1))]
    chain = [
        f"culmen_{v}{stage} AS (SELECT {', '.join(select)}\n {sources[stage]}{dialect.fence})"
        for stage, select in enumerate(selects)
    ]
    names = [written[node].text for node in results]
    return "WITH " + ",\n".join(chain), f"culmen_{v}{count - 1}", names


def each_row(
    dialect: Dialect,
    table: np.ndarray,
    shared: Sequence[Value],
    body: Callable[[Sequence[Value], Sequence[Value]], list[Value]],
    wanted: Value = 1.0,
) -> Node:
    """A subquery that gives `body(row, shared)` for each row of a table of constants.

    `Dialect.item` reads it: every row's first result, then every row's second. It does no work
    where `wanted` is 0.
    """

    def write(condition: str, *texts: str) -> str:
        source, constants = dialect.constants(table, f"{condition} > 0")
        outputs = body(constants, [literal(text) for text in texts])
        stages, last, names = staged(outputs, dialect, source)
        return f"({stages}\nSELECT {dialect.arrays.gathered(names)} FROM {last})"

    return fragment(write, wanted, *shared)
