"""Matplotlib pictures of models and results. Each takes `ax=` and returns the axes."""

from culmen.plot.curves import cdfs, densities
from culmen.plot.explained import steps
from culmen.plot.normality import qq
from culmen.plot.planes import joint, regions
from culmen.plot.projection import canonical
from culmen.plot.results import calibration, confusion, learning_curve, precision_recall, roc

__all__ = [
    "calibration",
    "canonical",
    "cdfs",
    "confusion",
    "densities",
    "joint",
    "learning_curve",
    "precision_recall",
    "qq",
    "regions",
    "roc",
    "steps",
]
