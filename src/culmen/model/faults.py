"""Naming the cell that a kernel refused."""

import numpy as np

from culmen.blocks.families import COUNTS
from culmen.blocks.normal import LARGEST
from culmen.errors import CellError, DataError
from culmen.kernels.threads import spans
from culmen.tables.schema import Schema
from culmen.tables.values import SparseRows, Values


def find_fault(values: Values, schema: Schema, counted: np.ndarray | None = None) -> DataError:
    """The error for the first bad cell. `counted` marks the rows of a fit, which is stricter."""
    counts = np.isin(schema.families, COUNTS)
    limit = np.where(counts, 1e300, np.finfo(float).max) if counted is None else LARGEST
    limits = np.broadcast_to(limit, counts.shape)
    for start, stop in spans(values.count, _rows_at_a_time(values)):
        starts, columns, cells = values.slice(start, stop).csr()
        columns, cells = columns[starts[0] : starts[-1]], cells[starts[0] : starts[-1]]
        rows = np.repeat(np.arange(start, stop), np.diff(starts))
        bad = (abs(cells) > limits[columns]) | (counts[columns] & (cells < 0))
        if counted is not None:
            bad &= counted[rows]
        if bad.any():
            row, j, value = (part[bad.argmax()].item() for part in (rows, columns, cells))
            return CellError(row, schema.names[j], _problem(value, counts[j]))
    return DataError("The values or weights are too large to add up. Use larger units.")


def _rows_at_a_time(values: Values) -> int:
    return 1 << 12 if isinstance(values, SparseRows) else max(1, (1 << 19) // values.width)


def _problem(value: float, is_count: bool) -> str:
    if np.isinf(value):
        return f"the value is infinite ({value}). Correct it, or leave the cell empty."
    if is_count and value < 0:
        return f"{value:g} is negative, and a count cannot be."
    return f"{value:g} is too large to work with. Correct it, or change the unit."
