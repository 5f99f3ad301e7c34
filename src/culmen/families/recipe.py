"""The settings of a fit."""

from typing import Literal

from culmen.tables.schema import Label, Record

Kind = Literal["auto", "naive", "linear", "quadratic"]


Estimator = Literal["unbiased", "mle", "predictive"]


class Recipe(Record, frozen=True):
    """The settings of a fit. `model.recipe.make_recipe` checks a user's and builds this."""

    kind: Kind
    estimate: Estimator = "unbiased"
    shrinkage: float = 0.0
    pooling: float = 0.0
    smoothing: float = 1.0
    random_state: int = 0
    priors: Literal["frequency", "uniform"] | tuple[float, ...] = "frequency"
    prior_classes: tuple[Label, ...] | None = None
    """Whom the numbers in `priors` are for; `None` means the classes in order."""
    auto_shrinkage: bool = False
    """Whether each estimate sets `shrinkage` from its own rows."""
