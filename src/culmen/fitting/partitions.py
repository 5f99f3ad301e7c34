"""Dask frames and arrays as a source of parts. They run on whatever scheduler the user has set."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from operator import call
from typing import Any, TypeVar
from uuid import uuid4

import dask
import numpy as np

from culmen.errors import CellError, DataError, located
from culmen.fitting.sources import Layout, Part, Read, Source
from culmen.tables import cells
from culmen.tables.cells import is_a, is_dask
from culmen.tables.frames import Table, in_memory, open_table
from culmen.tables.labels import as_column, encode_labels
from culmen.tables.schema import find

R = TypeVar("R")

FAN_IN = 4
"""Summaries that one task merges."""
_TRUTHS = frozenset({"False", "True"})
"""Dask turns a column of booleans and `None` into these words, as it does any objects."""


def pieces(data: Any, alone: bool = True) -> tuple[list[Any], list[int] | None]:
    """A collection's blocks of whole rows, and their lengths if Dask knows them.

    Dask's optimiser may cut a frame anew, so it is used only on one that is `alone`.
    """
    if not is_a(data, "dask.array", "Array"):
        return list(data.to_delayed(optimize_graph=alone)), None
    if not data.ndim:
        raise DataError("Expected an array of rows, not a single value.")
    data = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    lengths = None if np.isnan(data.shape[0]) else list(data.chunks[0])
    return list(data.to_delayed(optimize_graph=alone).ravel()), lengths


def blank_block(X: Any) -> Any:
    """A block of X with no rows."""
    if is_a(X, "dask.array", "Array"):
        return np.empty((0, *X.shape[1:]), X.dtype)
    return X._meta


def shared(value: Any) -> Any:
    """A value that many tasks take, put in the graph once and as it is."""
    return dask.delayed(value, name=f"culmen-{uuid4()}", traverse=False)


class _Misaligned(Exception):
    """X and a column beside it are not cut at the same rows."""


class _Undecided(Exception):
    """A partition's labels are the words True and False, which may have been booleans."""


class _Fault(Exception):
    """The number of a partition, and a `CellError` that counts rows from its start."""


class Partitions(Source):
    """A source whose parts are summarised where they lie, and merged in a tree."""

    remote = True
    _trusting = True
    """Whether a column with as many partitions as X is taken to be cut as X is."""
    _truths: bool | None = None
    """Whether all labels are `_TRUTHS`. It takes a pass, so it is found only if some are."""

    def __init__(self, X: Any, y: Any, weights: Any, n_jobs: int | None) -> None:
        self.n_jobs = n_jobs
        given = [y] if weights is None else [y, weights]
        self._blank = blank_block(X)
        if hasattr(X._meta, "tocsr"):
            raise DataError(
                "Dask's blocks must be dense. Give sparse ones to partial_fit, in turn."
            )
        self._blocks, self._lengths = pieces(X, not any(map(is_dask, given)))
        self._given, self._columns = given, [self._beside(column) for column in given]
        if not (isinstance(y, str) or is_dask(y)):
            self._truths = False

    def _beside(self, column: Any) -> list[Any]:
        """What stands for a column in each partition of X."""
        if isinstance(column, str) or np.isscalar(column):
            return [column] * len(self._blocks)
        if is_dask(column):
            blocks, lengths = pieces(column, alone=False)
            unknown = lengths is None or self._lengths is None
            if len(blocks) == len(self._blocks) and (
                self._trusting if unknown else lengths == self._lengths
            ):
                return blocks
            lengths = lengths or _count(blocks)
        else:
            column = as_column(in_memory(None, column)[1], "y and sample_weight")
            blocks, lengths = [], [len(column)]
        edges, starts = self._edges, np.cumsum([0, *lengths])
        if starts[-1] != edges[-1]:
            raise DataError(f"There are {edges[-1]:,} rows but {starts[-1]:,} labels or weights.")
        if not blocks:
            return [shared(_rows(column, start, stop)) for start, stop in pairwise(edges)]

        def span(start: int, stop: int) -> Any:
            found = (
                np.flatnonzero((starts[1:] > start) & (starts[:-1] < stop)) if stop > start else [0]
            )
            first = starts[found[0]]
            return dask.delayed(_span)(start - first, stop - first, *(blocks[i] for i in found))

        return [span(start, stop) for start, stop in pairwise(edges)]

    @cached_property
    def _edges(self) -> list[int]:
        """The row at which each partition starts, and the end."""
        self._lengths = self._lengths or _count(self._blocks)
        return [0, *np.cumsum(self._lengths).tolist()]

    @cached_property
    def _labelled(self) -> int:
        """How many rows have a target. The same pass finds the lengths of the partitions."""
        blocks = self._blocks if isinstance(self._given[0], str) or not self._lengths else None
        tasks = [
            dask.delayed(_census)(blocks and blocks[i], y) for i, y in enumerate(self._columns[0])
        ]
        lengths, labelled = zip(*dask.compute(*tasks), strict=True)
        self._lengths = self._lengths or list(lengths)
        return int(sum(labelled))

    def head(self) -> Table:
        """A column of Python objects is of the kind that its first cells show."""
        names = [column for column in self._given if isinstance(column, str)]
        table = open_table(_features(self._blank, names))
        columns = [table.column(j) for j in range(len(table.names))]
        for block in self._blocks:
            unknown = [j for j, c in enumerate(columns) if c.dtype.name == "object" and not len(c)]
            if not unknown:
                break
            found = dask.delayed(_examples)(block, shared(names), shared(unknown)).compute()
            columns = [found.get(j, column) for j, column in enumerate(columns)]
        return Table(table.names, table.named, 0, columns.__getitem__, None)

    def source(self, read: Read, layout: Layout) -> Source:
        self._read, self.layout = read, layout
        return self

    def fold(
        self, work: Callable[[Part], R], merge: Callable[[R, R], R], placed: bool = False
    ) -> R:
        labelled = self._labelled if placed else 0
        starts = self._edges if placed else [0] * len(self._blocks)
        run = shared(partial(_run, work, self._read, labelled, self._truths))
        join = shared(partial(_join, merge))
        blocks = enumerate(zip(self._blocks, *self._columns, strict=True))
        level = [dask.delayed(call)(run, i, starts[i], *inputs) for i, inputs in blocks]
        while len(level) > 1:
            groups = [level[i : i + FAN_IN] for i in range(0, len(level), FAN_IN)]
            level = [dask.delayed(call)(join, *group) for group in groups]
        try:
            result: R = level[0].compute()
        except _Fault as fault:
            index, error = fault.args
            before = self._lengths[:index] if self._lengths else _count(self._blocks[:index])
            with located(sum(before)):
                raise error from None
        except _Undecided:
            pairs = zip(self._blocks, self._columns[0], strict=True)
            self._truths = all(dask.compute(*(dask.delayed(_only_truths)(*pair) for pair in pairs)))
            return self.fold(work, merge, placed)
        except _Misaligned:
            if not self._trusting:
                raise DataError("The partitions changed length between passes.") from None
            self._trusting = False
            self._columns = [self._beside(column) for column in self._given]
            return self.fold(work, merge, placed)
        return result


def _join(merge: Callable[[R, R], R], *results: R) -> R:
    return reduce(merge, results)


def _length(block: Any) -> int:
    return int(block.shape[0])


def _count(blocks: list[Any]) -> list[int]:
    return list(dask.compute(*map(dask.delayed(_length), blocks)))


def _census(block: Any, y: Any) -> tuple[int, int]:
    codes = encode_labels(_column(block, y), 1)[1]
    return len(codes) if block is None else _length(block), int((codes >= 0).sum())


def _is_dask_text(y: Any) -> bool:
    """Whether a Series, or a frame of one column, has the type that Dask gives to objects."""
    column = y.iloc[:, 0] if is_a(y, "pandas", "DataFrame") else y
    return bool(column.dtype.name == "string")


def _rows(column: Any, start: int, stop: int) -> Any:
    return getattr(column, "iloc", column)[start:stop]


def _span(start: int, stop: int, *blocks: Any) -> Any:
    """Some rows of consecutive blocks."""
    if isinstance(blocks[0], np.ndarray):
        return np.concatenate(blocks)[start:stop]
    import pandas as pd

    return pd.concat(blocks).iloc[start:stop]


def _column(block: Any, column: Any) -> Any:
    if isinstance(column, str):
        table = open_table(block)
        return table.column(find(column, table.names))
    return np.full(_length(block), column) if np.isscalar(column) else column


def _only_truths(block: Any, y: Any) -> bool:
    return _TRUTHS.issuperset(encode_labels(_column(block, y), 1)[0])


def _features(block: Any, names: Sequence[str]) -> Any:
    """A block without the columns that were named as the target or the weights."""
    return in_memory(block, names[0], names[-1])[0] if names else block


def _examples(block: Any, names: Sequence[str], places: Sequence[int]) -> dict[int, np.ndarray]:
    """For some of the features, one cell of each type that is no gap."""
    table = open_table(_features(block, names))
    found = {j: {type(x): x for x in table.column(j) if not cells.is_gap(x)} for j in places}
    return {j: np.fromiter(kinds.values(), object, len(kinds)) for j, kinds in found.items()}


def _run(
    work: Callable[[Part], R],
    read: Read,
    labelled: int,
    truths: bool | None,
    index: int,
    start: int,
    block: Any,
    *given: Any,
) -> R:
    """`work` on one partition."""
    y, *weights = (_column(block, column) for column in given)
    if any(len(column) != _length(block) for column in (y, *weights)):
        raise _Misaligned
    X = _features(block, [column for column in given if isinstance(column, str)])
    try:
        with located(start):
            batch = replace(read(X, y, weights[0] if weights else None), origin=start)
        if (
            truths is None
            and batch.classes
            and _TRUTHS.issuperset(batch.classes)
            and _is_dask_text(y)
        ):
            raise _Undecided
        if truths:
            batch = replace(batch, classes=tuple(label == "True" for label in batch.classes))
        return work(Part(batch, start, labelled))
    except CellError as error:
        raise _Fault(index, CellError(error.row - start, error.column, error.problem)) from None
