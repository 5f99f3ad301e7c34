"""Sizes past which culmen refuses, before it allocates anything large."""

from culmen.errors import DataError

CLASSES = 10_000
TUNED_CLASSES = 2_000
"""For the default model, whose search scores some rows of every class in every class."""
BORROWED_COLUMNS, BORROWED_CELLS = 256, 10_000_000
GROUPS = 10_000
"""The most models that `by` may ask for."""
LEVELS = 100_000
"""Distinct values of one categorical column."""
WORDS = 5_000_000
"""Distinct words of one text column, rare ones included."""
CORRELATED_COLUMNS = 5_000
EXPLAINED_COLUMNS = 500
"""Related columns whose contributions are found. Each takes two passes over them all."""
TABLE_CELLS = 200_000_000
"""Numbers in one fitted table: classes x columns x columns, or classes x levels."""
MODEL_FILE_BYTES = 1 << 30
LINE_BYTES = 16 << 20
"""One record of delimited text."""
FILE_COLUMNS = 50_000
WORKBOOK_BYTES = 1 << 30
"""An xlsx file once it is unpacked."""
SHEET_CELLS = 50_000_000
"""The rectangle from A1 to a sheet's last row and column."""


def require(amount: int, limit: int, what: str, remedy: str) -> None:
    """Refuse `amount` of `what` when it is past `limit`."""
    if amount > limit:
        raise DataError(f"Too many {what}: {amount:,}, and the limit is {limit:,}. {remedy}")
