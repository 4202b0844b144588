"""Public studies, and planted data."""

from linkedmf.datasets.files import fetch
from linkedmf.datasets.studies import Dataset, beauty, brca, brca_tumor_normal, citeseq, cll, ucec

__all__ = ["Dataset", "beauty", "brca", "brca_tumor_normal", "citeseq", "cll", "fetch", "ucec"]
