"""Naming the cell that a kernel refused."""

import numpy as np

from culmen.errors import CellError, DataError
from culmen.expr.cells import LARGEST_CELL
from culmen.families.family import Support
from culmen.families.normal.common import LARGEST
from culmen.families.registry import blocks, family_of
from culmen.kernels.threads import spans
from culmen.tables.schema import Schema
from culmen.tables.values import SparseRows, Values


def find_fault(values: Values, schema: Schema, counted: np.ndarray | None = None) -> DataError:
    """The error for the first bad cell. `counted` marks the rows of a fit, which is stricter."""
    supports = [(family.support, np.array(group)) for family, group in blocks(schema)]
    limits = np.full(len(schema.names), np.finfo(float).max if counted is None else LARGEST)
    for support, group in supports:
        if support.discrete and counted is None:
            limits[group] = LARGEST_CELL
    for start, stop in spans(values.count, _rows_at_a_time(values)):
        rows, columns, cells = _cells(values.slice(start, stop))
        rows += start
        bad = abs(cells) > limits[columns]
        for support, group in supports:
            bad |= np.isin(columns, group) & support.excludes(cells)
        if counted is not None:
            bad &= counted[rows]
        if bad.any():
            row, j, value = (part[bad.argmax()].item() for part in (rows, columns, cells))
            return CellError(row, schema.names[j], _problem(value, family_of(schema, j).support))
    return DataError("The values or weights are too large to add up. Use larger units.")


def _cells(values: Values) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, columns and values, row by row. A sparse table's zeros are passed over."""
    if isinstance(values, SparseRows):
        starts, columns, cells = values.csr()
        stored = slice(starts[0], starts[-1])
        return np.repeat(np.arange(values.count), np.diff(starts)), columns[stored], cells[stored]
    rows, columns = np.divmod(np.arange(values.count * values.width), values.width)
    return rows, columns, values.dense().ravel()


def _rows_at_a_time(values: Values) -> int:
    return 1 << 12 if isinstance(values, SparseRows) else max(1, (1 << 19) // values.width)


def _problem(value: float, support: Support) -> str:
    if np.isinf(value):
        return f"the value is infinite ({value}). Correct it, or leave the cell empty."
    if support.excludes(np.array(value)):
        return f"{value:g} {support.problem}"
    return f"{value:g} is too large to work with. Correct it, or change the unit."
