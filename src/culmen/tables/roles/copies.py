"""Rows that repeat each other, exactly or nearly, though no column says so."""

from collections.abc import Sequence

import numpy as np

from culmen.kernels.numbering import Numbering
from culmen.kernels.threads import spans

_COPIED = 0.02
"""The share of rows that may be copies by chance. So few cannot move an accuracy by a point."""
_JUMP = 3.0
"""How much farther the next row lies than a subject's own. In d dimensions, chance gives such a
jump to one row in 3^d."""
_JUMP_IN_A_PLANE, _LINE_LIKE = 2.2, 0.7
"""Subjects crowd each other in two columns, so less will do, unless those correlate so strongly."""
_TWINNED = 0.6
"""The share of rows that must show the jump. Points on a line, the worst case, reach about 0.4."""
_NEIGHBOURS = 30
"""The most rows of one subject that can be found by their likeness."""
_PROBES = 20
"""Rows that are tried first. In most tables they end the matter."""
_COMPARED = 30_000
"""The most rows of one class that are compared, each with all."""


def numbered(cells: np.ndarray) -> Numbering:
    """The distinct rows of a matrix. Gaps are equal, and so are 0 and -0."""
    return Numbering(np.nan_to_num(cells, nan=np.inf) + 0.0, 1)


@np.errstate(all="ignore")
def finely_measured(cells: np.ndarray, numeric: Sequence[int]) -> bool:
    """Whether two subjects would hardly agree in every cell, given each class's distinct rows."""
    steps = np.diff(np.sort(cells, axis=0), axis=0)
    if np.log((steps > 0).sum(axis=0) + 1).sum() > np.log(100 * len(cells)):
        return True
    # A column or two cannot show that many values. But chance repeats would cross classes too,
    # and would come from a coarse scale, whose steps are even.
    gaps = (step[step > 0] for step in steps.T[list(numeric)])
    uneven = any(len(gap) >= 8 and np.median(gap) > 2.25 * gap.min() for gap in gaps)
    return uneven and len(numbered(cells).firsts) == len(cells)


def exact_copies(
    cells: np.ndarray, codes: np.ndarray, weights: np.ndarray, numeric: Sequence[int]
) -> np.ndarray | None:
    """A number for each distinct row, if repeats are one subject again and not chance.

    A whole weight counts as so many repeats. Where few rows are possible, as in a table of
    counts, repeats are different subjects.
    """
    numbering = numbered(np.column_stack([cells, codes]))
    firsts, units = numbering.firsts, numbering.codes()
    weights = weights * ~np.isnan(cells).all(axis=1)
    totals = np.bincount(units, weights)
    repeats = np.maximum(totals - 1, 0).sum()
    if repeats < max(3, _COPIED * weights.sum()):
        return None
    distinct = cells[firsts[totals > 0]]
    # Many coarse columns allow many rows, and still the commonest of them recur by chance.
    varied = any(len(np.unique(distinct[:, j])) > 12 for j in numeric)
    widespread = np.mean(totals[totals > 0] > 1) > 0.5
    return units if (varied or widespread) and finely_measured(distinct, numeric) else None


@np.errstate(all="ignore")
def near_copies(cells: np.ndarray, codes: np.ndarray) -> np.ndarray | None:
    """A number for each tight knot of rows, if that is how most rows of a numeric table lie."""
    cells = _standardised(cells, codes)
    if cells.shape[1] < 2:
        return None
    classes = [np.flatnonzero(codes == c) for c in np.flatnonzero(np.bincount(codes + 1)[1:] >= 8)]
    if not classes or max(map(len, classes)) > _COMPARED:
        return None
    jump = _jump(cells, classes)
    step = max(sum(map(len, classes)) // _PROBES, 1)
    probed = [
        _twins(cells[rows], np.arange(0, len(rows), step), jump) for rows in classes[:_PROBES]
    ]
    if np.mean(np.concatenate([(twins >= 0).any(axis=1) for twins in probed])) < _TWINNED / 2:
        return None
    links = []
    for rows in classes:
        for span in spans(len(rows), max(1, (1 << 21) // len(rows))):
            twins = _twins(cells[rows], np.arange(*span), jump)
            at = np.nonzero(twins >= 0)
            links.append(np.array([rows[span[0] + at[0]], rows[twins[at]]]))
    pairs = np.concatenate(links, axis=1)
    if len(np.unique(pairs[0])) < _TWINNED * sum(map(len, classes)):
        return None
    return connected(len(cells), pairs)


def _standardised(cells: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The finely graded columns, in units that no wild cell can squeeze together."""
    some = np.sort(cells[codes >= 0][:: 1 + len(cells) // 500], axis=0)
    graded = np.flatnonzero((np.diff(some, axis=0) > 0).sum(axis=0) >= 12)
    fine = [j for j in graded[:40] if np.isnan(cells[:, j]).mean() < 0.2]
    out = np.empty((len(cells), len(fine)))
    for at, j in enumerate(fine):
        known = some[:, j][np.isfinite(some[:, j])]
        low, middle, high = known[[len(known) // 20, len(known) // 2, -1 - len(known) // 20]]
        scaled = (cells[:, j] - middle) / ((high - low) or (known[-1] - known[0]))
        out[:, at] = np.clip(np.nan_to_num(scaled), -3, 3)
    return out


def _jump(cells: np.ndarray, classes: list[np.ndarray]) -> float:
    if cells.shape[1] > 2:
        return _JUMP
    centred = np.vstack([cells[rows] - cells[rows].mean(axis=0) for rows in classes])
    return _JUMP_IN_A_PLANE if abs(np.corrcoef(centred.T)[0, 1]) < _LINE_LIKE else _JUMP


def _twins(cells: np.ndarray, probes: np.ndarray, jump: float) -> np.ndarray:
    """For each probe, the rows that come before the last jump in its distances; -1 elsewhere."""
    squares = np.einsum("ij,ij->i", cells, cells)
    distances = squares[probes, None] + squares - 2 * cells[probes] @ cells.T
    distances[np.arange(len(probes)), probes] = np.inf
    # A subject is a small part of its class. A jump further out divides kinds of subject.
    most = min(_NEIGHBOURS, len(cells) // 3) + 1
    nearest = np.argpartition(distances, most - 1, axis=1)[:, :most]
    near = np.take_along_axis(distances, nearest, axis=1)
    order = np.argsort(near, axis=1)
    nearest, near = (np.take_along_axis(table, order, axis=1) for table in (nearest, near))
    jumps = (near[:, 1:] > jump**2 * near[:, :-1]) & (near[:, :-1] > 1e-12)
    before = np.cumsum(jumps[:, ::-1], axis=1)[:, ::-1] > 0
    return np.where(before, nearest[:, :-1], -1)


def connected(count: int, links: np.ndarray) -> np.ndarray:
    """A number for each set of rows that `links`, as (2, pairs), join."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1])
