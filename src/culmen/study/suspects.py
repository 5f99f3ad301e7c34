"""Training rows that look mis-measured or mislabelled.

For a row that is itself in a normal sample, n/(n-1) d' W⁻¹ d follows Beta(q/2, (df-q)/2), where d
is its q observed cells less the class mean and W is the scatter. The test is the same whatever
model is being judged. Few real classes are normal that far out, so a row that fails it is then
held against the tail that its class really has.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from culmen.families.density import ATYPICAL
from culmen.families.family import POSITIVE
from culmen.families.normal.regularised import Normal
from culmen.families.recipe import Recipe
from culmen.families.registry import as_normal, continuous_columns, family_of
from culmen.fitting.plan import learn
from culmen.model.extent import rows_with_typos
from culmen.model.model import Model
from culmen.tables.batch import Batch, compact, members
from culmen.tables.labels import NO_WEIGHTS
from culmen.tables.schema import Label
from culmen.tables.values import Columns, Values

ALPHA = 0.05
"""The chance of naming any row at all, when every class is normal and every record is right."""
_MOST = 1000
"""Rows that one round names."""
_WIDEST = 200
_ANCHORS = (0.8, 0.95)
"""The percentiles that fix a tail. Typos in a few rows in a hundred hardly move them."""
_NORMAL = 0.425
"""The log of their ratio for a normal column's deviations; no column's tail counts as shorter."""


class Suspect(NamedTuple):
    """One row: either a cell and its expected value, or the class that the row fits instead."""

    row: int
    label: Label
    column: str
    value: float
    expected: float
    fits: Label | None
    p_value: float
    """Multiplied by the number of tests."""
    leverage: float

    @property
    def order(self) -> tuple[float, float]:
        """The least likely first, also where the chance rounds to 0."""
        return self.p_value, -self.leverage


def find_suspects(batch: Batch, tests: int, frequencies: bool, n_jobs: int | None) -> list[Suspect]:
    """The rows that stand out after Bonferroni's correction for `tests` rows."""
    schema = batch.schema
    if not (columns := continuous_columns(schema)):
        return []
    # What must be positive varies by factors, so it is judged by its logarithm.
    logged = np.array([family_of(schema, j).support == POSITIVE for j in columns])
    batch = as_normal(batch, columns)
    if not logged.any():
        return _suspects(batch, tests, frequencies, n_jobs)
    cells = batch.values.dense()
    logs = cells.copy()
    logs[:, logged] = np.log(np.where(cells[:, logged] > 0, cells[:, logged], np.nan))
    found = _suspects(replace(batch, values=Columns.of_matrix(logs)), tests, frequencies, n_jobs)
    for at, suspect in enumerate(found):
        if logged[j := batch.schema.names.index(suspect.column)]:
            expected = float(np.exp(suspect.expected))
            found[at] = suspect._replace(value=cells[suspect.row, j], expected=expected)
    return found


def _suspects(batch: Batch, tests: int, frequencies: bool, n_jobs: int | None) -> list[Suspect]:
    if not frequencies:
        batch = replace(batch.hide(batch.row_weights == 0), weights=NO_WEIGHTS)
    if not len(columns := _spread_out(batch)):
        return []
    if len(columns) < batch.values.width:
        batch = batch.select(columns.tolist())
    counts, width = batch.class_weights(), batch.values.width
    recipes = [Recipe("naive")]
    if width <= _WIDEST and counts.sum() - len(counts) >= 2 * width + 3:
        # Small classes are tested against the pooled covariance, large ones against their own.
        large = counts >= 10 * width
        recipes = [Recipe("quadratic")] if large.any() else []
        if not large.all():
            recipes.append(Recipe("linear"))
    found: dict[int, Suspect] = {}
    gross = rows_with_typos(batch)  # Several would hide each other from any test by moments.
    for recipe in recipes:
        tested = np.ones(len(counts), bool)
        if recipe.kind != "naive":
            tested = large == (recipe.kind == "quadratic")
        # A typo in one class must not stay in the covariance that the next recipe pools.
        rest = batch.hide(np.array(list(found), np.intp))
        found |= {
            suspect.row: suspect for suspect in _screen(rest, recipe, tested, tests, gross, n_jobs)
        }
    return list(found.values())


def _sample(batch: Batch, rows: np.ndarray) -> Batch:
    """Enough of `rows` to tell the shape of a column, or of a class's tail."""
    most = int(np.clip(2_000_000 // batch.values.width, 50, 5_000))
    if len(rows) > most:
        rows = np.random.default_rng(0).choice(rows, most, replace=False)
    return batch.take(rows)


def _quantile(cells: np.ndarray, share: float) -> np.ndarray:
    """For each column, one of its own values, gaps aside; NaN if it has none."""
    place = share * np.maximum(np.count_nonzero(cells == cells, axis=0, keepdims=True) - 1, 0)
    return np.asarray(np.take_along_axis(np.sort(cells, axis=0), place.astype(np.intp), 0)[0])


def _spread_out(batch: Batch) -> np.ndarray:
    """The columns but those that mostly hold one value, beside which any other looks wild."""
    cells = _sample(batch, np.flatnonzero(batch.row_weights)).values.dense()
    same = np.count_nonzero(cells == _quantile(cells, 0.5), axis=0)
    return np.flatnonzero(2 * same <= np.count_nonzero(cells == cells, axis=0))


def _screen(
    batch: Batch,
    recipe: Recipe,
    tested: np.ndarray,
    tests: int,
    gross: np.ndarray,
    n_jobs: int | None,
) -> list[Suspect]:
    """Test, and test again without any gross outlier, which hides the lesser ones."""
    flagged: dict[int, tuple[float, float]] = {}
    rest = batch.hide(gross)
    model, gross = (
        learn(rest, recipe, n_jobs),
        gross[tested[batch.codes[gross]] & (batch.codes[gross] >= 0)],
    )
    if len(gross) and model.terms:
        chance, leverage, _ = _chances(model, batch.take(gross), tested, ALPHA / tests)
        pairs = zip(chance * tests, leverage, strict=True)
        flagged = {
            row: pair for row, pair in zip(gross.tolist(), pairs, strict=True) if pair[0] < ALPHA
        }
    for _ in range(5):
        if not model.terms:
            break
        chance, leverage, _ = _chances(model, rest, tested, ALPHA / tests)
        rows = np.flatnonzero(chance * tests < ALPHA)
        rows = rows[np.lexsort((-leverage[rows], chance[rows]))[:_MOST]]
        without = rest.hide(rows)
        if not len(rows) or len(compact(without)[0].classes) < len(batch.classes):
            break
        flagged |= {row: (chance[row] * tests, leverage[row]) for row in rows.tolist()}
        refit = learn(without, recipe, n_jobs)
        # If nothing varies without those rows, the old fit is all there is to describe them by.
        rest, model = without, refit if refit.terms else model
        if leverage[rows].max() < 0.1 or not refit.terms:
            break
    if not flagged:
        return []
    rows = np.array(list(flagged))
    own_tail = tests * _tail_chances(model, batch, tested, rows) * ~np.isin(rows, gross)
    return [
        _blame(model, batch, row, (max(flagged[row][0], chance), flagged[row][1]))
        for row, chance in zip(rows.tolist(), own_tail.tolist(), strict=True)
        if chance < ALPHA
    ]


def _tail_chances(model: Model, batch: Batch, tested: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The chance of each of `rows` under its class's own tails; 0 where those pass for normal.

    `model` was fitted without the far rows.
    """
    from scipy.special import bdtrc

    codes = np.where(batch.row_weights > 0, batch.codes, np.nan)
    classes, out = members(codes, len(batch.classes)), np.zeros(len(rows))
    for c in np.unique(batch.codes[rows]):
        of_class = batch.codes[rows] == c
        usual, odd = _sample(batch, classes[c]), batch.take(rows[of_class])
        chance, _, size = _chances(model, usual, tested, 0.01)
        # Two far rows may both be typos, so it takes more to show that the class is not normal.
        far = {level: np.count_nonzero(chance < level) for level in (0.01, 0.001)}
        if all(k < 3 or bdtrc(k - 1, len(chance), level) > 0.005 for level, k in far.items()):
            continue
        whole = _log_normal_tail(size[size > 0], _chances(model, odd, tested, ALPHA)[2], 1e-9)
        # One very skewed column sets the tail of the distances, and would hide typos in the rest.
        cells = usual.values.dense()
        middle = _quantile(cells, 0.5)
        alone = _log_normal_tail(abs(cells - middle), abs(odd.values.dense() - middle), _NORMAL)
        out[of_class] = 2 * np.minimum(whole, len(middle) * alone.min(axis=1))
    return out


def _log_normal_tail(usual: np.ndarray, odd: np.ndarray, least_span: float) -> np.ndarray:
    """The chance of exceeding `odd`, by a log-normal curve through two percentiles of `usual`."""
    from scipy.special import ndtr, ndtri

    first, second = ndtri(_ANCHORS)
    with np.errstate(divide="ignore", invalid="ignore"):
        low, high = (np.log(_quantile(usual, share)) for share in _ANCHORS)
        steps = (np.log(odd) - low) / np.maximum(high - low, least_span)
        return np.asarray(np.nan_to_num(ndtr(-first - steps * (second - first)), nan=1.0))


def _chances(
    model: Model, batch: Batch, tested: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's chance in its own class, where that may be under `level`; its leverage; and its
    squared distance for each cell."""
    from scipy.special import betaincc, chdtri

    term, count = model.terms[0], batch.values.count
    density, chance, (leverage, size) = (
        cast(Normal, term.density),
        np.ones(count),
        np.zeros((2, count)),
    )
    active = (batch.row_weights > 0) & tested[batch.codes]

    def fill(part: Values, rows: slice) -> None:
        square, width, df, inflation, cells = density.deviations(
            term.inputs(part), batch.codes[rows]
        )
        # `inflation` is 1 + 1/n, and a row in the sample has 1 - 1/n in its place.
        square = square / np.maximum(2 - inflation, 1e-9)
        size[rows] = square / np.maximum(width, 1)
        leverage[rows] = share = np.minimum(square / df, 1.0)
        # The beta tail is costly, and a row well inside the chi-squared limit cannot reach it.
        near = np.minimum(0.5 * chdtri(1, level), 0.5 * df)
        far = active[rows] & (width > 0) & (df > width + 1) & (square > near)
        chance[rows][far] = cells * betaincc(width[far] / 2, (df - width)[far] / 2, share[far])

    model.by_chunk(batch.values, fill)
    return chance, leverage, size


def _blame(model: Model, batch: Batch, row: int, found: tuple[float, float]) -> Suspect:
    """Name the cell that is furthest from what the others predict, under a fit without the row."""
    term, c = model.terms[0], int(batch.codes[row])
    values = batch.values.slice(row, row + 1)
    x, density = term.inputs(values).dense()[0], cast(Normal, term.density)
    seen = np.flatnonzero(x == x)
    if not len(seen):
        j = int(np.argmax(~np.isnan(values.dense()[0])))
        return Suspect(row, batch.classes[c], batch.schema.names[j], np.nan, np.nan, None, *found)
    residuals, variances = density.residuals(x, seen, c)
    worst = int(np.argmax(abs(residuals) / np.sqrt(variances)))
    expected, j = x[seen[worst]] - residuals[worst], term.columns[seen[worst]]
    typical = model.typicality(values)[0]
    other = int(typical.argmax())
    fits = batch.classes[other] if other != c and typical[other] > 10 * ATYPICAL else None
    name = batch.schema.names[j]
    return Suspect(row, batch.classes[c], name, x[seen[worst]], float(expected), fits, *found)
