"""The classifier that chooses its own shape."""

from typing import Any, Self, cast

from culmen.estimators.base import Classifier
from culmen.fitting.plan import learn
from culmen.model.model import Model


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
        recipe = self._recipe()
        if (parts := self._source(X, y, sample_weight)) is None:
            return self._adopt(learn(self._batch(X, y, sample_weight), recipe, self.n_jobs))
        from culmen.fitting.fit import fit_source

        return self._adopt(cast(Model, fit_source(*parts, recipe, self.n_jobs).model))

    @property
    def account_(self) -> str:
        """What was chosen, in plain words."""
        return self.model_.account
