"""What a fit means, as tidy tables. This is `lmf.tl`."""

from linkedmf.tools.association import associate
from linkedmf.tools.batches import batch_effect, remove_batch
from linkedmf.tools.cross_prediction import sharing
from linkedmf.tools.enrichment import enrich, read_gmt
from linkedmf.tools.features import rotate, top_features
from linkedmf.tools.independence import uniqueness
from linkedmf.tools.subsampling import stability
from linkedmf.tools.variance import variance_explained

__all__ = [
    "associate",
    "batch_effect",
    "enrich",
    "read_gmt",
    "remove_batch",
    "rotate",
    "sharing",
    "stability",
    "top_features",
    "uniqueness",
    "variance_explained",
]
