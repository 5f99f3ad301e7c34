"""The classifier that chooses its own shape."""

from typing import Any, Self

from culmen.estimators.base import Classifier
from culmen.fitting.fit import fit
from culmen.tables.frames import library_of


class BayesClassifier(Classifier):
    """Bayes' rule with class distributions whose shape is chosen by cross-validation.

    Parameters
    ----------
    priors : None (class frequencies), "uniform", a mapping by class, or a sequence
    random_state : seeds the folds and the clustering; the same seed gives the same model
    n_jobs : threads; by default every core that the process may use
    """

    kind = "auto"

    def __init__(
        self, *, priors: Any = None, random_state: Any = 0, n_jobs: int | None = None
    ) -> None:
        self.priors = priors
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose a shape and learn it. Weights are frequencies; rows with no label are left out.

        `X` may be a Polars `LazyFrame`, or a Dask frame or array, of any size. `y` and
        `sample_weight` may name columns of `X`, which are then no features.
        """
        recipe, self._library = self._recipe(), library_of(X)
        return self._adopt(fit(self._source(X, y, sample_weight), recipe).members[None])

    @property
    def account_(self) -> str:
        """What was chosen, in plain words."""
        return self.model_.account
