"""The default model's search: learners propose evidence on a sample, and the stacker weighs it."""

from __future__ import annotations

from importlib import import_module
from itertools import pairwise

import numpy as np

from culmen.families.recipe import Recipe
from culmen.kernels.threads import serial_blas
from culmen.model.blended import TunedPlan
from culmen.model.calibration import Calibration
from culmen.model.components.blend import Blend
from culmen.model.estimate import require_classes
from culmen.model.recipe import resolve_priors
from culmen.model.summarize import summarize
from culmen.model.veil import Veil
from culmen.tables.batch import Batch
from culmen.text.words import series
from culmen.tuning.learner import Chosen, Proposal
from culmen.tuning.sample import tuning_sample
from culmen.tuning.stacking import stack
from culmen.tuning.validation import CrossValidation

LEARNERS = (
    "densities",
    "histograms",
    "blanks",
    "draws",
    "trees",
)
"""Each is a module of this package, as `learner.py` describes. The account names them in order."""


def tune(recipe: Recipe, batch: Batch, n_jobs: int | None = None) -> TunedPlan:
    """Search a bounded sample of `batch` for the default model's shape."""
    plain = summarize(batch, "naive", n_jobs)
    require_classes(plain.classes, plain.counts)
    resolve_priors(recipe, plain.classes, plain.counts)
    batch, seed = batch.with_classes(plain.classes), recipe.random_state
    scale = 1.0
    if len(batch.weights):
        scale = max(1.0, np.count_nonzero(batch.row_weights) / plain.counts.sum())
    with serial_blas():
        sample = tuning_sample(batch, plain, seed)
        if veil := Veil.of(sample, seed):
            sample = veil.over(sample)
        validation = CrossValidation(sample, seed, n_jobs, scale * plain.counts.sum())
        proposals: list[Proposal] = []
        for name in LEARNERS:
            if proposal := import_module(f"culmen.tuning.{name}").propose(validation, seed):
                proposals.append(proposal)
                validation.candidates += proposal.scores
        floors = [floor for proposal in proposals for floor in proposal.floors]
        stacked = stack(validation, validation.candidates, floors)
        edges = pairwise(np.cumsum([0, *(len(proposal.scores) for proposal in proposals)]))
        chosen = [
            proposal.chosen(stacked.weights[start:stop], stacked.strengths[start:stop])
            for proposal, (start, stop) in zip(proposals, edges, strict=True)
        ]
    components = tuple(component for part in chosen for component in part.components)
    notes = tuple(note for part in chosen for note in part.notes) + (veil.notes if veil else ())
    blend = Blend(components, stacked.offset, scale, notes, {})
    chances = validation.probabilities(stacked.scores(validation, validation.candidates))
    rows = validation.sample.codes, validation.judged_weights
    checked = Calibration.of(chances, validation.sample.class_weights(), *rows)
    return TunedPlan(recipe, batch.schema, plain.classes, blend, _account(chosen), checked, veil)


def _account(chosen: list[Chosen]) -> str:
    """The first source of evidence, then those that it is blended with."""
    if not (speaking := [part for part in chosen if part.structures]):
        return "the priors alone: no column helped on held-out rows"
    first, *rest = dict.fromkeys(words for part in speaking for words in part.structures)
    return (speaking[0].headline or first) + (f"; blended with {series(rest)}" if rest else "")
