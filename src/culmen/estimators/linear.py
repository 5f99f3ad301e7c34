"""The linear discriminant."""

from typing import Any

from culmen.estimators.fixed import FixedClassifier


class LinearDiscriminant(FixedClassifier):
    """Multivariate normal classes that share one covariance.

    Parameters
    ----------
    priors : None (class frequencies), "uniform", a mapping by class, or a sequence
    estimate : "unbiased" (divisor n-k), "mle" (divisor n) or "predictive" (Student-t)
    shrinkage : from 0 to 1; moves correlations toward zero
    n_jobs : threads; by default every core that the process may use
    """

    kind = "linear"

    def __init__(
        self,
        *,
        priors: Any = None,
        estimate: str = "unbiased",
        shrinkage: float = 0.0,
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.estimate = estimate
        self.shrinkage = shrinkage
        self.n_jobs = n_jobs

    def equation(self, certainty: float = 0.95) -> Any:
        """The log-odds rule for use in the field, with its cut-offs for `certainty`."""
        from culmen.export.equation import equation

        return equation(self.model_, certainty)
