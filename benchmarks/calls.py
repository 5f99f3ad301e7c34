"""How often calls at 95% are right, from models fitted to a few rows of each class.

    python benchmarks/calls.py FOLDER

FOLDER is as for accuracy.py. Of each table, the numeric columns and the two commonest classes are
used. A cell gives the share of calls that were right, and the calls made for each hundred rows
whose probability reached 95%. The result is Markdown.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from accuracy import read

import culmen

MODELS = [culmen.LinearDiscriminant, culmen.QuadraticDiscriminant, culmen.BayesClassifier]
SIZES = (3, 5, 8, 15, 50)
DRAWS, TESTED, CERTAINTY = 10, 200, 0.95


def two_classes(path):
    X, y = read(path)
    X, pair = X.select_dtypes("number").to_numpy(float), np.argsort(-np.bincount(y))[:2]
    rows = np.isin(y, pair) & ~np.isnan(X).any(axis=1)
    return X[rows], (y[rows] == pair[0]) * 1


def tally(make, X, y, size, rng):
    """Calls, right calls, rows that reach the certainty, and the right ones among those."""
    train = np.concatenate([rng.permutation(np.flatnonzero(y == c))[:size] for c in (0, 1)])
    test = rng.permutation(np.setdiff1d(np.arange(len(y)), train))[:TESTED]
    calls = make().fit(X[train], y[train]).decide(X[test], CERTAINTY)
    right, status = calls["likeliest"].to_numpy() == y[test], calls["status"].to_numpy()
    reached = (calls["probability"].to_numpy() >= CERTAINTY) & (status != "atypical")
    return np.array(
        [own.sum() for rows in (status == "called", reached) for own in (rows, right[rows])]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    tables = [two_classes(path) for path in sorted(parser.parse_args().folder.glob("*.csv"))]
    warnings.simplefilter("ignore", culmen.DataWarning)
    print("| Rows a class | " + " | ".join(map(str, SIZES)) + " |\n|---|" + "--:|" * len(SIZES))
    for make in MODELS:
        called, plain = [], []
        for size in SIZES:
            rng = np.random.default_rng(size)
            usable = [(X, y) for X, y in tables if np.bincount(y).min() >= size + 10]
            calls, right, reached, lucky = sum(
                tally(make, *own, size, rng) for own in usable * DRAWS
            )
            called.append(f"{right / calls:.1%}, {100 * calls / reached:.0f}" if calls else "none")
            plain.append(f"{lucky / reached:.1%}")
        print(f"| {make.__name__} | {' | '.join(called)} |")
        print(f"| by probability alone | {' | '.join(plain)} |")


if __name__ == "__main__":
    main()
