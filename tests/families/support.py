"""Rows that suit any family, made from no more than its support."""

import numpy as np
import polars as pl


def ends(family):
    return family.support.shown or (family.support.least, family.support.most)


def table_of(family, rows=150, gaps=0.0):
    """Three columns, and three classes that differ in them."""
    rng, support = np.random.default_rng(0), family.support
    support = support._replace(least=ends(family)[0], most=ends(family)[1])
    y = np.arange(rows) % 3
    centre = np.array([[1.0, 3.0, 2.0], [3.0, 1.0, 2.5], [2.0, 4.0, 0.7]])[y]
    cells = centre * np.exp(rng.normal(0, 0.3, (rows, 3)))
    if support.discrete:
        cells = np.minimum(rng.poisson(centre), 4 if family.has_levels else np.inf)
    if support.most < np.inf:
        shares = np.where(centre > 2.2, 0.85, 0.15)
        span = support.most - support.least
        cells = (
            rng.binomial(int(span), shares)
            if support.discrete
            else span * rng.beta(9 * shares, 9 - 9 * shares)
        )
    cells = np.where(
        rng.random(cells.shape) < gaps, np.nan, cells + np.nan_to_num(support.least, neginf=0)
    )
    X = pl.DataFrame(cells, list("abc"), nan_to_null=True)
    if family.is_text:
        return X.select(
            pl.format("size{} of it", pl.col(c).cast(int)).alias(c) for c in "abc"
        ), np.array(list("pqr"))[y]
    return X.cast(pl.Int64).cast(pl.String) if family.has_levels else X, np.array(list("pqr"))[y]
