"""What a picture is of: a model, a bounded sample of rows, and the columns and classes to show."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from culmen.errors import DataError, listing
from culmen.families.family import Support
from culmen.families.recipe import Kind
from culmen.families.registry import family_of
from culmen.model import describe
from culmen.model.recipe import class_places
from culmen.plot import points, style
from culmen.plot.arguments import as_keys, column_place, understood
from culmen.tables.batch import Batch, conformed
from culmen.tables.sampling import Draw
from culmen.tables.schema import Label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CLASSES = 30
CROWD = 8
"""More classes than this would hide each other, so each gets less ink."""
MOST_ROWS = 20_000
"""Behind a histogram or an empirical curve."""
MOST_POINTS = 1_500
"""In a scatter plot."""
MOST_CELLS = 4_000_000
_PAIRED = 12
"""The best columns, of which every pair is tried."""


class View(NamedTuple):
    """A model with its own rows, as an `Evaluation` has them."""

    fitted: Any
    batch: Batch
    palette: tuple[Label, ...]
    """The classes that share out the colours: with a model for each group, those of all groups."""


def largest(counts: np.ndarray, most: int = MOST_CLASSES) -> list[int]:
    """The positions of the largest counts, in their own order."""
    return sorted(np.argsort(-counts, kind="stable")[:most].tolist())


def thinned(codes: np.ndarray, most: int) -> np.ndarray:
    """The positions of about `most` rows, drawn at random but sparing the small classes."""
    return Draw(most, rare=most).rows(codes + 1) if len(codes) else np.arange(0)


def extent(values: np.ndarray, codes: np.ndarray, margin: float = 0.06) -> tuple[float, float]:
    """Axis limits that hold every value but the wild ones, which would flatten the rest."""
    codes, values = codes[np.isfinite(values)], values[np.isfinite(values)]
    if not len(values):
        return 0.0, 1.0
    cores = np.array(
        [np.quantile(values[codes == c], [0.05, 0.95], method="nearest") for c in np.unique(codes)]
    )
    if reach := 3 * np.ptp(cores):
        values = values[(values >= cores.min() - reach) & (values <= cores.max() + reach)]
    low, high = float(values.min()), float(values.max())
    pad = margin * (high - low) or max(0.5, abs(low) * 1e-6)
    return low - pad, high + pad


class Subject:
    """`rows`, `codes` and `weights` are the sample; a code is a class of the model, or -1."""

    def __init__(
        self,
        source: Any,
        X: Any,
        y: Any,
        classes: Sequence[Any] | None,
        columns: Any = None,
        kind: Kind = "naive",
        colors: Any = None,
    ) -> None:
        request = understood(source, X, y, columns, kind)
        self.model = model = request.model
        self.asked = None if request.columns is None else as_keys(request.columns)
        self.looks = style.looks(model.classes, colors, getattr(source, "palette", ()))
        self.names, self.notes = model.schema.names, list(request.notes)
        if classes is None:
            self.shown = largest(model.counts)
            if len(self.shown) < len(model.classes):
                self.notes.append(
                    f"the largest {len(self.shown)} of {len(model.classes):,} classes"
                )
        else:
            named = [classes] if np.isscalar(classes) else list(classes)
            self.shown = sorted({c or 0 for c in class_places(named, model.classes)})
            if not self.shown:
                raise DataError("classes must name at least one class.")
        self.most = min(MOST_ROWS, max(200, MOST_CELLS // len(self.names)))
        self.rows, self.codes = np.empty((0, len(self.names))), np.empty(0, np.int64)
        self.weights, self.total = np.empty(0), 0
        if request.batch is not None:
            self._sample(request.batch)

    def _sample(self, batch: Batch) -> None:
        places = class_places(batch.classes, self.model.classes, strict=False)
        if places and all(place is None for place in places):
            raise DataError(
                f"The labels are {listing(batch.classes)}, but the model's classes are "
                f"{listing(self.model.classes)}."
            )
        codes = np.array([-1 if c is None else c for c in [*places, None]])[batch.codes]
        weights = batch.weights if len(batch.weights) else np.ones(len(codes))
        wanted = np.flatnonzero(np.isin(codes, [-1, *self.shown]) & (weights > 0))
        kept = wanted[thinned(codes[wanted], self.most)]
        self.rows = conformed(batch.values.take(kept), batch.schema, self.model.schema).dense()
        self.codes, self.weights = codes[kept], weights[kept]
        self.total = len(wanted)

    @cached_property
    def drawn(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows and codes from the model itself, which show where its curves lie."""
        priors = np.zeros(len(self.model.classes))
        priors[self.shown] = 1 / len(self.shown)
        count = min(self.most, 300 * len(self.shown))
        return describe.sample(replace(self.model, priors=priors), count, np.random.default_rng(0))

    def adopt_drawn(self) -> None:
        """Let the model's own rows stand in for the user's."""
        self.rows, self.codes = self.drawn
        self.weights, self.total = np.ones(len(self.codes)), len(self.codes)
        self.notes.append("rows drawn from the model")

    def measured(self, j: int, c: int) -> tuple[np.ndarray, np.ndarray]:
        """A class's values in one column, and their weights."""
        members = (self.codes == c) & np.isfinite(self.rows[:, j])
        return self.rows[members, j], self.weights[members]

    def limits(self, j: int, new: np.ndarray) -> tuple[float, float]:
        """The range of a column's rows, or else of the model's, widened to hold `new`."""
        has_rows = np.isfinite(self.rows[:, j]).any()
        rows, codes = (self.rows, self.codes) if has_rows else self.drawn
        return holding(extent(rows[:, j], codes, 0.11), new)

    def is_numeric(self, j: int) -> bool:
        return self.model.schema.is_number(self.names[j])

    def support(self, j: int) -> Support:
        return family_of(self.model.schema, j).support

    def column(self, key: Any, numeric: bool = True) -> int:
        """The column that the user named, or gave by position."""
        j = column_place(key, self.names)
        if self.names[j] in self.model.schema.texts:
            raise DataError(f"{self.names[j]!r} holds text, of which there is no picture.")
        if numeric and not self.is_numeric(j):
            raise DataError(f"{self.names[j]!r} holds categories: use plot.densities for it.")
        return j

    def only_column(self, numeric: bool = True) -> int | None:
        """The one column that was asked for, if any was."""
        if self.asked is not None and len(self.asked) != 1:
            raise DataError("This picture shows one column; plot.joint shows two.")
        return None if self.asked is None else self.column(self.asked[0], numeric)

    def points(self, given: Any, columns: Sequence[int]) -> np.ndarray:
        """The new rows' cells in `columns`."""
        return points.cells(given, self.model.schema, columns)

    @cached_property
    def labelled(self) -> tuple[np.ndarray, np.ndarray]:
        """Labelled rows to choose columns by: the user's, so that two models get the same axes."""
        known = self.codes >= 0
        return (self.rows[known], self.codes[known]) if known.any() else self.drawn

    @cached_property
    def _spread(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The numeric columns, best first, and their values less the overall and class means.

        A column that some class never had measured cannot show that class, so it comes later.
        """
        rows, codes = self.labelled
        used = [j for j in self.model.used.tolist() if self.is_numeric(j)]
        numeric = np.array([j for j in used if np.isfinite(rows[:, j]).any()], np.int64)
        values = np.where(np.isfinite(rows[:, numeric]), rows[:, numeric], np.nan)
        if not len(numeric):
            return numeric, values, values
        values = np.clip(values, *np.nanquantile(values, [0.01, 0.99], axis=0))
        values = np.nan_to_num(values - np.nanmean(values, axis=0))
        values /= np.maximum(abs(values).max(axis=0), 1e-300)
        within = values.copy()
        for c in np.unique(codes):
            within[codes == c] -= values[codes == c].mean(axis=0)
        left = ((within**2).sum(axis=0) + 1e-9) / ((values**2).sum(axis=0) + 1e-9)
        order = np.lexsort((left, self.lacking(numeric).sum(axis=0)))
        return numeric[order], values[:, order], within[:, order]

    def lacking(self, columns: Sequence[int] | np.ndarray) -> np.ndarray:
        """(classes, columns): where a class has labelled rows here, but no value in the column."""
        rows, codes = self.labelled
        gaps = ~np.isfinite(rows[:, columns])
        lacks = np.zeros((len(self.model.classes), len(columns)), bool)
        for c in np.unique(codes):
            lacks[c] = gaps[codes == c].all(axis=0)
        return lacks

    def complete_classes(self) -> list[int]:
        """The shown classes in which every one of the `ranked_columns` was measured."""
        lacks = self.lacking(self._spread[0])
        return [c for c in self.shown if not lacks[c].any()]

    def common_columns(self) -> list[int]:
        """The `ranked_columns` that were measured in every class."""
        ranked = self._spread[0]
        return list(ranked[~self.lacking(ranked).any(axis=0)].tolist())

    def ranked_columns(self) -> list[int]:
        """The numeric columns, by how well each parts the classes on its own."""
        return list(self._spread[0].tolist())

    def best_pair(self) -> list[int]:
        """The two numeric columns with the least Wilks' lambda; fewer if there are no more.

        Only pairs that show the most classes compete: a class needs a row with both values.
        """
        numeric, values, within = self._spread
        rows, codes = self.labelled
        seen = np.isfinite(rows[:, numeric[:_PAIRED]])

        def shown(pair: tuple[int, int]) -> int:
            return len(np.unique(codes[seen[:, pair].all(axis=1)]))

        def wilks(pair: tuple[int, int]) -> float:
            parts = within[:, pair], values[:, pair]
            inner, total = (np.linalg.det(p.T @ p + 1e-6 * np.eye(2)) for p in parts)
            return float(inner / total)

        pairs = combinations(range(seen.shape[1]), 2)
        best = min(pairs, key=lambda pair: (-shown(pair), wilks(pair)), default=None)
        return sorted((numeric if best is None else numeric[list(best)]).tolist())

    def ranked_categories(self) -> list[int]:
        """The categorical columns, by how often the level gives the class away."""
        rows, codes = self.labelled

        def telling(j: int) -> float:
            seen = np.isfinite(rows[:, j])
            levels, at = np.unique(rows[seen, j], return_inverse=True)
            table = np.zeros((len(levels), len(self.shown)))
            np.add.at(table, (at, np.searchsorted(self.shown, codes[seen])), 1)
            # Less one row a level, or an identifier would win.
            return float((table.max(axis=1) - 1).sum())

        columns = [j for j in self.model.used.tolist() if j in self.model.schema.categories]
        return sorted(columns, key=telling, reverse=True)

    def entries(self, lined: bool = False) -> list[style.Entry]:
        return [self.looks[c].entry(self.model.classes[c], lined) for c in self.shown]

    def finish(
        self, ax: Axes, entries: Sequence[style.Entry], off: int = 0, below: bool = False
    ) -> Axes:
        """Add the key, and own up to what is not shown: `off` rows lie beyond the axes."""
        beyond = f"{off:,} {'row' if off == 1 else 'rows'} off the scale" if off else ""
        style.footnote(ax, [*self.notes, beyond])
        style.legend(ax, entries, below)
        return ax


def holding(ends: tuple[float, float], new: np.ndarray) -> tuple[float, float]:
    """An axis's limits, widened to show new values."""
    if not len(new):
        return ends
    pad = 0.05 * np.ptp([*ends, *new])
    return min(ends[0], new.min() - pad), max(ends[1], new.max() + pad)
