"""Fitting a source in bounded memory: one model, or one for each group.

A fixed model takes one pass, and more only if its rows with gaps outgrow `tally.HELD_BYTES`. The
default model takes one pass to sample. Unless that was everything, it takes a second for a sample
that the order of the rows does not change, and a third to learn.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from culmen.families.recipe import Recipe
from culmen.fitting.borrowing import borrowed, may_borrow
from culmen.fitting.distinct import Lottery
from culmen.fitting.groups import Key, roster
from culmen.fitting.plan import FixedPlan, plan_for
from culmen.fitting.sample import sample_size
from culmen.fitting.sources import Source
from culmen.fitting.tally import Pass, Summarizer, Tally
from culmen.model.estimate import estimate
from culmen.model.grouped import Fitted
from culmen.model.model import Model
from culmen.model.summary import Summary
from culmen.tables.batch import Batch
from culmen.tables.convert import review_levels
from culmen.tables.sampling import Draw


def fit(source: Source, recipe: Recipe, borrow: bool | None = False) -> Fitted:
    """`borrow` is as `PerGroup` takes it."""
    census, by = Census(source, recipe), source.layout.by
    if by is not None and may_borrow(recipe, borrow, census.rows, len(source.layout.schema.names)):
        batch = source.collect()
        if (fitted := borrowed(batch, by, recipe, borrow, source.n_jobs)) is not None:
            for model in fitted.models:
                review_levels(model.schema, source.layout.guessed)
            return fitted
    return census.roster.fitted(census.models(), source.layout.schema.names)


def summarize_source(source: Source, recipe: Recipe) -> Summary:
    """A fixed model's summary of a source that has no groups. Any classes at all will do."""
    first = Pass(None, source.part_jobs, FixedPlan(recipe).summarize)
    summary: Summary = first.settled(source, recipe.kind, first.over(source).summaries)[None]
    review_levels(summary.schema, source.layout.guessed)
    return summary


def labelled_sample(source: Source) -> tuple[Batch, Tally]:
    """Rows that are weighted to stand for a large table, and the pass that counted them."""
    draw = Draw(sample_size(len(source.layout.schema.names)))
    tally = Pass(None, source.part_jobs, {}, None, True, draw).over(source)
    assert tally.sample is not None
    labelled = any(tally.totals.values())
    return tally.sample.standing_for(tally.totals) if labelled else tally.sample.batches[0], tally


class Census:
    """A first pass: the groups and classes, a sample, and a fixed model's summaries.

    columns : for each group, the only ones that its model takes
    sampled : whether a sample is wanted even by a fixed model
    """

    def __init__(
        self,
        source: Source,
        recipe: Recipe,
        columns: Mapping[Key, Sequence[str]] | None = None,
        sampled: bool = False,
    ) -> None:
        self._source, self._tuned, draw = source, recipe.kind == "auto", None
        if (sampled or self._tuned) and not source.small:
            draw = Draw(sample_size(len(source.layout.schema.names)), recipe.random_state)
        summarizers: Any = FixedPlan(recipe).summarize
        if self._tuned:
            summarizers = FixedPlan(Recipe("naive")).summarize if draw else {}
        self._pass = Pass(source.layout.by, source.part_jobs, summarizers, columns, True, draw)
        self._tally = self._pass.over(source)
        self.rows, self.totals = self._tally.rows, self._tally.totals
        self.roster = roster(source.layout.by, recipe, self.totals)

    @cached_property
    def sample(self) -> Batch:
        """All of a small table. Of a large one, labelled rows that are weighted to stand for it."""
        if self._source.small:
            return self._source.collect()
        assert self._tally.sample is not None
        return self._tally.sample.standing_for(self.totals)

    @cached_property
    def whole(self) -> bool:
        """Whether `sample` holds every row that a model learns from."""
        grouped = [found for key, found in self.totals.items() if key or not self._pass.by]
        rows = sum(total[0] for found in grouped for total in found.values())
        return self._source.small or bool(self.sample.values.count == rows)

    def models(self) -> dict[Key, Model]:
        """For each group of the roster."""
        recipes, n_jobs = self.roster.recipes, self._source.n_jobs
        if self._tuned:
            models = self._tuned_models()
        else:
            summaries = {key: self._tally.summaries[key] for key in recipes}
            summaries = self._pass.settled(self._source, self.roster.recipe.kind, summaries)
            models = {key: estimate(summaries[key], recipes[key], n_jobs=n_jobs) for key in recipes}
        for model in models.values():
            review_levels(model.schema, self._source.layout.guessed)
        return models

    def _tuned_models(self) -> dict[Key, Model]:
        recipes, n_jobs, plans, summaries = self.roster.recipes, self._source.n_jobs, {}, {}
        samples = {key: batch for key, batch in self._pass.groups(self.sample) if key in recipes}
        for key, batch in (samples if self.whole else self._redrawn(samples)).items():
            with batch.located():
                plans[key] = plan_for(recipes[key], batch, n_jobs)
            if self.whole:
                summaries[key] = plans[key].summarize(batch, n_jobs)
        if not self.whole:
            summaries = self._again({key: plan.summarize for key, plan in plans.items()})
        return {key: plan.estimate(summaries[key], n_jobs) for key, plan in plans.items()}

    def _redrawn(self, samples: Mapping[Key, Batch]) -> dict[Key, Batch]:
        """In place of each group's sample by position, one by the rows' contents."""
        draw = self._pass.draw
        assert draw is not None
        rows = [total[0] for key in samples for total in self.totals[key].values()]
        settings = draw, draw.size / sum(rows), len(rows)
        lotteries = {
            key: Lottery.of(self._tally.summaries[key], self.totals[key], batch, *settings)
            for key, batch in samples.items()
        }
        drawn = self._again({key: lottery.summarize for key, lottery in lotteries.items()})
        return {key: drawn[key].sample() for key in samples}

    def _again(self, summarizers: Mapping[Key, Summarizer]) -> dict[Key, Any]:
        later = self._pass._replace(summarizers=summarizers, counted=False, draw=None)
        return later.over(self._source).summaries
