"""Normal scores of rows as if each had been left out of its own class.

Taking weight r from a row at d = x - mean, in a class of weight n, moves the mean so that the row
lies at d n/(n-r), and leaves the scatter W - k d d', with k = r n/(n-r). With h = d' W⁻¹ d, the
determinant keeps the share 1 - k h of itself, and Sherman-Morrison gives every new distance.
A row with r = 0 is simply scored.
"""

import math

import numpy as np

from culmen.kernels.jit import helper, kernel
from culmen.kernels.linalg import DEPENDENT

ESTIMATES = {"unbiased": 0, "mle": 1, "predictive": 2}
LEAST = 1e-15
"""The floor under a probability in a log loss."""
_TINY = 1e-14


@helper
def _log_gamma_ratio(a: float, b: float) -> float:
    """log Γ(a + b) - log Γ(a). Stirling's series serves where the two would cancel."""
    if a < 1000.0:
        return math.lgamma(a + b) - math.lgamma(a)
    series = (1 / (a + b) - 1 / a) / 12 - (1 / (a + b) ** 3 - 1 / a**3) / 360
    return (a - 0.5) * math.log1p(b / a) + b * math.log(a + b) - b + series


@helper
def _shape(
    members: float, total: float, means: float, width: float, estimate: int
) -> tuple[float, float, float]:
    """(a, b, c) of the log density a - b h or, if c > 0, a - c log(1 + b h); less ½ log det W."""
    if estimate == 2:
        df, inflation = max(total - means, width), 1 + 1 / max(members, 1.0)
        gammas = _log_gamma_ratio((df - width + 1) / 2, width / 2)
        return gammas - width / 2 * math.log(np.pi * inflation), 1 / inflation, (df + 1) / 2
    count = total if estimate == 1 or total - means < 0.999 else total - means
    return -width / 2 * math.log(2 * np.pi / count), count / 2, 0.0


@kernel
def correlated(
    squares: np.ndarray,
    log_det: np.ndarray,
    between: np.ndarray,
    width: float,
    sizes: np.ndarray,
    estimate: int,
    codes: np.ndarray,
    removed: np.ndarray,
    out: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Relative scores out[class, row], and the share of the determinant that each row leaves.

    `squares[class, row]` and `log_det` are under the scatter W, not the covariance. `between` holds
    such squares between the class means if W is pooled, and is empty if not. `sizes` has the
    weight behind each class's mean, then the weight behind its scatter.
    """
    classes, pooled = len(squares), len(between) > 0
    means = float(classes) if pooled else 1.0
    # Terms depend on the weight removed, which seldom changes from row to row.
    own, others, last = np.full((classes, 6), -1.0), np.empty((classes, 3)), -1.0
    for row in range(len(codes)):
        c, r = max(codes[row], 0), removed[row]
        if last < 0.0 or (pooled and r != last):
            last = r
            for j in range(classes):
                a, b, power = _shape(sizes[0, j], sizes[1, j] - r * pooled, means, width, estimate)
                others[j, 0], others[j, 1], others[j, 2] = a - 0.5 * log_det[j], b, power
        if own[c, 0] != r:
            grow = sizes[0, c] / (sizes[0, c] - r) if r > 0.0 else 1.0
            a, b, power = _shape(sizes[0, c] - r, sizes[1, c] - r, means, width, estimate)
            own[c, 0], own[c, 1] = r, r * grow
            own[c, 2], own[c, 3], own[c, 4] = a - 0.5 * log_det[c], b * grow * grow, power
        h, k = squares[c, row], own[c, 1]
        share = 1.0 - k * h
        shares[row] = share
        scale = 1.0 / max(share, _TINY)
        for j in range(classes):
            far = squares[j, row]
            if pooled:
                cross = 0.5 * (far + h - between[c, j])
                far += k * cross * cross * scale
            far *= others[j, 1]
            power = others[j, 2]
            out[j, row] = others[j, 0] - (power * math.log1p(far) if power > 0.0 else far)
        far, power = own[c, 3] * h * scale, own[c, 4]
        # A shared determinant changes for every class alike, which no posterior can see.
        constant = own[c, 2] if pooled else own[c, 2] + 0.5 * math.log(scale)
        out[c, row] = constant - (power * math.log1p(far) if power > 0.0 else far)


@kernel
def independent(
    rows: np.ndarray,
    moments: np.ndarray,
    estimate: int,
    codes: np.ndarray,
    removed: np.ndarray,
    out: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Replace each row's score in its own class; `moments` is weight, mean and centred squares.

    `shares` gets the least over the row's cells, or 0 if one leaves two values or fewer.
    """
    classes, width = moments.shape[1], moments.shape[2]
    terms, last = np.empty((classes, width, 4)), np.full(classes, -1.0)
    for row in range(len(codes)):
        c, r = codes[row], removed[row]
        shares[row] = 1.0
        if c < 0:
            continue
        if last[c] != r:
            last[c] = r
            for j in range(width):
                left, squares = moments[0, c, j] - r, moments[2, c, j]
                grow = moments[0, c, j] / left
                a, b, power = _shape(max(left, 2.0), max(left, 2.0), 1.0, 1.0, estimate)
                terms[c, j, 0] = r * grow / squares if left > 2.0 else np.nan
                terms[c, j, 1], terms[c, j, 3] = a - 0.5 * math.log(squares), power
                terms[c, j, 2] = b * grow * grow / squares
        score, product, least = 0.0, 1.0, 1.0
        for j in range(width):
            d = rows[row, j] - moments[1, c, j]
            if d == d:
                share = 1.0 - terms[c, j, 0] * d * d
                if not share > _TINY:
                    least = 0.0
                    break
                far, power = terms[c, j, 2] * d * d / share, terms[c, j, 3]
                score += terms[c, j, 1] - (power * math.log1p(far) if power > 0.0 else far)
                least, product = min(least, share), product * share
                if product < 1e-200:
                    score, product = score - 0.5 * math.log(product), 1.0
        out[c, row], shares[row] = score - 0.5 * math.log(product), least


@helper
def _extend(scatter: np.ndarray, held: np.ndarray, rank: int, j: int, factor: np.ndarray) -> bool:
    """Add column `j` to each Cholesky factor, unless it follows from the `rank` columns held."""
    for g in range(len(scatter)):
        left = scatter[g, j, j]
        for a in range(rank):
            entry = scatter[g, j, held[a]]
            for b in range(a):
                entry -= factor[g, rank, b] * factor[g, a, b]
            entry /= factor[g, a, a]
            factor[g, rank, a] = entry
            left -= entry * entry
        if not left > DEPENDENT * scatter[g, j, j]:
            return False
        factor[g, rank, rank] = math.sqrt(left)
    held[rank] = j
    return True


@helper
def _tally(
    scores: np.ndarray, extra: np.ndarray, codes: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Add the rows' log loss to out[0], and the weight of those that are right to out[1]."""
    loss = right = 0.0
    for row in range(len(codes)):
        c, odds, best = codes[row], 0.0, True
        own = scores[c, row] + extra[c, row]
        for j in range(len(scores)):
            if j != c:
                lead = scores[j, row] + extra[j, row] - own
                odds += math.exp(lead)
                best &= lead < 0.0 or (lead == 0.0 and c < j)
        loss += weights[row] * (math.log(1.0 + odds) if odds < 1 / LEAST else -math.log(LEAST))
        right += weights[row] * best
    out[0] += loss
    out[1] += right


@kernel
def walk(
    nodes: np.ndarray,
    columns: np.ndarray,
    edges: np.ndarray,
    mean: np.ndarray,
    scatter: np.ndarray,
    sizes: np.ndarray,
    estimate: int,
    additive: np.ndarray,
    log_priors: np.ndarray,
    codes: np.ndarray,
    removed: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to out[subset] the log loss and right calls of every subset in a tree of columns.

    `nodes` lists (depth, column, subset or -1) depth first, so each adds one row to its parent's
    Cholesky factor and one whitened column. The first columns are `columns[column, row]`, jointly
    normal; the rest add `additive[column, class, row]` to the scores. Rows between neighbouring
    `edges` have the same gaps.
    """
    (classes, normal), deepest = mean.shape, 0
    for node in range(len(nodes)):
        deepest = max(deepest, nodes[node, 0] + 1)
    pooled, tile = len(scatter) < classes, 0
    for block in range(len(edges) - 1):
        tile = max(tile, edges[block + 1] - edges[block])
    factor, held = np.empty((len(scatter), deepest, deepest)), np.empty(deepest, np.int64)
    white, targets = np.empty((deepest, classes, tile)), np.empty((deepest, classes))
    squares, log_det = np.zeros((deepest + 1, classes, tile)), np.zeros((deepest + 1, classes))
    between = np.zeros((deepest + 1, classes * pooled, classes * pooled))
    extra, counts = np.empty((deepest + 1, classes, tile)), np.zeros((deepest + 1, 2), np.int64)
    scores, shares = np.empty((classes, tile)), np.empty(tile)
    for c in range(classes):
        for row in range(tile):
            extra[0, c, row] = log_priors[c]
    for block in range(len(edges) - 1):
        first, last = edges[block], edges[block + 1]
        for node in range(len(nodes)):
            depth, j, subset = nodes[node, 0], nodes[node, 1], nodes[node, 2]
            rank, added = counts[depth, 0], counts[depth, 1]
            if j >= normal:
                for c in range(classes):
                    for row in range(last - first):
                        more = additive[j - normal, c, first + row]
                        extra[added + 1, c, row] = extra[added, c, row] + more
                added += 1
            elif columns[j, first] == columns[j, first] and _extend(scatter, held, rank, j, factor):
                for c in range(classes):
                    lower, z, x = (
                        factor[0 if pooled else c, rank],
                        white[rank, c],
                        columns[j, first:],
                    )
                    centre, target = mean[c, j], mean[c, j] - mean[0, j]
                    for row in range(last - first):
                        z[row] = x[row] - centre
                    for a in range(rank):
                        slope, earlier = lower[a], white[a, c]
                        target -= slope * targets[a, c]
                        for row in range(last - first):
                            z[row] -= slope * earlier[row]
                    scale, before, after = 1 / lower[rank], squares[rank, c], squares[rank + 1, c]
                    for row in range(last - first):
                        z[row] *= scale
                        after[row] = before[row] + z[row] * z[row]
                    targets[rank, c] = target * scale
                    log_det[rank + 1, c] = log_det[rank, c] + 2 * math.log(lower[rank])
                for c in range(classes * pooled):
                    for other in range(classes):
                        step = targets[rank, c] - targets[rank, other]
                        between[rank + 1, c, other] = between[rank, c, other] + step * step
                rank += 1
            counts[depth + 1, 0], counts[depth + 1, 1] = rank, added
            if subset >= 0:
                own, taken = codes[first:last], removed[first:last]
                if rank:
                    state = squares[rank], log_det[rank], between[rank], float(rank)
                    correlated(*state, sizes, estimate, own, taken, scores, shares)
                found = scores if rank else squares[0]
                _tally(found, extra[added], own, weights[first:last], out[subset])
