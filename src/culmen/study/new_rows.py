"""The study of a model that is already fitted, on labelled rows that it has not seen."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from culmen.errors import DataError, listing
from culmen.families.registry import measured_columns
from culmen.fitting.fit import labelled_sample
from culmen.fitting.sources import Source
from culmen.model import describe
from culmen.model.grouped import Fitted, Grouped
from culmen.model.model import Model
from culmen.model.recipe import class_places
from culmen.study.descriptives import Measurements
from culmen.study.folds import are_frequencies
from culmen.study.result import Study
from culmen.study.units import find_units
from culmen.tables.batch import Batch, conformed, trimmed, widened
from culmen.tables.categories import Levels
from culmen.tables.cells import level_text
from culmen.tables.labels import sort_classes

METHOD = "the model as it was fitted, with no refitting"


def score(source: Source, fitted: Fitted, groups: bool | None, target: str | None) -> Study:
    """`source` has the model's columns. `groups` is as `study` takes it."""
    batch, tally = (source.collect(), None) if source.small else labelled_sample(source)
    totals = [] if tally is None else list(tally.totals.get(None, {}).values())
    sampled = sum(total[0] for total in totals) > batch.values.count
    sample_of = float(sum(total[1] for total in totals)) if sampled else None
    batch, notes = _in_classes_of(fitted, trimmed(batch), target)
    frequencies = sample_of is None and are_frequencies(batch)
    units, n_jobs = find_units(batch, groups, frequencies), source.n_jobs
    with batch.located():
        chances = widened(
            fitted.posterior(batch.values, n_jobs=n_jobs), fitted.classes, batch.classes
        )
    shared: dict[str, Any] = {"target": target, "n_jobs": n_jobs, "of_new_rows": True}
    result = Study(
        batch, fitted, chances, METHOD, frequencies, units, sample_of=sample_of, **shared
    )
    if isinstance(fitted, Grouped):
        names = {id(model): name for name, model in zip(fitted.groups, fitted.models, strict=True)}
        for model, rows, values in fitted.route(batch.values):
            part = replace(batch.take(rows), schema=model.schema, values=values)
            if part.row_weights.any():
                found = part, model, chances[rows], METHOD, frequencies, units and units.take(rows)
                result.parts[names[id(model)]] = Study(*found, rows=rows, **shared)
        if not result.parts:
            raise DataError(
                f"No labelled row is of a {fitted.by} that has a model: {listing(fitted.groups)}."
            )
        if lost := np.count_nonzero((batch.row_weights > 0) & ~result.used):
            notes.append(f"Left out, since their {fitted.by} has no model: {lost:,} of the rows.")
    if flattered := learnt_from(fitted, result):
        notes.append(
            "These look like the very rows that the model learnt from, so the results flatter it. "
            "Fit it to them again for held-out results."
        )
    result = result.of_tested_groups()
    return replace(
        result, column_notes=notes, flattered=flattered, rows_streamed=tally and tally.rows
    )


def _in_classes_of(fitted: Fitted, batch: Batch, target: str | None) -> tuple[Batch, list[str]]:
    """With labels spelt as the model spells them, and a note on any that it does not know."""
    levels = Levels(target or "", [level_text(label) for label in fitted.classes])
    places = class_places(batch.classes, fitted.classes, strict=False)
    places = [
        levels.code(level_text(label)) if c is None else c
        for label, c in zip(batch.classes, places, strict=True)
    ]
    weights = batch.class_weights()
    if not weights.any():
        raise DataError("No row has both a class and a weight above zero, so none can be scored.")
    if not weights[np.array(places) >= 0].any():
        raise DataError(
            f"The labels are {listing(batch.classes)}, but the model's classes are "
            f"{listing(fitted.classes)}."
        )
    strange = [label for label, c in zip(batch.classes, places, strict=True) if c == -1]
    if strange and isinstance(strange[0], str) != isinstance(fitted.classes[0], str):
        raise DataError(
            f"The model's classes are {listing(fitted.classes)}, not {listing(strange)}."
        )
    classes = sort_classes([*fitted.classes, *strange])
    spelt = [
        classes.index(label if c is None or c < 0 else fitted.classes[c])
        for label, c in zip(batch.classes, places, strict=True)
    ]
    batch = replace(batch, classes=classes, codes=np.array([*spelt, -1], np.int32)[batch.codes])
    note = f"The model has no class {listing(strange)}, so it cannot call those rows right."
    return batch, [note] if strange else []


def learnt_from(fitted: Fitted, study: Study) -> bool:
    """Whether a model seems to have been fitted to just the rows of a study."""
    parts: dict[Any, Study] = study.parts or {None: study}
    if (shared := getattr(fitted, "shared", None)) is not None:
        # Its means are at a common size, so only its counts can be compared.
        totals = sum(p.batch.with_classes(shared.classes).class_weights() for p in parts.values())
        return parts.keys() <= fitted.members.keys() and np.allclose(totals, shared.case_counts)
    return all(
        key in fitted.members and _summarizes(fitted.members[key], part.batch, study.sample_of)
        for key, part in parts.items()
    )


def _summarizes(model: Model, batch: Batch, sample_of: float | None) -> bool:
    batch = batch.with_classes(model.classes)
    if not np.allclose(batch.class_weights(), model.counts):
        return False
    if sample_of is not None:  # So many rows do not agree in number by chance.
        return True
    columns = measured_columns(model.schema)
    names = [model.schema.names[j] for j in columns]
    if not (shared := [i for i, name in enumerate(names) if name in batch.schema.names][:100]):
        return not columns
    schema = model.schema.select([columns[i] for i in shared])
    values = conformed(batch.values, batch.schema, schema)
    found = Measurements.of(replace(batch, schema=schema, values=values))
    # Gaps move a model's means a little, and another sample would move them by an error or more.
    apart = abs(describe.means(model)[:, shared] - found.mean) * np.sqrt(found.n) > 0.2 * found.sd
    return bool(apart.mean() < 0.4)
