"""What measurements are worth, by simulation from a model: those of a row, and those it lacks."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from culmen.families.base import ratio
from culmen.families.normal.independent import ColumnMoments
from culmen.families.registry import composition_columns
from culmen.kernels.threads import serial_blas
from culmen.model import describe
from culmen.model.posterior import Draws
from culmen.tables.labels import NO_WEIGHTS
from culmen.tables.values import Columns, are_blank

if TYPE_CHECKING:
    from culmen.model.model import Model

_CELLS, _FEWEST_ROWS, _MOST_ROWS = 1 << 20, 500, 6_000
"""Simulated rows are as many as hold so many cells and scores, within these bounds."""
_REFITS = 12
_HELPINGS = 6
"""The most times that a first helping of errors costs what a second does."""
_TRIALS, _MOST_TRIED = 400, 100
"""Values that are drawn for each unmeasured column, and the most columns that are scored so."""
_LEAST_STRETCH, _STEEPNESS, _OVERSTATED, _FADING = 0.1, 4.0, 0.17, 0.6
"""These were set by comparing with held-out rows of real tables."""
_STRETCHES = np.linspace(0.0, 1.5, 31)


def _evenly(chances: np.ndarray, count: int) -> np.ndarray:
    """Class codes in just these proportions."""
    places = np.searchsorted(np.cumsum(chances), (np.arange(count) + 0.5) / count)
    return np.minimum(places, len(chances) - 1)


def _only(rows: Columns, columns: np.ndarray) -> Columns:
    return rows.without(np.setdiff1d(np.arange(rows.width), columns))


class _Curve:
    """The accuracy on simulated rows, if the classes lay so many times as far apart."""

    def __init__(self, model: Model, rows: Columns, codes: np.ndarray) -> None:
        with np.errstate(divide="ignore"):
            logs = model.log_likelihood(rows)
        logs = np.clip(logs - logs[np.arange(len(codes)), codes, None], -1e4, 1e4)
        usual = np.zeros((logs.shape[1],) * 2)
        np.add.at(usual, codes, logs / np.bincount(codes)[codes, None])
        # Between normal classes a distance D apart, the log odds are -D²/2, give or take D.
        joints = (t * (logs - (1 - t) * usual[codes]) + model.log_priors for t in _STRETCHES)
        hits = [np.mean(joint.argmax(axis=1) == codes) for joint in joints]
        self._accuracy = np.maximum.accumulate(hits) + 1e-9 * _STRETCHES

    def at(self, stretch: float) -> float:
        return float(np.interp(stretch, _STRETCHES, self._accuracy))

    def stretch(self, accuracy: float) -> float:
        """The one nearest to 1 that gives `accuracy`."""
        if abs(accuracy - self.at(1.0)) < 1e-6:
            return 1.0
        return float(np.interp(accuracy, self._accuracy, _STRETCHES))


def _without_luck(model: Model, rows: Columns, codes: np.ndarray) -> tuple[_Curve, float]:
    """The curve, and the stretch at which the true classes lie.

    Rows from a model suit it too well, since its errors are truth to them. Those errors add v to
    each squared distance d², and a second helping of them, as in a draw, shows how much that is.
    """
    curve = _Curve(model, rows, codes)
    draws = Draws(model, 0.95, np.flatnonzero(~rows.absent)).refits(_REFITS)
    blurred = np.mean([draw.likeliest(rows) == codes for draw in draws])
    kept = min(max(curve.stretch(float(blurred)), 0.5), 1.0)
    # With a few discrete columns the curve is all steps, and a slight loss must not undo the rest.
    least = curve.stretch(curve.at(1.0) - _HELPINGS * max(curve.at(1.0) - blurred, 0.0))
    return curve, max(2 - kept**-2, least)


def expected_accuracy(model: Model, measured: np.ndarray) -> float:
    """How often a row that has just the `measured` columns is called right."""
    measured = np.intersect1d(measured, model.used)
    if not len(measured):
        return float(model.priors.max())
    if any(model.schema.names[j] in model.schema.texts for j in measured):
        # No text is simulated, so only the rows that were held out can say.
        held = _held_out_accuracy(model) if len(measured) == len(model.used) else None
        return np.nan if held is None else held
    guess, found = float(model.priors.max()), _simulated_accuracy(model, measured)
    if model.size:  # Its classes may lie closer than the shared rule's, and its cut may be off.
        found = guess + (found - guess) * min(model.size.weight, 1.0) ** _FADING
    return float(np.clip(found, guess, 1.0))


def _simulated_accuracy(model: Model, measured: np.ndarray) -> float:
    size = _CELLS // (len(model.schema.names) + len(model.classes))
    codes = _evenly(model.priors, min(max(size, _FEWEST_ROWS), _MOST_ROWS))
    rng = np.random.default_rng(model.recipe.random_state)
    with serial_blas():
        rows = Columns.of_matrix(describe.rows_of(model, codes, rng))
        curve, stretch = _without_luck(model, _only(rows, measured), codes)
        if (held := _held_out_accuracy(model)) is None:
            return curve.at(stretch)
        whole, assumed = _without_luck(model, rows, codes)
    # A wrong shape shows on held-out rows, which had every column. It costs fewer columns less,
    # as it would if they all shared one correlation that the model had missed.
    share = (len(measured) - 1) / (len(model.used) - 1) if len(model.used) > 1 else 1.0
    share **= 1 + _STEEPNESS * _crowding(model)
    real = max(whole.stretch(held), _LEAST_STRETCH)
    misfit = (max(assumed, _LEAST_STRETCH) / real) ** 2
    # The default model's draws overstate its luck, with any columns, as those rows may show.
    felt = share + (1 - share) * _OVERSTATED * (misfit < 1 and model.recipe.kind == "auto")
    return float(
        curve.at(stretch / np.sqrt(1 + (misfit - 1) * felt)) + share * (held - whole.at(real))
    )


def _crowding(model: Model) -> float:
    """A covariance's columns over its rows. Near 1, nearly all harm comes with the last columns."""
    found = [term.density.degrees_of_freedom() for term in model.terms if term.weight]
    return max((min(pair[1] / float(pair[0].mean()), 1.0) for pair in found if pair), default=0.0)


def _held_out_accuracy(model: Model) -> float | None:
    if model.calibration is None or not (tally := model.calibration.tally.sum(axis=1)).any():
        return None
    return float((tally[0] + 0.5) / (tally.sum() + 1))


def entropy(chances: np.ndarray) -> np.ndarray:
    """Entropy, in bits."""
    return np.asarray(-(chances * np.log2(np.maximum(chances, 1e-300))).sum(axis=-1))


def gains(model: Model, given: Columns) -> dict[str, float]:
    """By unmeasured column, the bits of doubt that it is expected to remove; the most first."""
    row = given.dense()[0]
    lacking = np.setdiff1d(model.used[np.isnan(row[model.used])], composition_columns(model.schema))
    if not len(lacking):
        return {}
    now = model.posterior(given)[0]
    # Rivals of a likely class are drawn more often than their due, since they hold the doubt.
    codes = _evenly(np.sqrt(now) / np.sqrt(now).sum(), _TRIALS)
    weights = (now / np.maximum(np.bincount(codes, minlength=len(now)), 1))[codes]
    with serial_blas():
        drawn = describe.rows_of(
            model, codes, np.random.default_rng(model.recipe.random_state), row
        )
        cells = np.where(np.isnan(row) & ~are_blank(row), drawn, row)
        cells[:, lacking] = drawn[:, lacking]
        found = {}
        for j in _promising(drawn, codes, lacking).tolist():
            rows = Columns.of_matrix(cells, given.documents)
            after = model.posterior(rows.without(lacking[lacking != j]))
            # The mean divergence from `now` is the same gain, and is never below 0.
            moved = -(after * np.log2(np.maximum(now, 1e-300))).sum(axis=1) - entropy(after)
            found[model.schema.names[j]] = min(np.average(moved, weights=weights), entropy(now))
    return {
        name: float(max(found[name], 0.0)) for name in sorted(found, key=lambda name: -found[name])
    }


def _promising(drawn: np.ndarray, codes: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Of very many columns, those whose values differ most between the classes."""
    if len(columns) <= _MOST_TRIED:
        return columns
    cells = drawn[:, columns]
    moments = ColumnMoments.of_rows(
        Columns.of_matrix(cells), codes.astype(np.int32), NO_WEIGHTS, codes.max() + 1
    )
    within = ratio(moments.squares.sum(axis=0), np.var(np.nan_to_num(cells), axis=0))
    return np.sort(columns[np.argsort(np.where(within > 0, within, np.inf))[:_MOST_TRIED]])
