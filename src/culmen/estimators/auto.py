"""The classifier that chooses its own shape."""

import copy
from dataclasses import replace
from typing import Any, Self

from culmen.errors import DataError, listing, warn
from culmen.estimators.base import Classifier
from culmen.fitting.fit import fit
from culmen.fitting.tally import Pass
from culmen.model.blended import TunedPlan
from culmen.model.model import Model
from culmen.tables.frames import library_of
from culmen.tables.labels import encode_labels


class BayesClassifier(Classifier):
    """Bayes' rule with class distributions whose shape is chosen by cross-validation.

    Parameters
    ----------
    priors : None (class frequencies), "uniform", a mapping by class, or a sequence
    random_state : seeds the folds and the trees; the same seed gives the same model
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
        self.__dict__.pop("_learning", None)
        return self._adopt(fit(self._source(X, y, sample_weight), recipe).members[None])

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows, under the shape that was chosen on the first ones.

        The first call is a `fit`, so its rows must hold every class, and any that `classes` lists.
        """
        if not self.__sklearn_is_fitted__():
            first = copy.copy(self).fit(X, y, sample_weight)
            _require(classes, first.model_)
            self.__dict__.update(vars(first))
            return self
        before = self.model_
        _require(classes, before)
        plan, summary = vars(self).get("_learning") or TunedPlan.of(before)
        source = self._source(X, y, sample_weight, before.schema)
        more = Pass(None, source.part_jobs, plan.summarize).over(source).summaries[None]
        summary = summary.merge(more)
        self._model = replace(plan, recipe=before.recipe).estimate(summary)
        self._learning = plan, summary
        for note in self._model.notes:
            if note not in before.notes:
                warn(note)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """As in a file, without the exact summary: that has rare categories and real cells."""
        return {key: value for key, value in super().__getstate__().items() if key != "_learning"}

    @property
    def account_(self) -> str:
        """What was chosen, in plain words."""
        return self.model_.account


def _require(classes: Any, model: Model) -> None:
    wanted = () if classes is None else encode_labels(classes)[0]
    if lacking := [label for label in wanted if label not in model.classes]:
        raise DataError(
            f"The model's shape is chosen on the first rows, and those lack the class "
            f"{listing(lacking)}. Begin with rows of every class."
        )
