"""Categories, and ways of typing them that every export must read as the model does."""

import polars as pl
from export import zoo

LEVELS = [
    ["Dream", "Biscoe Is.", "Forêt", "AB"],
    ["0.50", "2", "1,25", "10", "0.125"],
    ["Dream", "Dream.", "0.5", "0.50"],
    ["F", "M"],
]
TYPED = ["Dream.", " dream. ", "DREAM", "Dream..", "biscoe is", "Forêt.", "AB.", "ab", "m", "f "]
TYPED += ["0.5", " 0.5", "0.500", "0,5", "0,50", "0,500", "0.05", "0.1250", "0,125", "1.250"]
TYPED += ["2.00", "2,0", "2,000", "20", "1", "10.", "100"]
FULL_WIDTH = ["\uff2d", "\uff21\uff22", "\uff12", "\uff24\uff32\uff25\uff21\uff2d"]


def case(estimator, levels, more=()):
    """A model in which each level points to a class of its own, and rows to score."""
    y = [f"class {n}" for n in range(len(levels)) for _ in range(30)]
    X = pl.DataFrame({"kind": [level for level in levels for _ in range(30)]})
    # One row of each class strays, so that no level is constant within a class.
    model = zoo.fit(estimator, X, y[1:] + y[:1])
    return model, pl.DataFrame({"kind": [*levels, *TYPED, *more]})
