"""What the search chose and noticed, in plain words."""

import numpy as np

from culmen.families.base import named
from culmen.families.normal.covariance import redundant
from culmen.families.normal.joint import JointMoments
from culmen.families.registry import NORMAL
from culmen.model.transforms import Lookup
from culmen.tables.batch import Batch
from culmen.tables.labels import NO_WEIGHTS
from culmen.tables.values import as_columns
from culmen.text.words import counted
from culmen.tuning.densities.shapes import Candidate

_WEAKENED, _HEAVY = 0.2, 12
"""The shrinkage, and the degrees of freedom, that a user would notice."""


def _only_categories(candidate: Candidate) -> bool:
    return all(
        isinstance(transform, Lookup) for transform in candidate.search.folded.basis.transforms
    )


def structure(candidate: Candidate) -> str:
    shape, search = candidate.shape, candidate.search
    if search.depth:
        return "clusters within each class"
    if shape.shrinkage == 1.0:
        return "independent columns"
    if _only_categories(candidate):
        return "categories that go together"
    # With far more pretend rows than real ones, the classes hardly differ.
    if shape.prior_rows >= 10 * search.folded.validation.sizes.max():
        return "one covariance for all classes"
    return "a covariance for each class"


def headline(candidate: Candidate) -> str:
    """Its structure, with all that is unusual in its shape."""
    if _only_categories(candidate):
        return structure(candidate)
    shape, folded = candidate.shape, candidate.search.folded
    transforms, traits = folded.basis.transforms, [structure(candidate)]
    if candidate.search.depth:
        traits = [f"up to {2**candidate.search.depth} clusters within each class"]
    if _WEAKENED <= shape.shrinkage < 1.0:
        traits.append("weakened correlations")
    if shape.dof < np.inf:
        traits.append("heavy tails" if shape.dof <= _HEAVY else "slightly heavy tails")
    if shaped := folded.basis.skewed:
        traits.append(f"{counted(shaped, 'skewed column')} transformed")
    related = shape.shrinkage < 1.0 and len(set(folded.basis.columns)) > 1
    if related and any(isinstance(t, Lookup) for t in transforms):
        traits.append("categories correlated with other columns")
    return ", ".join(traits)


def note_copies(sample: Batch) -> tuple[str, ...]:
    """Name the numeric columns that follow from others, where the complete rows can show that."""
    numeric, count = NORMAL.columns(sample.schema), len(sample.codes)
    if not 1 < len(numeric) <= min(count // 2, 256):
        return ()
    numbers = sample.select(numeric)
    # Rows count once each, since a few heavy ones would make any columns look dependent.
    rows = as_columns(numbers.values), numbers.codes, NO_WEIGHTS, len(numbers.classes)
    moments, gappy = JointMoments.of_rows(*rows, pooled=True)
    if len(gappy) > count // 4:
        return ()
    # Two columns with a wild typo in the same row look like copies too.
    tame = moments.scatter[0].diagonal() > 1.5 * np.ptp(moments.bounds, axis=0) ** 2
    if len(varying := np.flatnonzero(moments.spread[0] & tame)) < 2:
        return ()
    if not len(copies := varying[redundant(moments.select(varying))]):
        return ()
    shown = named(numbers.schema.names, copies)
    return (f"It follows exactly from other columns, which the model allows for: {shown}.",)
