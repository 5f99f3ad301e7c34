"""Groups of rows, named by one column or by several.

Several columns go by one name, and each group by one key: the parts, written as a line of CSV is.
"""

from __future__ import annotations

import csv
from collections.abc import Sequence

import numpy as np

from culmen.errors import DataError
from culmen.kernels.numbering import Numbering
from culmen.tables.schema import Schema
from culmen.tables.values import Values


def joined_name(parts: Sequence[str]) -> str:
    if len(parts) == 1:
        return parts[0]
    plain = (part == part.strip() and not set(part) & set(',"\r\n') for part in parts)
    quoted = ('"' + part.replace('"', '""') + '"' for part in parts)
    return ", ".join(a if ok else b for a, b, ok in zip(parts, quoted, plain, strict=True))


def name_parts(name: str, several: bool) -> tuple[str, ...]:
    """The inverse of `joined_name`."""
    return tuple(next(csv.reader([name], skipinitialspace=True))) if several else (name,)


def by_columns(by: str | None, names: Sequence[str]) -> tuple[str, ...]:
    """The columns, of a table with these `names`, that `by` stands for."""
    return () if by is None else name_parts(by, by not in names)


def group_codes(values: Values, schema: Schema, by: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's index into the sorted keys, or -1 if a cell of `by` is missing; and those keys."""
    columns = by_columns(by, schema.names)
    cells = values.select(np.array([schema.names.index(name) for name in columns])).dense()
    if len(columns) == 1:
        return np.nan_to_num(cells[:, 0], nan=-1).astype(np.intp), schema.levels[by]
    known = ~np.isnan(cells).any(axis=1)
    numbering = Numbering(cells[known], 1)
    keys = [
        joined_name(
            [schema.levels[name][int(code)] for name, code in zip(columns, row, strict=True)]
        )
        for row in cells[known][numbering.firsts]
    ]
    codes = np.full(len(cells), -1)
    codes[known] = np.argsort(sorted(range(len(keys)), key=keys.__getitem__))[numbering.codes()]
    return codes, tuple(sorted(keys))


def name_of_by(columns: Sequence[str], names: Sequence[str]) -> str:
    """What some of a table's columns go by together."""
    if (by := joined_name(columns)) in names and len(columns) > 1:
        raise DataError(f"A column is named {by!r}, just as these are together. Rename it.")
    return by
