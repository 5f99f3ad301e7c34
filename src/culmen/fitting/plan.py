"""One way to fit every kind of model: settle a plan, summarise rows under it, estimate."""

from typing import Any, NamedTuple, Protocol

from culmen.families.recipe import Recipe
from culmen.model.estimate import estimate
from culmen.model.model import Model
from culmen.model.summarize import summarize
from culmen.model.summary import Summary
from culmen.tables.batch import Batch


class Plan(Protocol):
    """A model's shape. Plans and their summaries can be pickled."""

    def summarize(self, batch: Batch, n_jobs: int | None = None) -> Any:
        """A summary with `merge` and `open_moments`, as `Summary` has."""

    def estimate(self, summary: Any, n_jobs: int | None = None) -> Model: ...


class FixedPlan(NamedTuple):
    """The naive, linear or quadratic model."""

    recipe: Recipe

    def summarize(self, batch: Batch, n_jobs: int | None = None) -> Summary:
        return summarize(batch, self.recipe.kind, n_jobs)

    def estimate(self, summary: Summary, n_jobs: int | None = None) -> Model:
        return estimate(summary, self.recipe, n_jobs=n_jobs)


def plan_for(recipe: Recipe, sample: Batch, n_jobs: int | None = None) -> Plan:
    """The plan for a recipe. Only "auto" looks at `sample`, which must hold every class."""
    if recipe.kind != "auto":
        return FixedPlan(recipe)
    from culmen.tuning.auto import tune

    return tune(recipe, sample, n_jobs)


def learn(batch: Batch, recipe: Recipe, n_jobs: int | None = None) -> Model:
    """Fit a model to rows in memory."""
    plan = plan_for(recipe, batch, n_jobs)
    return plan.estimate(plan.summarize(batch, n_jobs), n_jobs)
