"""Summarising rows that are in memory."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Protocol, Self, TypeVar

import numpy as np
from msgspec import structs

from culmen.families.base import BadCell
from culmen.families.categorical import LevelCounts
from culmen.families.normal.joint import check_size
from culmen.families.recipe import Kind
from culmen.families.registry import NORMAL, blocks, continuous_columns, reads_sparse
from culmen.kernels.moments import class_slack
from culmen.kernels.threads import spans, spread
from culmen.model import indicators
from culmen.model.extent import Extremes
from culmen.model.faults import find_fault
from culmen.model.reserve import Reserve
from culmen.model.summary import Summary
from culmen.model.transforms import Transformer
from culmen.tables.batch import Batch
from culmen.tables.values import SparseRows


class Mergeable(Protocol):
    def merge(self, other: Self) -> Self: ...


M = TypeVar("M", bound=Mergeable)

_WAVE_CELLS = 1 << 22
"""Cells of partial summaries that may wait to be merged."""


def merge_chunks(batch: Batch, work: Callable[[Batch], M], cells: int, n_jobs: int | None) -> M:
    """Merge `work` over chunks of a batch, where each result holds about `cells` numbers.

    Chunk edges and the order of merging depend on the data's shape alone, so the result has the
    same bits for any number of threads.
    """
    count, width = batch.values.count, batch.values.width
    if isinstance(batch.values, SparseRows) and reads_sparse(batch.schema):
        width = 1 + len(batch.values.csr()[2]) // max(count, 1)
    # A chunk must be worth its hand-over, and large beside the summary that it costs to merge.
    least = max(1 << 19, 8 * cells) // width
    pieces = 1 << max(count // max(least, 64), 1).bit_length() - 1
    if count // pieces * width < 1 << 22:
        pieces = min(pieces, max(8, 1 << (count * width >> 22).bit_length()))
    edges = spans(count, max(1, -(-count // pieces))) or [(0, 0)]
    try:
        merged: list[M] = []
        for first, last in spans(len(edges), max(2, _WAVE_CELLS // max(cells, 1))):
            merged += spread(lambda span: work(batch.slice(*span)), edges[first:last], n_jobs)
            merged = [reduce(lambda a, b: a.merge(b), merged)]
    except BadCell:
        raise find_fault(batch.values, batch.schema, batch.row_weights > 0) from None
    return merged[0]


def summarize(batch: Batch, kind: Kind, n_jobs: int | None = None) -> Summary:
    """The summary that a fixed model needs, without classes and levels that have no weight."""
    if not batch.classes:
        # Kernels need a class to write to; pruning takes it away again.
        batch = Batch(batch.schema, batch.values, (0,), batch.codes, batch.weights)
    schema, classes, coding = batch.schema, len(batch.classes), {}
    if kind == "linear" and (categories := schema.categories):
        coding = indicators.few_levels(schema, LevelCounts.of(batch.select(categories)).counts)
    joint, transforms = indicators.inputs(schema, coding)
    cells = classes * (len(schema.names) + sum(map(len, schema.levels.values())))
    if kind != "naive":
        matrices = 1 if kind == "linear" else classes
        check_size(matrices, len(joint))
        cells += matrices * len(joint) ** 2

    groups = blocks(schema)
    if coding:  # The numbers are summarised together with the 0/1 columns.
        groups = [(family, columns) for family, columns in groups if family.has_levels]

    def work(part: Batch) -> Summary:
        found = {
            family.name: family.summarize(part.select(columns), kind) for family, columns in groups
        }
        if coding:
            values = Transformer(tuple(transforms))(part.values.select(np.array(joint)))
            found[NORMAL.name] = NORMAL.summarize(replace(part, values=values), kind)
        return Summary(
            schema, batch.classes, part.class_weights(), found, coding, slack=_slack(part)
        )

    summary = merge_chunks(batch, work, cells, n_jobs)
    numeric = continuous_columns(schema)
    extremes = Extremes.of(batch.select(numeric)) if numeric else None
    return structs.replace(summary, extremes=extremes, reserve=Reserve.of(batch)).pruned()


def _slack(batch: Batch) -> np.ndarray | None:
    if not len(batch.weights):
        return None
    class_slack(batch.codes, batch.weights, slack := np.empty(len(batch.classes)))
    return slack if slack.any() else None
