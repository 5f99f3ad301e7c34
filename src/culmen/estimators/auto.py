"""The classifier that chooses its own shape."""

import copy
from dataclasses import replace
from typing import Any, Self

from msgspec import structs

from culmen.errors import DataError, listing, warn
from culmen.estimators.base import Classifier
from culmen.families.recipe import Recipe
from culmen.families.registry import composition_columns
from culmen.fitting.fit import fit, summarize_source
from culmen.fitting.tally import Pass
from culmen.model.blended import TunedPlan
from culmen.model.estimate import estimate
from culmen.model.model import Model
from culmen.model.training import Families
from culmen.tables.labels import encode_labels


class BayesClassifier(Classifier):
    """Bayes' rule with class distributions whose shape is chosen by cross-validation.

    Parameters
    ----------
    priors : None (class frequencies), "uniform", a mapping by class, or a sequence
    families : "text", "categorical" or "multinomial", or a mapping from some columns to these
    random_state : seeds the folds and the trees; the same seed gives the same model
    n_jobs : threads; by default every core that the process may use
    """

    kind = "auto"

    def __init__(
        self,
        *,
        priors: Any = None,
        families: Families = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.families = families
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose a shape and learn it. Weights are frequencies; rows with no label are left out.

        `X` may be a Polars `LazyFrame`, or a Dask frame or array, of any size. `y` and
        `sample_weight` may name columns of `X`, which are then no features.
        """
        source, recipe, lost = self._begin(X, y, sample_weight)
        self.__dict__.pop("_learning", None)
        if lost and len(source.collect().classes) == len(lost) + 1:  # There is nothing to choose.
            model = estimate(summarize_source(source, Recipe("naive")), recipe, partial=True)
            model = structs.replace(model, terms=(), learned=None, ranges={}, limits={})
        else:
            model = fit(source, recipe).members[None]
        return self._adopt(structs.replace(model, weightless=lost) if lost else model)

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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @classmethod
    def _wrap(cls, model: Model) -> Self:
        estimator, schema = super()._wrap(model), model.schema
        drawn = {schema.names[j]: schema.families[j] for j in composition_columns(schema)}
        if drawn:
            estimator.families = drawn if len(schema.groups) > 1 else schema.families[0]
        return estimator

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
