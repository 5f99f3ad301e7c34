"""What a learner of the default model provides. A learner is a module with a function

    def propose(validation: CrossValidation, seed: int) -> Proposal | None

which looks at the tuning sample, and gives `None` if it has nothing to offer for this table.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from culmen.model.summary import Summary
from culmen.model.term import Term
from culmen.tables.batch import Batch


class Component:
    """A learner's part of the model, still to be fitted to every row.

    It travels to Dask's workers, so it must pickle, and it holds no rows.
    """

    structures: Sequence[str] = ()
    """Must have a few words for each source of evidence in it: "a histogram of each column"."""
    notes: Sequence[str] = ()
    """What the user should know."""
    cells = 0
    """About how many numbers its summary holds. Chunks of rows are made large beside that."""

    @property
    def headline(self) -> str:
        """The first of `structures` in more detail, for when it opens the model's account."""
        return self.structures[0]

    def summarize(self, batch: Batch) -> Any:
        """Something that has `merge(other)`, of the labelled rows of one chunk. It may have none.

        The batch has the tuning sample's columns and classes, but its own levels of each category.
        """
        raise NotImplementedError

    def terms(self, summary: Any, plain: Summary) -> list[Term]:
        """From the merged summaries of all rows. `plain` is the naive model's summary of them.

        Each must carry its candidate's weight, and have `describes=False`: the densities' learner
        gives the model's one picture of the columns.
        """
        raise NotImplementedError


class Proposal:
    """A learner's candidates, which the stacker weighs against those of all the others."""

    scores: list[np.ndarray]
    """For each candidate: log likelihoods of every row of the sample in each class, from folds that
    did not see the row, as `CrossValidation.relative` gives them."""

    @property
    def floors(self) -> list[float]:
        """The least weight of each candidate."""
        return [0.0] * len(self.scores)

    def component(self, weights: np.ndarray, strengths: np.ndarray) -> Component | None:
        """Given each candidate's weight, which may be 0, and that times its usual margin.

        It is `None` if no candidate has any weight.
        """
        raise NotImplementedError
