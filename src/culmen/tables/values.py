"""The numbers of a table as kernels read them. A gap is NaN; a category is its level's index."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias, cast

import numpy as np

from culmen.kernels.strips import ADDRESS, TYPES, gather
from culmen.tables.documents import Documents

NOT_GIVEN = float(np.array(0x7FFC << 48, np.uint64).view(np.float64))
"""The NaN of a cell that nobody offered: an absent column, or a category that the model lacks.

Any other NaN is a blank, which may be evidence. As with R's NA, the bits survive every copy, and
all other code sees just a gap.
"""
_GAP = np.array([NOT_GIVEN])
_ABSENT = (_GAP.ctypes.data, 0, TYPES[_GAP.dtype])


def are_blank(cells: np.ndarray) -> np.ndarray:
    """Which of some float64 cells were left empty, unlike those that are `NOT_GIVEN`."""
    return np.asarray(np.isnan(cells) & (cells.view(np.uint64) != _GAP.view(np.uint64)[0]))


def _readable(array: np.ndarray) -> np.ndarray:
    return array if array.dtype in TYPES else array.astype(np.float64)


@lru_cache(maxsize=32)
def _offsets(width: int, strides: tuple[int, ...], code: int) -> np.ndarray:
    layout = np.empty((width, 3), np.int64)
    layout[:] = 0, strides[0], code
    layout[:, ADDRESS] = np.arange(width) * strides[1]
    return layout


class Columns:
    """A view of rows `start` to `start + count` of some columns, wherever they lie in memory."""

    __slots__ = ("_owner", "count", "documents", "layout", "partial", "start")

    def __init__(
        self,
        layout: np.ndarray,
        start: int,
        count: int,
        owner: Any,
        partial: bool = False,
        documents: Documents | None = None,
    ) -> None:
        self.layout, self.start, self.count, self._owner = layout, start, count, owner
        self.partial = partial
        """False if no column is `absent`."""
        self.documents = documents
        """What the cells of any text column stand for."""

    @staticmethod
    def of_matrix(matrix: np.ndarray, documents: Documents | None = None) -> Columns:
        """View a two-dimensional array of numbers."""
        matrix = _readable(matrix)
        layout = _offsets(matrix.shape[1], matrix.strides, TYPES[matrix.dtype]).copy()
        layout[:, ADDRESS] += matrix.ctypes.data
        return Columns(layout, 0, len(matrix), matrix, False, documents)

    @staticmethod
    def of_arrays(arrays: Sequence[np.ndarray | None], count: int) -> Columns:
        """View one array for each column; `None` is a column of gaps."""
        kept = [None if array is None else _readable(array) for array in arrays]
        if any(array is not None and array.shape != (count,) for array in kept):
            raise ValueError("Every column must have one value for each row.")
        cells = [
            _ABSENT if array is None else (array.ctypes.data, array.strides[0], TYPES[array.dtype])
            for array in kept
        ]
        return Columns(np.array(cells, np.int64).reshape(-1, 3), 0, count, kept, _ABSENT in cells)

    @property
    def width(self) -> int:
        return len(self.layout)

    @property
    def absent(self) -> np.ndarray:
        """Which columns are known to be all gaps, without reading them."""
        return np.asarray(self.layout[:, ADDRESS] == _ABSENT[ADDRESS])

    def slice(self, start: int, stop: int) -> Columns:
        stop = max(start, min(stop, self.count))
        rows = self.start + start, stop - start
        return Columns(self.layout, *rows, self._owner, self.partial, self.documents)

    def select(self, columns: np.ndarray) -> Columns:
        rows = self.start, self.count
        return Columns(self.layout[columns], *rows, self._owner, self.partial, self.documents)

    def without(self, columns: np.ndarray) -> Columns:
        """The same columns, with the given ones turned to gaps."""
        layout = self.layout.copy()
        layout[columns] = _ABSENT
        return Columns(layout, self.start, self.count, self._owner, True, self.documents)

    def take(self, rows: np.ndarray) -> Columns:
        return Columns.of_matrix(self.dense(rows), self.documents)

    def dense(self, rows: np.ndarray | None = None) -> np.ndarray:
        """A float64 copy of the rows at the given positions, or of all."""
        rows = np.arange(self.count) if rows is None else np.array(rows, np.int64)
        if len(rows) and not 0 <= rows.min() <= rows.max() < self.count:
            raise IndexError("A row is out of range.")
        out = np.empty((len(rows), self.width))
        gather(self.layout, self.start, rows, out)
        return out

    def csr(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Row starts, columns and values of the cells that are not 0."""
        from scipy.sparse import csr_array

        return SparseRows(csr_array(self.dense())).csr()

    def __reduce__(self) -> tuple[Any, ...]:
        # Addresses mean nothing in another process.
        return _unpickled, (self.dense(), self.slice(0, 0).absent, self.documents)


def _unpickled(cells: np.ndarray, absent: np.ndarray, documents: Documents | None) -> Columns:
    columns = Columns.of_matrix(cells, documents)
    return columns.without(absent) if absent.any() else columns


Reader: TypeAlias = Callable[[slice | np.ndarray], np.ndarray]
"""Gives the numbers of one column in some rows."""


class _Piecemeal(Columns):
    """Columns of which some must be copied to be read, and so are copied a slice at a time."""

    __slots__ = ("_sources",)

    def __init__(self, sources: Sequence[np.ndarray | Reader | None], count: int) -> None:
        self._sources, self.start, self.count, self._owner = sources, 0, count, []
        self.documents = None

    def __getattr__(self, name: str) -> Any:
        # Only a kernel that is handed every row at once asks for these, and costs the whole copy.
        if name not in ("layout", "partial"):
            raise AttributeError(name)
        whole = self.slice(0, self.count)
        self._owner.append(whole)  # Threads may each make one.
        self.partial, self.layout = whole.partial, whole.layout
        return getattr(self, name)

    def _part(self, rows: slice | np.ndarray, count: int) -> Columns:
        arrays = [
            source if source is None else source(rows) if callable(source) else source[rows]
            for source in self._sources
        ]
        return Columns.of_arrays(arrays, count)

    @property
    def width(self) -> int:
        return len(self._sources)

    def slice(self, start: int, stop: int) -> Columns:
        stop = max(start, min(stop, self.count))
        return self._part(slice(start, stop), stop - start)

    def select(self, columns: np.ndarray) -> Columns:
        picked = np.arange(self.width)[columns]
        return of_sources([self._sources[j] for j in picked], self.count)

    def dense(self, rows: np.ndarray | None = None) -> np.ndarray:
        if rows is None:
            return self.slice(0, self.count).dense()
        return self._part(np.array(rows, np.int64), len(rows)).dense()


def of_sources(
    sources: Sequence[np.ndarray | Reader | None],
    count: int,
    texts: Mapping[int, Any] | None = None,
    ranked: bool = True,
) -> Columns:
    """As `Columns.of_arrays`, where a column may also be read on demand.

    `texts` are Polars strings, by the places that they take.
    """
    if texts:
        documents, cells = Documents.of(list(texts.values()), ranked)
        coded = dict(zip(texts, cells, strict=True))
        arrays = [s(slice(0, count)) if callable(s) else s for s in sources]
        columns = Columns.of_arrays([coded.get(j, a) for j, a in enumerate(arrays)], count)
        columns.documents = documents
        return columns
    if any(map(callable, sources)):
        return _Piecemeal(sources, count)
    return Columns.of_arrays(cast(Sequence[np.ndarray | None], sources), count)


class SparseRows:
    """As `Columns`, over a SciPy CSR matrix."""

    __slots__ = ("_matrix", "count", "start", "width")
    documents = None

    def __init__(self, matrix: Any, start: int = 0, count: int | None = None) -> None:
        self._matrix, self.start, self.width = matrix, start, matrix.shape[1]
        self.count: int = matrix.shape[0] if count is None else count

    def _rows(self) -> Any:
        return self._matrix[self.start : self.start + self.count]

    def matrix(self) -> Any:
        """A copy, with each cell stored once."""
        rows = self._rows().copy()
        rows.sum_duplicates()
        return rows

    def slice(self, start: int, stop: int) -> SparseRows:
        stop = max(start, min(stop, self.count))
        return SparseRows(self._matrix, self.start + start, stop - start)

    def select(self, columns: np.ndarray) -> SparseRows:
        return SparseRows(self._rows()[:, columns])

    def without(self, columns: np.ndarray) -> SparseRows:
        keep = np.ones(self.width)
        keep[columns] = 0.0
        return SparseRows(self._rows().multiply(keep).tocsr())

    def take(self, rows: np.ndarray) -> SparseRows:
        return SparseRows(self._matrix[self.start + rows])

    def dense(self, rows: np.ndarray | None = None) -> np.ndarray:
        return np.asarray((self if rows is None else self.take(rows))._rows().toarray(), np.float64)

    def csr(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        matrix = self._matrix
        return matrix.indptr[self.start : self.start + self.count + 1], matrix.indices, matrix.data


Values: TypeAlias = Columns | SparseRows


def as_columns(values: Values) -> Columns:
    """A dense view, for families that cannot skip zeros."""
    return values if isinstance(values, Columns) else Columns.of_matrix(values.dense())
