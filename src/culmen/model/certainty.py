"""The log odds that a class needs, if calls at a certainty are to be right that often.

A model's probabilities take its estimates for the truth. From few rows they are wrong in three
ways, and each raises the bar:

1. So many cases can vouch for only so much. A share of the errors is owed whatever the row.
2. Part of the distance between the classes is noise, and evidence counts only by the rest.
3. An estimated spread leaves Student-t tails, in which evidence grows as its logarithm.

The constants were set by fitting to 3 to 50 rows a class from 56 real tables, and counting how
often the calls on other rows were right. All three allowances fade as the rows grow.
A wrong shape does not fade, so the bar also rises to where held-out rows bore the model out.
"""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from culmen.errors import DataError
from culmen.model.calibration import SUREST

if TYPE_CHECKING:
    from culmen.model.model import Model

_OWED = 6.0
"""Over the square of the cases, the share of calls that are wrong however sure they look."""
_OWED_APART = 18.0
"""The same where each class has a spread of its own, which real tails upset far more."""
_MISTRUST = 110.0
"""Over the cases, how many times its expected noise is taken off a squared distance."""
_LENT = 3.0
"""How many times over other classes can add to the cases behind a call, if they share a spread."""
_BORROWED = 0.5
"""The share of their cases that count, where they are too few for a covariance of their own."""
_COMPARED = 200
"""The most classes whose distances from each other are looked at."""


def check_certainty(certainty: Any) -> None:
    if not isinstance(certainty, Real) or not 0 <= float(certainty) <= 1:
        raise DataError(f"certainty must be from 0 to 1, such as 0.95, not {certainty!r}.")


def required_odds(model: Model, certainty: float) -> np.ndarray:
    """By class, the `log_odds` from which it is called; infinite if it never can be."""
    check_certainty(certainty)
    priors, classes = model.priors, len(model.classes)
    with np.errstate(divide="ignore"):
        plain = np.full(classes, min(np.log(certainty) - np.log1p(-certainty), SUREST))
        prior_odds = np.log(priors) - np.log1p(-np.minimum(priors, 1.0))
    if certainty <= 0.5 or model.is_given or np.count_nonzero(priors) < 2:
        return plain
    cases, dof, slope = _footing(model)
    owed = _OWED_APART if model.recipe.kind in ("naive", "quadratic") else _OWED
    errors = 1 - certainty - owed / cases**2 - (model.size.mistaken if model.size else 0.0)
    with np.errstate(all="ignore"):
        evidence = np.log1p(-errors) - np.log(errors) - prior_odds
        needed = prior_odds + dof / (2 * slope) * np.expm1(2 * evidence / dof)
    # Where the prior alone is sure enough, the measurements need only not speak against it.
    needed = np.maximum(np.where(evidence <= 0, plain, needed), plain)
    needed = np.where((errors > 0) & (needed < SUREST), needed, np.inf)
    if model.calibration is None:
        return needed
    return np.maximum(needed, model.calibration.least_odds(certainty, needed.min()))


def _footing(model: Model) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By class: the cases behind its calls, the dof of its tails, and the share that is signal."""
    kind, priors = model.recipe.kind, model.priors
    rows = np.maximum(model.case_counts, 1e-9)
    rivals = np.maximum((priors @ rows - priors * rows) / np.maximum(1 - priors, 1e-12), 1e-9)
    pair = 4 / (1 / rows + 1 / rivals)
    cases = np.minimum(rows.sum(), _LENT * pair) if kind in ("linear", "auto") else pair
    if kind == "auto":
        # Its weights were fitted on held-out rows, which has allowed for the noise already.
        return cases, np.maximum(cases / 2, 1.0), np.ones(len(rows))
    df, width = _spread(model, rows)
    df = df if kind == "linear" else 2 / (1 / df + 1 / np.maximum(rivals - 1, 1.0))
    # A covariance uses up a degree of freedom for each column, unless it is shrunk or borrowed.
    spare = np.where(df < width, _BORROWED, (df - width + 1) / df)
    spare = np.maximum(spare, np.sqrt(model.recipe.shrinkage))
    found = (
        [] if len(rows) > _COMPARED else [t.density.separation() for t in model.terms if t.weight]
    )
    if not found or None in found:
        return cases * spare, spare * df, np.ones(len(rows))
    squares, parameters = (sum(pair[i] for pair in found if pair) for i in (0, 1))
    others = (priors > 0) & ~np.eye(len(rows), dtype=bool)
    nearest = np.maximum(np.where(others, squares, np.inf).min(axis=1), 1e-300)
    pooled = df if kind == "linear" else 2 * df
    noise = parameters * 4 / pair * pooled / np.maximum(pooled - width + 1, spare * pooled)
    return cases * spare, spare * df, np.maximum(1 - _MISTRUST / cases * noise / nearest, 0.0)


def _spread(model: Model, rows: np.ndarray) -> tuple[np.ndarray, int]:
    """By class, the degrees of freedom of its spread; and the columns that share them."""
    pooled = model.recipe.kind == "linear"
    df = np.full(len(rows), rows.sum() - np.count_nonzero(rows >= 1)) if pooled else rows - 1
    width = 1
    for term in model.terms:
        if term.weight and (found := term.density.degrees_of_freedom()) is not None:
            # Gaps take some away, and pooling adds some. Borrowed spread is no evidence.
            scaled = found[0] * rows / np.maximum(model.counts, 1e-300)
            df, width = scaled if model.recipe.pooling else np.minimum(df, scaled), found[1]
    return np.maximum(df, 1.0), width
