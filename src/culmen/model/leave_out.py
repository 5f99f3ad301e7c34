"""Leave-one-out in closed form, block by block.

Each block scores a row as if the weight `removed` had been taken from it, and says which rows
that formula cannot be trusted for: those that nearly define their class's spread on their own.
"""

from __future__ import annotations

import numpy as np

from culmen.families.base import new_scores
from culmen.families.registry import NORMAL, family_of
from culmen.families.summary import SAFE, Scored, Scorer
from culmen.kernels import bayes
from culmen.model import indicators
from culmen.model.model import Model
from culmen.model.term import Term
from culmen.tables.values import Values


def closed_form(
    model: Model, values: Values, codes: np.ndarray, removed: np.ndarray, n_jobs: int | None = None
) -> Scored | None:
    """Held-out probabilities (rows, classes) of the rows that `model` was fitted to, and which
    rows need a refit; `None` if the model has no exact formula."""
    if model.learned is None or model.unmeasured:
        return None
    terms = [term for term in model.terms if term.weight]
    scorers = [(term, scorer) for term in terms if (scorer := _scorer(model, term))]
    if len(scorers) < len(terms):
        return None
    out, unsafe = np.empty((values.count, len(model.classes))), np.zeros(values.count, bool)
    smallest = model.counts.min()

    def fill(part: Values, rows: slice) -> None:
        total = new_scores(len(model.classes), part.count)
        total[:] = 0.0
        classes, taken = codes[rows], removed[rows]
        if smallest * (1 - SAFE) <= taken.max():
            unsafe[rows] = model.counts[classes] * (1 - SAFE) <= taken
        with np.errstate(all="ignore"):  # Only rows that will be refitted meet such values.
            for term, scorer in scorers:
                scores, doubtful = scorer(term.inputs(part), classes, taken)
                total[:, : part.count] += scores[:, : part.count]
                unsafe[rows] |= doubtful
        bayes.posterior(total, model.log_priors, False, out[rows])

    model.by_chunk(values, fill, n_jobs)
    return out, unsafe & (removed > 0)


def _scorer(model: Model, term: Term) -> Scorer | None:
    assert model.learned is not None
    if term.transforms is not None:  # A linear model's numbers and 0/1 columns.
        family, used = NORMAL, indicators.places(model.schema, model.indicators, term)
    else:
        family = family_of(model.schema, term.columns[0])
        used = np.searchsorted(family.columns(model.schema), term.index)
    return model.learned[family.name].leave_one_out(term.density, used, model.recipe)
