"""From a summary to one of the three fixed models."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from culmen.blocks.base import Context, Recipe, ratio
from culmen.blocks.families import AnyDensity
from culmen.blocks.normal import named
from culmen.errors import DataError
from culmen.model.model import Model, Unmeasured
from culmen.model.recipe import resolve_priors
from culmen.model.summary import Summary
from culmen.model.term import Term
from culmen.tables.schema import Label, positions

ACCOUNTS = {
    "naive": "independent columns",
    "linear": "one covariance for all classes",
    "quadratic": "a covariance for each class",
}


def require_classes(classes: Sequence[Label], counts: np.ndarray, least: int = 2) -> None:
    """Refuse data with nothing to tell apart."""
    present = [label for label, count in zip(classes, counts, strict=True) if count > 0]
    if not present:
        raise DataError(
            "There are no rows to learn from: 0 sample(s) have both a class and a weight "
            "above zero."
        )
    if len(present) < least:
        raise DataError(
            f"Every row is of one class, {present[0]!r}. A classifier needs two or more."
        )


def estimate(
    summary: Summary, recipe: Recipe, *, partial: bool = False, n_jobs: int | None = None
) -> Model:
    """The model that `recipe` makes of `summary`. If `partial`, more classes may be yet to come."""
    require_classes(summary.classes, summary.counts, 1 if partial else 2)
    schema, classes = summary.schema, summary.classes
    priors = resolve_priors(recipe, classes, summary.counts, strict=not partial)
    summary = summary.settled(n_jobs)
    terms, notes, ranges = [], [], {}
    observed: dict[int, np.ndarray] = {}
    for family, columns in schema.groups.items():
        block, whole = summary.blocks[family], len(columns) == len(schema.names)
        names = schema.names if whole else [schema.names[j] for j in columns]
        density, used, own_notes = block.estimate(Context(recipe, names, classes))
        notes += own_notes
        if density is None:
            continue
        every = whole and len(used) == len(columns)
        kept = positions(len(used)) if every else tuple(columns[j] for j in used)
        terms.append(Term(kept, cast(AnyDensity, density)))
        if (seen := block.observed) is not None:
            lacking = (seen[:, used] < summary.counts[:, None] * (1 - 1e-9)) | (seen[:, used] == 0)
            observed |= {kept[i]: seen[:, used[i]] for i in np.flatnonzero(lacking.any(axis=0))}
        if family == "normal":
            bounds = map(tuple, block.bounds[:, used].T.tolist())
            ranges = dict(zip((schema.names[j] for j in kept), bounds, strict=True))
    unmeasured, gap_notes = review_gaps(observed, summary.counts, schema.names, classes)
    if recipe.estimate != "mle" and ((summary.counts < 1) & (summary.counts > 0)).any():
        notes.append("Weights count as numbers of rows, and some class has less than one in all.")
    return Model(
        recipe,
        schema,
        classes,
        summary.counts,
        priors,
        tuple(terms),
        unmeasured,
        ranges,
        ACCOUNTS.get(recipe.kind, ""),
        (*notes, *gap_notes),
        summary.blocks,
    )


def review_gaps(
    observed: dict[int, np.ndarray],
    counts: np.ndarray,
    names: Sequence[str],
    classes: Sequence[Label],
) -> tuple[tuple[Unmeasured, ...], list[str]]:
    """From each gappy column's observed weight by class: who never had it, and notes on that."""
    if not observed:
        return (), []
    from scipy.special import chdtrc

    groups: dict[tuple[int, ...], list[int]] = {}
    telling = []
    for j, seen in sorted(observed.items()):
        if blind := tuple(np.flatnonzero(seen == 0).tolist()):
            groups.setdefault(blind, []).append(j)
        present = (seen > 0) & (counts > 0)
        share, overall = ratio(seen, counts)[present], seen.sum() / counts[present].sum()
        if present.sum() > 1 and np.ptp(share) > 0.2:
            statistic = (counts[present] * (share - overall) ** 2).sum() / (overall * (1 - overall))
            if chdtrc(present.sum() - 1, statistic) < 0.001 / len(observed):
                telling.append(j)
    # Fewest blind classes first: an order that does not depend on the order of the columns.
    order = sorted(groups, key=lambda blind: (len(blind), blind))
    notes = [
        f"Never measured in class {named(classes, arrived)}, and so no evidence for or "
        f"against it: {named(names, np.array(groups[blind]))}."
        for blind in order
        if len(arrived := np.array([c for c in blind if counts[c]]))
    ]
    if len(notes) > 2:
        blind_classes = np.unique([c for blind in order for c in blind if counts[c]])
        columns = np.sort(np.concatenate(list(groups.values())))
        notes = [
            f"Never measured in one or more of the classes {named(classes, blind_classes)}, and so "
            f"no evidence for or against those: {named(names, columns)}."
        ]
    if telling:
        notes.append(
            f"Whether it is missing depends on the class: {named(names, np.array(telling))}. "
            "A gap is not used as evidence; add a yes/no column if it should be."
        )
    return tuple(Unmeasured(tuple(groups[blind]), blind) for blind in order), notes
