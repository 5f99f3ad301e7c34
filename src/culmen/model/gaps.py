"""What the pattern of gaps in the training rows means for a model, and for its user."""

from collections.abc import Sequence

import numpy as np

from culmen.families.base import named, ratio
from culmen.model.model import Unmeasured
from culmen.tables.schema import Label


def chance_of_gaps(seen: np.ndarray, counts: np.ndarray) -> float:
    """Pearson's test that a column is measured as often in each class, given those counts."""
    from scipy.special import chdtrc

    overall = seen.sum() / counts.sum()
    statistic = (counts * (seen / counts - overall) ** 2).sum() / (overall * (1 - overall))
    return float(chdtrc(len(counts) - 1, statistic))


def review_gaps(
    observed: dict[int, np.ndarray],
    counts: np.ndarray,
    names: Sequence[str],
    classes: Sequence[Label],
    telling: Sequence[int] = (),
) -> tuple[tuple[Unmeasured, ...], list[str]]:
    """From each gappy column's observed weight by class: who never had it, and notes on that."""
    if not observed:
        return (), []
    groups: dict[tuple[int, ...], list[int]] = {}
    ignored = []
    for j, seen in sorted(observed.items()):
        if blind := tuple(np.flatnonzero(seen == 0).tolist()):
            groups.setdefault(blind, []).append(j)
        present = (seen > 0) & (counts > 0)
        share = ratio(seen, counts)[present]
        if present.sum() > 1 and np.ptp(share) > 0.2:
            chance = chance_of_gaps(seen[present], counts[present])
            if chance < 0.001 / len(observed) and j not in telling:
                ignored.append(j)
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
            "Being blank depends on the class, and counts as evidence: "
            f"{named(names, np.array(telling))}. If new rows will lack it for another reason, "
            "leave the column out of their table."
        )
    if ignored:
        notes.append(
            f"Whether it is missing depends on the class: {named(names, np.array(ignored))}. "
            "A gap is not used as evidence; add a yes/no column if it should be."
        )
    return tuple(Unmeasured(tuple(groups[blind]), blind) for blind in order), notes
