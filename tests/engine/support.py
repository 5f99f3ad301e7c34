"""Tables, and slow but obvious versions of what the engine computes."""

from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl
from scipy import special, stats

from culmen import LinearDiscriminant, NaiveBayes, QuadraticDiscriminant

MODELS = [NaiveBayes, LinearDiscriminant, QuadraticDiscriminant]
ESTIMATES = ["unbiased", "mle", "predictive"]
MEASUREMENTS = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]


@cache
def all_birds():
    return pl.read_csv((files("culmen") / "data" / "penguins.csv").read_bytes(), null_values="NA")


def birds():
    """The 342 that were measured."""
    return all_birds().drop_nulls(MEASUREMENTS)


def penguins():
    return birds().select(MEASUREMENTS).to_numpy().copy(), birds()["species"].to_numpy()


def reference(name):
    table = pl.read_csv(Path(__file__).parents[1] / "reference" / f"{name}.csv", infer_schema=False)
    return table.select(pl.col("^p_.*$").cast(pl.Float64)).to_numpy()


def blobs(rows=90, width=3, classes=3, seed=0, gaps=0.0):
    """Overlapping classes with correlated columns."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(rows) % classes)
    mixing = np.eye(width) + rng.normal(size=(classes, width, width)) * 0.4 / np.sqrt(width)
    X = np.einsum("ni,nij->nj", rng.normal(size=(rows, width)), mixing[y])
    X += rng.normal(size=(classes, width))[y] * 1.5 / np.sqrt(width)
    return np.where(rng.random(X.shape) < gaps, np.nan, X), y


def notes(model):
    return "\n".join(model.model_.notes)


def close(actual, expected, tolerance=1e-10):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def are_probabilities(table):
    assert (table >= 0).all()
    close(table.sum(axis=1), 1.0, 1e-12)


def marginal_log_density(rows, mean, covariance, dof=None):
    """SciPy's normal or Student-t over each row's observed cells."""
    out, seen = np.zeros(len(rows)), ~np.isnan(rows)
    for pattern in np.unique(seen[seen.any(axis=1)], axis=0):
        sd = np.sqrt(covariance.diagonal()[pattern])
        shape = covariance[np.ix_(pattern, pattern)] / np.outer(sd, sd)
        law = stats.multivariate_t(shape=shape, df=dof or np.inf)
        members = (seen == pattern).all(axis=1)
        out[members] = law.logpdf((rows[members][:, pattern] - mean[pattern]) / sd)
        out[members] -= np.log(sd).sum()
    return out


def textbook_joint(kind, estimate, X, y, new):
    """Log prior plus log likelihood of `new`, for complete training rows."""
    groups = [X[y == label] for label in np.unique(y)]
    scatters = [(g - g.mean(axis=0)).T @ (g - g.mean(axis=0)) for g in groups]
    columns = []
    for group, scatter in zip(groups, scatters, strict=True):
        n, df, mean = len(group), len(group) - 1, group.mean(axis=0)
        if kind == "linear":
            scatter, df = sum(scatters), len(X) - len(groups)
        blocks = np.arange(X.shape[1])[:, None] if kind == "naive" else [np.arange(X.shape[1])]
        total = np.log(n / len(X))
        for at in blocks:
            dof = df - len(at) + 1 if estimate == "predictive" else None
            divisor = {"unbiased": df, "mle": len(X) if kind == "linear" else n}.get(estimate)
            covariance = scatter[np.ix_(at, at)] / (divisor or dof / (1 + 1 / n))
            total = total + marginal_log_density(new[:, at], mean[at], covariance, dof)
        columns.append(total)
    return np.array(columns).T


def textbook(kind, estimate, X, y, new):
    return special.softmax(textbook_joint(kind, estimate, X, y, new), axis=1)
