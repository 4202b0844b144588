"""Recommendation: the linked-matrix problem on a sparse item × user block.

`data` turns tables and grids into a `Catalog` of positions and plain arrays. A model from `models`
fits a `Scorer` to it, with the help of `training`. `base` gives every model its labelled methods.
"""

from linkedmf.recommend.base import Recommender
from linkedmf.recommend.data.interactions import interactions
from linkedmf.recommend.data.splits import split
from linkedmf.recommend.metrics import alignment, evaluate, uniformity
from linkedmf.recommend.models.directau import DirectAU
from linkedmf.recommend.models.evb.model import EVB
from linkedmf.recommend.models.fm.design import FactorizationMachine
from linkedmf.recommend.models.fm.model import FM
from linkedmf.recommend.models.lightfm import BPR, LightFM
from linkedmf.recommend.models.ncf.model import NCF
from linkedmf.recommend.models.pmf import PMF
from linkedmf.recommend.models.popularity import Popularity
from linkedmf.recommend.training.loop import DivergenceError
from linkedmf.recommend.training.recommender import IterativeRecommender

__all__ = [
    "BPR",
    "EVB",
    "FM",
    "NCF",
    "PMF",
    "DirectAU",
    "DivergenceError",
    "FactorizationMachine",
    "IterativeRecommender",
    "LightFM",
    "Popularity",
    "Recommender",
    "alignment",
    "evaluate",
    "interactions",
    "split",
    "uniformity",
]
