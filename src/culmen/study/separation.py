"""How far apart classes are: measurement by measurement, and as a Mahalanobis distance."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from culmen import limits
from culmen.errors import DataError
from culmen.families.base import ratio
from culmen.families.normal.joint import JointMoments
from culmen.families.registry import as_normal, measured_columns
from culmen.kernels import linalg
from culmen.model.estimate import require_classes
from culmen.model.summarize import summarize
from culmen.study import text
from culmen.tables.batch import Batch, compact
from culmen.tables.frames import like
from culmen.tables.schema import Label
from culmen.text.document import Section
from culmen.text.render import Tabular
from culmen.text.words import lead, number

if TYPE_CHECKING:
    import polars as pl

ESTABLISHED = 0.95
"""The share of resamples in which a group must lead for the ranking to count as shown."""
PAIRS = 5_000
_RESAMPLES = 4_000


class Distance(NamedTuple):
    """Two classes of one group. The numbers are NaN if there are too few rows for the columns."""

    group: str | None
    first: Label
    second: Label
    distance: float
    low: float
    high: float
    ranks_first: float = np.nan

    def cells(self, ranked: bool) -> list[str]:
        """The distance and its interval as text and, if `ranked`, how often it ranks first."""
        span = f"{self.low:.2f} to {self.high:.2f}" if self.low == self.low else "too few rows"
        cells = [number(self.distance, ".2f"), span]
        return [*cells, lead(self.ranks_first)] if ranked else cells


class Difference(NamedTuple):
    """One measurement: the second class against the first."""

    group: str | None
    first: Label
    second: Label
    measurement: str
    mean_first: float
    mean_second: float
    percent: float
    effect_size: float


@dataclass(frozen=True, eq=False, repr=False)
class Separation(Tabular):
    """How far apart each pair of classes is, in each group."""

    by: str | None
    distances: list[Distance]
    """Pair by pair, the farthest group first."""
    differences: list[Difference]
    source: Any = None
    """A table in the caller's frame library."""

    def _frame(self, rows: list[Any], fields: tuple[str, ...]) -> pl.DataFrame:
        import polars as pl

        columns = {name: [getattr(row, name) for row in rows] for name in fields[self.by is None :]}
        frame = pl.DataFrame(columns).fill_nan(None)
        return frame if self.by else frame.drop("ranks_first", strict=False)

    @property
    def distance_frame(self) -> pl.DataFrame:
        return self._frame(self.distances, Distance._fields)

    @property
    def difference_frame(self) -> pl.DataFrame:
        return self._frame(self.differences, Difference._fields)

    @property
    def table(self) -> Any:
        """The bias-corrected distance, its 95% interval, and how often the group ranks first."""
        return like(self.distance_frame, self.source)

    @property
    def measurements(self) -> Any:
        """Means, the percent by which the second exceeds the first, and Cohen's d."""
        return like(self.difference_frame, self.source)

    @cached_property
    def rankings(self) -> list[list[Distance]]:
        """For each pair of classes that two or more groups can be compared on: those groups."""
        runs = itertools.groupby(self.distances, lambda pair: (pair.first, pair.second))
        ranked = ([pair for pair in run if pair.ranks_first >= 0] for _, run in runs)
        return [run for run in ranked if run]

    @property
    def established(self) -> bool:
        """Whether, for every pair of classes, one group leads beyond reasonable doubt."""
        return bool(self.rankings) and all(r[0].ranks_first >= ESTABLISHED for r in self.rankings)

    @property
    def verdict(self) -> str:
        return " ".join(self.verdicts({}, {}))

    def verdicts(self, short: Mapping[Any, str], groups: Mapping[Any, str]) -> list[str]:
        """With other names for any of the classes and the groups."""
        found = []
        for top, *_ in self.rankings:
            pair = " and ".join(short.get(label, str(label)) for label in (top.first, top.second))
            opening = f"{pair} differ most in {groups.get(top.group, top.group)}"
            share = f"{lead(top.ranks_first)} of resamples"
            if top.ranks_first >= ESTABLISHED:
                found.append(f"{opening}, which leads in {share}.")
            else:
                found.append(
                    f"{opening}, but it leads in only {share}: the ranking is not established."
                )
        return found

    def to_dict(self) -> dict[str, Any]:
        return {
            "by": self.by,
            "distances": self.distance_frame.to_dicts(),
            "measurements": self.difference_frame.to_dicts(),
            "established": self.established,
            "verdict": self.verdict,
        }

    def sections(self) -> list[Section]:
        return text.separation(self)


def separate(
    batches: Mapping[str | None, Batch],
    by: str | None,
    frequencies: bool,
    n_jobs: int | None = None,
) -> Separation:
    """Compare the classes within each group's batch, on the columns that are measurements."""
    pairs = sum(len(batch.classes) * (len(batch.classes) - 1) // 2 for batch in batches.values())
    limits.require(pairs, PAIRS, "pairs of classes to compare", "Keep the classes that matter.")
    rng = np.random.default_rng(0)
    found: dict[tuple[Label, Label], list[tuple[Distance, np.ndarray]]] = {}
    differences = []
    for group, batch in batches.items():
        require_classes(batch.classes, batch.class_weights())
        columns = measured_columns(batch.schema)
        if not columns:
            raise DataError("Separation compares measurements, and no column holds any.")
        batch = _effective(as_normal(compact(batch)[0], columns), frequencies)
        moments = summarize(batch, "linear", n_jobs).settled(n_jobs).moments
        alone = summarize(batch, "naive", n_jobs).moments
        for pair in itertools.combinations(range(len(batch.classes)), 2):
            labels = batch.classes[pair[0]], batch.classes[pair[1]]
            numbers, draws = _distance(moments, pair, rng if len(batches) > 1 else None)
            found.setdefault(labels, []).append((Distance(group, *labels, *numbers), draws))
            rows = zip(batch.schema.names, _differences(alone, pair).tolist(), strict=True)
            differences += [Difference(group, *labels, name, *row) for name, row in rows]
    return Separation(
        by, [distance for pair in sorted(found) for distance in _ranked(found[pair])], differences
    )


def _effective(batch: Batch, frequencies: bool) -> Batch:
    """With weights that add up to the rows that they are worth."""
    if frequencies:
        return batch
    weights, codes = batch.row_weights, np.maximum(batch.codes, 0)
    scale = ratio(batch.class_weights(), np.bincount(codes, weights**2, len(batch.classes)))
    return replace(batch, weights=weights * scale[codes])


def _differences(block: Any, pair: tuple[int, int]) -> np.ndarray:
    seen = block.observed[list(pair)]
    first, second = np.where(seen > 0, block.mean[list(pair)], np.nan)
    sd = np.sqrt(ratio(block.squares[list(pair)].sum(axis=0), seen.sum(axis=0) - 2))
    percent = 100 * (second - first) / np.where(first != 0, abs(first), np.nan)
    return np.column_stack(
        [first, second, percent, (second - first) / np.where(sd > 0, sd, np.nan)]
    )


def _distance(
    moments: JointMoments, pair: tuple[int, int], rng: np.random.Generator | None
) -> tuple[tuple[float, float, float], np.ndarray]:
    """The corrected distance with its interval, and its values in parametric resamples.

    With m = n1 n2/(n1 + n2), m D² (df - p + 1)/(df p) is noncentral F, of noncentrality m Δ².
    """
    from scipy.special import ncfdtr, ncfdtrinc

    rows = list(pair)
    columns = np.flatnonzero(moments.spread[0] & moments.observed[rows].all(axis=0))
    enough = moments.df[0] > len(columns) + 1
    if len(columns) and enough:
        columns = columns[~linalg.dependent_columns(moments.select(columns).scatter[0])]
    used, width = moments.select(columns), len(columns)
    # With gaps, a class is worth the rows that its average column has.
    sizes = used.observed.mean(axis=1) if width else used.weight
    df = sizes.sum() - np.count_nonzero(sizes)
    if not width or not enough or df <= width + 1:
        return (np.nan, np.nan, np.nan), np.empty(0)
    whitener = linalg.invert_lower(linalg.cholesky(used.scatter / used.df[0])[0])[0]
    square = float(((whitener @ (used.mean[pair[1]] - used.mean[pair[0]])) ** 2).sum())
    size, dof = 1 / (1 / sizes[rows]).sum(), df - width + 1
    to_f = size * dof / (df * width)

    def corrected(squares: Any) -> Any:
        return squares * (df - width - 1) / df - width / size

    def limit(chance: float) -> float:
        if ncfdtr(width, dof, 0.0, square * to_f) <= chance:
            return 0.0
        if square * size < 5e3:
            return float(np.sqrt(ncfdtrinc(width, dof, chance, square * to_f) / size))
        # So far out the series is slow, and nearly all the doubt has a simpler form.
        from scipy.special import chdtri, ndtri

        shift = np.sqrt(chdtri(dof, chance) / dof) - np.sqrt(1 - 2 / (3 * dof))
        centre = np.sqrt(max(square * (dof - 2 / 3) / df - (width - 1) / size, 0.0))
        reach = np.hypot(shift * np.sqrt(square * dof / df), ndtri(chance) / np.sqrt(size))
        return float(centre + np.copysign(reach, 0.5 - chance))

    best, draws = max(corrected(square), 0.0), np.empty(0)
    if rng is not None:
        draws = corrected(rng.noncentral_f(width, dof, best * size, _RESAMPLES) / to_f)
    return (float(np.sqrt(best)), limit(0.975), limit(0.025)), draws


def _ranked(found: list[tuple[Distance, np.ndarray]]) -> list[Distance]:
    able = [(distance, draws) for distance, draws in found if len(draws)]
    if len(able) < 2:
        return [distance for distance, _ in found]
    firsts = np.bincount(np.argmax([draws for _, draws in able], axis=0), minlength=len(able))
    ranked = [
        distance._replace(ranks_first=float(count / _RESAMPLES))
        for (distance, _), count in zip(able, firsts, strict=True)
    ]
    ranked.sort(key=lambda distance: -distance.distance)
    return ranked + [distance for distance, draws in found if not len(draws)]
