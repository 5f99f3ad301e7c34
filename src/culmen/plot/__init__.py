"""Matplotlib pictures of models and results. Each takes `ax=` and returns the axes."""

from culmen.plot.curves import cdfs, densities
from culmen.plot.explained import steps
from culmen.plot.planes import joint, regions

__all__ = ["cdfs", "densities", "joint", "regions", "steps"]
