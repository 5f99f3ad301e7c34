"""The error and the warning that users meet."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from culmen.text.words import series

if TYPE_CHECKING:
    import numpy as np


class DataError(ValueError):
    """The input cannot be used; the message names the cause and the remedy."""


class CellError(DataError):
    """One cell is at fault. A reader of files can restate `row`, counted from 0, as a line."""

    def __init__(self, row: int, column: str, problem: str) -> None:
        super().__init__(row, column, problem)
        self.row, self.column, self.problem = row, column, problem

    def __str__(self) -> str:
        return f"Row {self.row}, column {self.column!r}: {self.problem}"


@contextmanager
def located(rows: int | np.ndarray) -> Iterator[None]:
    """Restate a bad cell's row in a larger table, given where these rows begin or where each is."""
    try:
        yield
    except CellError as error:
        row = rows + error.row if isinstance(rows, int) else int(rows[error.row])
        raise CellError(row, error.column, error.problem) from None


class DataWarning(UserWarning):
    """The input was used, but there is something that the user should know."""


def warn(message: str) -> None:
    """Issue a `DataWarning` that points at the user's line, not at ours."""
    import inspect

    package = str(Path(__file__).parent)
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DataWarning, stacklevel=level)


def listing(items: Sequence[object], most: int = 6) -> str:
    """Quote a few items for a message: `'a', 'b' and 12 more`."""
    return series(items, most, repr)
