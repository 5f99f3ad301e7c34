"""What the search chose, in plain words."""

import numpy as np

from culmen.model.term import Lookup, Power
from culmen.tuning.search import Choice
from culmen.tuning.trials import Result


def _structure(result: Result) -> str:
    shape, trial = result.shape, result.trial
    if trial.sizes.max() > 1:
        return "clusters within each class"
    if not trial.bench.full or shape.shrinkage == 1.0:
        return "independent columns"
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
    if choice.densities:
        result = choice.densities[0][0]
        shape, transforms = result.shape, result.trial.bench.view.transforms
        if (most := result.trial.sizes.max()) > 1:
            traits = [f"up to {most} clusters within each class"]
        if 0.2 <= shape.shrinkage < 1.0 and result.trial.bench.full:
            traits.append("weakened correlations")
        if shape.dof < np.inf:
            traits.append("heavy tails" if shape.dof <= 12 else "slightly heavy tails")
        if shaped := sum(isinstance(own, Power) and own.power != 1.0 for own in transforms):
            traits.append(f"{shaped} skewed column{'s' * (shaped > 1)} transformed")
        if any(isinstance(own, Lookup) for own in transforms):
            traits.append("categories correlated with other columns")
    rest = [other for other in dict.fromkeys(others) if other != others[0]]
    blend = " and ".join(filter(None, [", ".join(rest[:-1]), *rest[-1:]]))
    return ", ".join(traits) + (f"; blended with {blend}" if rest else "")
