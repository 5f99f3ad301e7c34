"""What a learner of the default model provides. A learner is a module with a function

    def propose(validation: CrossValidation, seed: int) -> Proposal | None

which looks at the tuning sample, and gives `None` if it has nothing to offer for this table.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from culmen.model.components.blend import AnyComponent


class Chosen(NamedTuple):
    """A learner's part of the model, as the tuning sample gives it. Every row is then learnt."""

    components: Sequence[AnyComponent] = ()
    structures: Sequence[str] = ()
    """A few words for each source of evidence that has weight: "a histogram of each column"."""
    headline: str = ""
    """The first of those in more detail, for when it opens the model's account."""
    notes: Sequence[str] = ()
    """What the user should know."""


class Proposal:
    """A learner's candidates, which the stacker weighs against those of all the others."""

    scores: list[np.ndarray]
    """For each candidate: log likelihoods of every row of the sample in each class, from folds that
    did not see the row, as `CrossValidation.relative` gives them."""

    @property
    def floors(self) -> list[float]:
        """The least weight of each candidate."""
        return [0.0] * len(self.scores)

    def chosen(self, weights: np.ndarray, strengths: np.ndarray) -> Chosen:
        """Given each candidate's weight, which may be 0, and that times its usual margin."""
        raise NotImplementedError
