"""Figures. Each takes matplotlib axes, or makes them, and returns them. This is `lmf.pl`."""

from linkedmf.plotting.components import loadings, scores
from linkedmf.plotting.grids import heatmaps, missingness
from linkedmf.plotting.overview import modules, variance
from linkedmf.plotting.validation import holdout, spectrum

__all__ = [
    "heatmaps",
    "holdout",
    "loadings",
    "missingness",
    "modules",
    "scores",
    "spectrum",
    "variance",
]
