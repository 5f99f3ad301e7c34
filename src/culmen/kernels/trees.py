"""Passing rows down trees, a strip of rows at a time, with no branches.

Split i of a tree divides what reaches leaf parents[i] between that leaf and leaf i + 1. A row stays
if low < x <= high, and a gap stays by the split's share, so that it is integrated out at no cost.
"""

import numpy as np

from culmen.kernels.jit import inlined, kernel
from culmen.kernels.lanes import WIDTH, load, scratch, splat, store, total, where
from culmen.kernels.strips import address, plain, read_strip

MOST_LEAVES = 64


@inlined
def _reach(
    strip: np.ndarray,
    links: np.ndarray,
    tests: np.ndarray,
    first: int,
    last: int,
    reach: np.ndarray,
) -> None:
    """Share out reach[0]. links[i] is (parent, input), and tests[i] is (low, high, share)."""
    for i in range(first, last):
        x, at = load(strip, links[i, 1] * WIDTH), links[i, 0] * WIDTH
        whole = load(reach, at)
        stays = where(x > tests[i, 0], whole, where(x == x, 0.0, whole * tests[i, 2]))
        stays = where(x > tests[i, 1], 0.0, stays)
        store(reach, at, stays)
        store(reach, (i - first + 1) * WIDTH, whole - stays)


@kernel
def score(
    layout: np.ndarray,
    start: int,
    count: int,
    edges: np.ndarray,
    links: np.ndarray,
    tests: np.ndarray,
    value: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to out[c, row] the value[c, leaf] of each leaf that the row reaches.

    Tree t has the splits edges[t] to edges[t + 1], and one leaf more.
    """
    strip, reach = scratch(len(layout) * WIDTH, 0.0), scratch(MOST_LEAVES * WIDTH, 0.0)
    for row in range(0, count, WIDTH):
        read_strip(
            layout, start + row, min(WIDTH, count - row), address(strip), plain(1), plain(WIDTH)
        )
        for tree in range(len(edges) - 1):
            first, last = edges[tree], edges[tree + 1]
            store(reach, 0, 1.0)
            _reach(strip, links, tests, first, last, reach)
            for c in range(len(value)):
                sum_ = splat(0.0)
                for leaf in range(last - first + 1):
                    sum_ += load(reach, leaf * WIDTH) * value[c, first + tree + leaf]
                at = c * out.shape[1] + row
                store(out, at, load(out, at) + sum_)


@kernel
def tally(
    layout: np.ndarray,
    start: int,
    count: int,
    edges: np.ndarray,
    links: np.ndarray,
    tests: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Put in `out` the weight that reaches each leaf. `weights` is padded with zeros."""
    strip, reach = scratch(len(layout) * WIDTH, 0.0), scratch(MOST_LEAVES * WIDTH, 0.0)
    sums = scratch(len(out) * WIDTH, 0.0)
    for row in range(0, count, WIDTH):
        read_strip(
            layout, start + row, min(WIDTH, count - row), address(strip), plain(1), plain(WIDTH)
        )
        for tree in range(len(edges) - 1):
            first, last = edges[tree], edges[tree + 1]
            store(reach, 0, load(weights, row))
            _reach(strip, links, tests, first, last, reach)
            for leaf in range(last - first + 1):
                at = (first + tree + leaf) * WIDTH
                store(sums, at, load(sums, at) + load(reach, leaf * WIDTH))
    for leaf in range(len(out)):
        out[leaf] = total(load(sums, leaf * WIDTH))
