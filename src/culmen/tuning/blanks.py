"""Evidence from which cells were left empty."""

from culmen.tuning.histograms import weighed
from culmen.tuning.learner import Proposal
from culmen.tuning.validation import CrossValidation


def propose(validation: CrossValidation, seed: int) -> Proposal | None:
    blanks = validation.blanks
    return weighed(validation, (), blanks, "which cells are blank") if blanks.columns else None
