"""Fitting a table that comes in parts, in bounded memory, here or on a Dask cluster.

    fitted = fit_parts(parts, Roles(target="species", features=[...], by="site"), recipe)
    fitted.model, fitted.rows, fitted.counts, fitted.sample, fitted.sample_weights, fitted.whole

`parts` is any iterable of Polars frames with the same columns and types, which can be iterated
again (an object with `__iter__`, not a generator). Parts may be empty, unlabelled or sorted.

- A fixed model takes one pass; more only if its rows with gaps outgrow `tally.HELD_BYTES`.
- "auto" takes one pass to sample, and one over everything unless the sample was everything.
- With `scheduler`, this process still reads the parts, and sends a few at a time to the workers.
- A bad cell raises a `CellError` whose `row` is the value of the column `Roles.line`, or without
  one the row's position in the whole table, from 0.
- Nothing is printed. To show progress, count in the iterable.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace as replace_fields

from culmen.families.base import ratio
from culmen.families.recipe import Recipe
from culmen.fitting import tally
from culmen.fitting.cluster import connect
from culmen.fitting.groups import roster
from culmen.fitting.parts import Roles, Source, Stream
from culmen.fitting.plan import FixedPlan, Plan, learn, plan_for
from culmen.fitting.sample import Draw, sample_size
from culmen.fitting.tally import Group, Pass, Reader, Tally, settle_by_passes
from culmen.model.estimate import require_classes
from culmen.model.grouped import Grouped
from culmen.model.model import Model
from culmen.model.summary import Summary
from culmen.tables.batch import Batch
from culmen.tables.labels import check_weights
from culmen.tables.schema import Label, Schema
from culmen.tables.values import Columns


class Fitted(NamedTuple):
    """What `fit_parts` learnt."""

    model: Model | Grouped
    """`Grouped` if there is a `by`. Either has `notes` for the user."""
    rows: int
    """Rows read, used or not."""
    counts: dict[Group, dict[Label, int]]
    """Rows with a label, a group and a weight above 0, sorted by group (`None` if there is no
    `by`) and class. `Model.counts` has their weights."""
    sample: pl.DataFrame
    """Some of those rows, in order, with all their columns; rare classes and groups are kept."""
    sample_weights: np.ndarray
    """The sampled rows' own weights, scaled so that each group's classes have their true totals."""

    @property
    def used(self) -> int:
        return sum(sum(counts.values()) for counts in self.counts.values())

    @property
    def whole(self) -> bool:
        """Whether the sample holds every row that was used."""
        return self.sample.height == self.used


def fit_parts(
    parts: Iterable[pl.DataFrame],
    roles: Roles,
    recipe: Recipe,
    *,
    scheduler: str | None = None,
    n_jobs: int | None = None,
    sample_rows: int | None = None,
) -> Fitted:
    """Fit a model, or one for each group. The sample has about `sample_rows` rows at most."""
    with connect(scheduler) as client:
        source = Stream(parts, roles.target, n_jobs, client)
        return fit_source(source, roles, recipe, n_jobs, sample_rows)


def fit_source(
    source: Source,
    roles: Roles,
    recipe: Recipe,
    n_jobs: int | None = None,
    sample_rows: int | None = None,
) -> Fitted:
    """As `fit_parts`, from any source."""
    reader = _reader(source, roles)
    draw = Draw(sample_rows or sample_size(len(reader.schema.names)), recipe.random_state)
    first = _first_pass(source, reader, recipe, draw)
    counts: dict[Group, dict[Label, int]] = {}
    for key, label in sorted(first.strata, key=lambda pair: (pair[0] or "", pair[1])):
        counts.setdefault(key, {})[label] = int(first.strata[key, label][0])
    if roles.by is None:
        require_classes(list(own := counts.get(None, {})), np.ones(len(own)))
        recipes: Mapping[Any, Recipe] = {None: recipe}
    else:
        lost = sum(counts.pop(None, {}).values())
        groups = roster(roles.by, recipe, {str(k): list(own) for k, own in counts.items()}, lost)
        recipes = groups.recipes
    sample, weights = _weighted_sample(first, roles)
    whole = sample.height == sum(sum(own.values()) for own in counts.values())
    if recipe.kind != "auto":
        plans: Mapping[Group, Plan] = {key: FixedPlan(own) for key, own in recipes.items()}
        models = _estimates(source, reader, recipe, plans, first.summaries, n_jobs)
    else:
        batches = _batches(reader, sample, None if whole else weights, recipes)
        if whole:
            models = [learn(batches[key], own, n_jobs) for key, own in recipes.items()]
        else:
            plans = {key: plan_for(own, batches.pop(key), n_jobs) for key, own in recipes.items()}
            summarizers = {key: plan.summarize for key, plan in plans.items()}
            second = Pass(reader, summarizers, None, tally.HELD_BYTES).over(source)
            models = _estimates(source, reader, recipe, plans, second.summaries, n_jobs)
    for model in models:
        roles.review_text(model.schema, reader.text)
    found = groups.grouped(models, (roles.by, *reader.schema.names)) if roles.by else models[0]
    return Fitted(found, first.rows, counts, sample, weights)


def summarize_source(
    source: Source, roles: Roles, recipe: Recipe, like: Schema | None = None
) -> Summary:
    """A fixed model's summary of a source, with no sample and no groups."""
    reader = _reader(source, roles, like)
    summaries = _first_pass(source, reader, recipe, None).summaries
    summary: Summary | None = settle_by_passes(source, reader, recipe.kind, summaries).get(None)
    if summary is None:
        empty = Columns.of_matrix(np.empty((0, len(reader.schema.names))))
        return FixedPlan(recipe).summarize(Batch(reader.schema, empty, (), np.empty(0, np.int32)))
    if like is None:
        roles.review_text(summary.schema, reader.text)
    return summary


def _reader(source: Source, roles: Roles, like: Schema | None = None) -> Reader:
    blank = roles.blank(source.heads())
    text = tuple(name for name, dtype in blank.schema.items() if dtype == pl.String)
    schema = roles._replace(weights=None).batch(blank, like).schema
    if like is None:
        schema = replace_fields(schema, named=roles.named and schema.named)
    return Reader(roles, schema, text, source.n_jobs)


def _first_pass(source: Source, reader: Reader, recipe: Recipe, draw: Draw | None) -> Tally:
    summarizers: Any = {} if recipe.kind == "auto" else FixedPlan(recipe).summarize
    return Pass(reader, summarizers, draw, tally.HELD_BYTES).over(source)


def _estimates(
    source: Source,
    reader: Reader,
    recipe: Recipe,
    plans: Mapping[Group, Plan],
    summaries: Mapping[Group, Any],
    n_jobs: int | None,
) -> list[Model]:
    summaries = settle_by_passes(source, reader, recipe.kind, {k: summaries[k] for k in plans})
    return [plan.estimate(summaries[key], n_jobs) for key, plan in plans.items()]


def _weighted_sample(first: Tally, roles: Roles) -> tuple[pl.DataFrame, np.ndarray]:
    """The sample, with weights that make each stratum as heavy as it is in the whole table."""
    assert first.sample is not None
    frame, codes, strata = first.sample.frame, first.sample.codes, first.sample.strata
    own = check_weights(frame[roles.weights] if roles.weights else 1.0, len(codes))
    rows, totals = np.array([first.strata[key] for key in strata]).T
    thinned = np.bincount(codes, minlength=len(strata)) < rows
    scale = np.where(thinned, ratio(totals, np.bincount(codes, own, len(strata))), 1.0)
    return frame, own * scale[codes]


def _batches(
    reader: Reader, sample: pl.DataFrame, weights: np.ndarray | None, wanted: Container[Group]
) -> dict[Group, Batch]:
    """The sample's batch for each group; with their own weights unless others are given."""
    batches = {}
    for key, rows in reader.groups(sample):
        if key in wanted:
            frame = sample if rows is None else sample[rows]
            batch = reader.roles.batch(frame, reader.schema)
            if name := reader.roles.subjects:
                batch = replace(batch, subjects=frame[name].rank("dense").fill_null(0).to_numpy())
            if weights is not None:
                batch = replace(batch, weights=weights if rows is None else weights[rows])
            batches[key] = batch
    return batches
