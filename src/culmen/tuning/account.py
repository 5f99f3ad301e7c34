"""What the search chose and noticed, in plain words."""

import numpy as np

from culmen.families.base import named
from culmen.families.normal.covariance import redundant
from culmen.families.normal.joint import JointMoments
from culmen.families.registry import NORMAL
from culmen.model.transforms import Lookup, Power
from culmen.tables.batch import Batch
from culmen.tables.labels import NO_WEIGHTS
from culmen.tables.values import as_columns
from culmen.text.words import series
from culmen.tuning.search import Choice
from culmen.tuning.trials import Result


def _only_categories(result: Result) -> bool:
    return all(isinstance(own, Lookup) for own in result.trial.bench.view.transforms)


def _structure(result: Result) -> str:
    shape, trial = result.shape, result.trial
    if trial.sizes.max() > 1:
        return "clusters within each class"
    if not trial.bench.full or shape.shrinkage == 1.0:
        return "independent columns"
    if _only_categories(result):
        return "categories that go together"
    # With far more pretend rows than real ones, the classes hardly differ.
    if shape.pretend >= 10 * trial.bench.judge.sizes.max():
        return "one covariance for all classes"
    return "a covariance for each class"


def account(choice: Choice) -> str:
    """The strongest source of evidence, then those that it is blended with."""
    others = [_structure(result) for result, _ in choice.densities]
    if choice.histograms is not None:
        others.append("a histogram of each column")
    if not others:
        return "the priors alone: no column helped on held-out rows"
    traits = [others[0]]
    if choice.densities and not _only_categories(choice.densities[0][0]):
        result = choice.densities[0][0]
        shape, view = result.shape, result.trial.bench.view
        transforms = view.transforms
        if (most := result.trial.sizes.max()) > 1:
            traits = [f"up to {most} clusters within each class"]
        if 0.2 <= shape.shrinkage < 1.0 and result.trial.bench.full:
            traits.append("weakened correlations")
        if shape.dof < np.inf:
            traits.append("heavy tails" if shape.dof <= 12 else "slightly heavy tails")
        if shaped := sum(isinstance(own, Power) and own.power != 1.0 for own in transforms):
            traits.append(f"{shaped} skewed column{'s' * (shaped > 1)} transformed")
        related = result.trial.bench.full and shape.shrinkage < 1.0 and len(set(view.columns)) > 1
        if related and any(isinstance(own, Lookup) for own in transforms):
            traits.append("categories correlated with other columns")
    rest = [other for other in dict.fromkeys(others) if other != others[0]]
    return ", ".join(traits) + (f"; blended with {series(rest)}" if rest else "")


def note_copies(sample: Batch) -> tuple[str, ...]:
    """Name the numeric columns that follow from others, where the complete rows can show that."""
    numeric, count = NORMAL.columns(sample.schema), len(sample.codes)
    if not 1 < len(numeric) <= min(count // 2, 256):
        return ()
    own = sample.select(numeric)
    # Rows count once each, since a few heavy ones would make any columns look dependent.
    rows = as_columns(own.values), own.codes, NO_WEIGHTS, len(own.classes)
    moments, gappy = JointMoments.of_rows(*rows, pooled=True)
    if len(gappy) > count // 4:
        return ()
    # Two columns with a wild typo in the same row look like copies too.
    tame = moments.scatter[0].diagonal() > 1.5 * np.ptp(moments.bounds, axis=0) ** 2
    if len(varying := np.flatnonzero(moments.spread[0] & tame)) < 2:
        return ()
    if not len(copies := varying[redundant(moments.select(varying))]):
        return ()
    shown = named(own.schema.names, copies)
    return (f"It follows exactly from other columns, which the model allows for: {shown}.",)
