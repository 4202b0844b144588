"""Recommendation: the linked-matrix problem on a sparse item × user block."""

from linkedmf.recommend.diagnostics import alignment, uniformity
from linkedmf.recommend.directau import DirectAU
from linkedmf.recommend.evb import EVB
from linkedmf.recommend.fm import FM
from linkedmf.recommend.interactions import interactions
from linkedmf.recommend.lightfm import BPR, LightFM
from linkedmf.recommend.metrics import evaluate
from linkedmf.recommend.ncf import NCF
from linkedmf.recommend.pmf import PMF
from linkedmf.recommend.popularity import Popularity
from linkedmf.recommend.recommender import Recommender
from linkedmf.recommend.splits import split
from linkedmf.recommend.training import DivergenceError

__all__ = [
    "BPR",
    "EVB",
    "FM",
    "NCF",
    "PMF",
    "DirectAU",
    "DivergenceError",
    "LightFM",
    "Popularity",
    "Recommender",
    "alignment",
    "evaluate",
    "interactions",
    "split",
    "uniformity",
]
