"""Naming the cell that a kernel refused."""

import numpy as np

from culmen.blocks.families import COUNTS
from culmen.blocks.normal import LARGEST
from culmen.errors import CellError, DataError
from culmen.kernels.threads import spans
from culmen.tables.schema import Schema
from culmen.tables.values import Values


def find_fault(values: Values, schema: Schema, counted: np.ndarray | None = None) -> DataError:
    """The error for the first bad cell. `counted` marks the rows of a fit, which is stricter."""
    counts = np.isin(schema.families, COUNTS)
    for start, stop in spans(values.count, max(1, (1 << 20) // values.width)):
        rows = values.slice(start, stop).dense()
        limit = np.where(counts, 1e300, np.finfo(float).max) if counted is None else LARGEST
        bad = (abs(rows) > limit) | (counts & (rows < 0))
        if counted is not None:
            bad &= counted[start:stop, None]
        if bad.any():
            row, j = np.argwhere(bad)[0]
            value = rows[row, j]
            if np.isinf(value):
                problem = f"the value is infinite ({value}). Correct it, or leave the cell empty."
            elif counts[j] and value < 0:
                problem = f"{value:g} is negative, and a count cannot be."
            else:
                problem = f"{value:g} is too large to work with. Correct it, or change the unit."
            return CellError(start + int(row), schema.names[j], problem)
    return DataError("The values or weights are too large to add up. Use larger units.")
