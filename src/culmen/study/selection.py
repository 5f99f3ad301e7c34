"""Ranking subsets of columns, choosing one, and how firm that choice is."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from culmen.errors import DataError
from culmen.families.recipe import Recipe
from culmen.families.registry import CATEGORICAL, NORMAL, composition_columns
from culmen.model.estimate import ACCOUNTS
from culmen.model.summarize import summarize
from culmen.study.folds import Design, deal, several_units
from culmen.study.subsets import SubsetScorer, tree
from culmen.tables.batch import Batch
from culmen.tables.schema import Schema
from culmen.tables.values import Columns
from culmen.tuning.bases import Numbers, varies
from culmen.tuning.histograms import histogram_bins

if TYPE_CHECKING:
    import polars as pl

_WORK = 50_000_000
"""Subsets x rows x classes that one search may score before it turns greedy."""
_SUBSETS = 70_000
_PATIENCE = 3
"""Steps without a gain after which a greedy search of any size stops."""
_DEEPEST = 40


@dataclass(frozen=True)
class Ranking:
    """Subsets of columns, best first."""

    names: tuple[str, ...]
    subsets: list[tuple[int, ...]]
    scores: np.ndarray
    """The log loss and the accuracy of each subset."""
    method: str

    def named(self, subset: tuple[int, ...]) -> list[str]:
        return [self.names[j] for j in subset]

    @cached_property
    def table(self) -> pl.DataFrame:
        """features, size, log_loss, accuracy. The best rows flatter: they were picked for it."""
        import polars as pl

        return pl.DataFrame(
            {
                "features": [self.named(subset) for subset in self.subsets],
                "size": [len(subset) for subset in self.subsets],
                "log_loss": self.scores[:, 0],
                "accuracy": self.scores[:, 1],
            }
        )


@dataclass(frozen=True)
class Selection:
    """The columns that were chosen, and what half-samples of the rows choose."""

    ranking: Ranking
    choices: Counter[tuple[int, ...]]
    size: int | None
    """How many were asked for; `None` for any number."""

    @property
    def features(self) -> list[str]:
        return self.ranking.named(self.ranking.subsets[0])

    @property
    def stability(self) -> float:
        """The share of half-samples that choose the same columns."""
        return self.choices[self.ranking.subsets[0]] / self.choices.total()

    @property
    def is_stable(self) -> bool:
        return self.stability >= 0.5

    @property
    def rival(self) -> tuple[list[str], float] | None:
        """The commonest other choice, and its share."""
        for subset, count in self.choices.most_common(2):
            if subset != self.ranking.subsets[0]:
                return self.ranking.named(subset), count / self.choices.total()
        return None

    def to_dict(self) -> dict[str, Any]:
        return {
            "features": self.features,
            "stability": self.stability,
            "resamples": self.choices.total(),
            "method": self.ranking.method,
            "best_subsets": self.ranking.table.head(10).to_dicts(),
        }


class Search:
    """One way to rank columns, settled on all the rows so that every fold repeats the same one."""

    def __init__(
        self, batch: Batch, recipe: Recipe, design: Design, size: Any, nested: bool = False
    ) -> None:
        """`size` is a number of columns, or `None` for any. A `nested` search will be run often."""
        width, counts = batch.values.width, batch.class_weights()
        if size is not None and (
            isinstance(size, bool)
            or not isinstance(size, int | np.integer)
            or not 1 <= size <= width
        ):
            raise DataError(f"The number of columns to choose is from 1 to {width}, not {size!r}.")
        if parts := composition_columns(batch.schema):
            name = batch.schema.families[parts[0]].capitalize()
            raise DataError(f"{name} columns count parts of one whole, and cannot be ranked.")
        summarize(batch, "naive", design.n_jobs)  # Names any bad cell.
        self.size: int | None = None if size is None else int(size)
        self._design, self._depth = design, self.size or min(width, _DEEPEST)
        self._recipe, self._stand_in = _stand_in(recipe, counts.min(), self._depth)
        self._binned = recipe.kind == "auto"
        count = math.comb(width, self.size) if self.size else 2 ** min(width, 64) - 1
        each = len(counts) * batch.values.count
        self._subsets: list[tuple[int, ...]] = []
        if count <= max(2 * width, min(_SUBSETS, _WORK // (5 if nested else 1) // each)):
            sizes = [self.size] if self.size else range(1, width + 1)
            every = (itertools.combinations(range(width), length) for length in sizes)
            self._subsets = sorted(itertools.chain.from_iterable(every))
            self._tree = tree(self._subsets)
        # Preparing a column costs about what scoring a thousand cells does.
        self._work = each * (len(self._subsets) or width * min(self._depth, 10)) + 1000 * width

    def _score(
        self, scorer: Callable[[np.ndarray], np.ndarray], width: int
    ) -> tuple[list[tuple[int, ...]], np.ndarray]:
        if self._subsets:
            return self._subsets, scorer(self._tree)
        path: tuple[int, ...] = ()
        subsets, scores, bests = [], [], []
        while len(path) < self._depth:
            tried = [(*path, j) for j in range(width) if j not in path]
            found = scorer(tree(tried))
            path = tried[found[:, 0].argmin()]
            bests.append(found[:, 0].min())
            if self.size in (None, len(path)):
                subsets += [tuple(sorted(subset)) for subset in tried]
                scores.append(found)
            if self.size is None and len(bests) - 1 - np.argmin(bests) >= _PATIENCE:
                break
        return subsets, np.concatenate(scores)

    def rank(self, batch: Batch) -> Ranking:
        scorer = SubsetScorer(batch, self._recipe, self._design, self._depth)
        scorers = [scorer]
        if self._binned:
            scorers.append(
                SubsetScorer(_as_bins(batch), Recipe("naive"), self._design, self._depth)
            )

        def best(nodes: np.ndarray) -> np.ndarray:
            found = np.array([each(nodes) for each in scorers])
            return np.asarray(found[found[:, :, 0].argmin(axis=0), np.arange(found.shape[1])])

        subsets, scores = self._score(best, batch.values.width)
        # Among equals the smaller subset wins, so a copied or constant column is never chosen.
        order = np.lexsort((np.array(list(map(len, subsets))), scores[:, 0].round(12)))
        search = f"all {len(subsets):,} subsets" if self._subsets else "a greedy forward search"
        method = f"{search}, by the log loss of {scorer.method}{self._stand_in}"
        return Ranking(batch.schema.names, [subsets[i] for i in order], scores[order], method)

    def choose(self, batch: Batch) -> tuple[int, ...]:
        return self.rank(batch).subsets[0]

    def select(self, batch: Batch) -> Selection:
        """Choose, and choose again on random halves, which vary about as bootstrap samples do.

        A bootstrap would put copies of a held-out row among the training rows.
        """
        ranking, design = self.rank(batch), self._design
        if not several_units(batch, design.units):
            design = design._replace(units=None)
        # With gaps, each half needs a run of EM, which is slow for many columns.
        slow = "gaps" in ranking.method and batch.values.width > 12
        pairs = 5 if slow else min(25, max(5, _WORK // 2 // self._work))
        seeded = (design._replace(seed=design.seed + 1 + i) for i in range(pairs))
        choices = Counter(
            self.choose(half.train) for repeat in seeded for half in deal(batch, repeat, 2)
        )
        return Selection(ranking, choices, self.size)


def _as_bins(batch: Batch) -> Batch:
    """With numbers as categories, so that a column of any shape shows what it is worth.

    Normal curves make a column that is mostly 0, or has several peaks, look worse than nothing.
    """
    cells, schema = batch.values.dense(), batch.schema
    labelled, levels = batch.take(np.flatnonzero(batch.row_weights)), dict(schema.levels)
    varying = varies(labelled.values)
    for j in NORMAL.columns(schema):
        levels[schema.names[j]] = ("0",)
        cells[:, j] *= varying[j]
    if columns := tuple(j for j in NORMAL.columns(schema) if varying[j]):
        basis = histogram_bins(Numbers(labelled, columns), len(labelled.codes) / len(batch.classes))
        cells[:, columns] = basis.of(batch.values).dense()
        for j, count in zip(columns, basis.bin_counts, strict=True):
            levels[schema.names[j]] = tuple(f"{at:03}" for at in range(count))
    families = (CATEGORICAL.name,) * len(schema.names)
    return replace(
        batch, schema=Schema(schema.names, families, levels), values=Columns.of_matrix(cells)
    )


def _stand_in(recipe: Recipe, smallest: float, depth: int) -> tuple[Recipe, str]:
    """The fixed model that ranks for `recipe`, and words that say so if it is another."""
    if recipe.kind == "auto":
        plain = Recipe("quadratic" if smallest >= 25 * (depth + 1) else "linear")
        return (
            plain,
            f", under a fixed model ({ACCOUNTS[plain.kind]}) or histograms, whichever is better",
        )
    if recipe.kind != "naive" and (recipe.shrinkage or recipe.pooling):
        kind = "linear" if recipe.pooling > 0.5 else recipe.kind
        plain = Recipe("naive" if recipe.shrinkage > 0.5 else kind, recipe.estimate)
        return plain, f", under the nearest plain model ({ACCOUNTS[plain.kind]})"
    return recipe, ""
