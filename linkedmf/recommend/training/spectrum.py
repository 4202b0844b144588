"""The leading components of who chose what. Every model but PMF and Popularity starts from them."""

from typing import NamedTuple

import numpy as np

from linkedmf.linalg.arrays import Ints, Namespace, Singles, Sparse
from linkedmf.linalg.factors import directions
from linkedmf.linalg.kernels.products import as_csr, rows_of, singles
from linkedmf.linalg.kernels.svd import Spectrum, random_start, sparse_svd
from linkedmf.recommend.data.catalog import Catalog

# Each row and column of the 0/1 matrix is divided by this power of its count plus one. At 0 the
# leading components are merely the busiest users and items. At ½ the noise has equal variance
# everywhere, but the components rest on the rarest. This is halfway.
COUNT_POWER = 0.25
START_STEPS = 2  # of subspace iteration: a start need not be exact
JITTER = 0.03  # the length of a start's noise, without which an empty coordinate would stay zero


class Normalized(NamedTuple):
    """The matrix diag(row_scale) @ ones @ diag(column_scale), and its leading components."""

    matrix: Sparse
    row_scale: Singles
    column_scale: Singles
    spectrum: Spectrum

    @classmethod
    def of(cls, pattern: Sparse, start: Singles, steps: int, xp: Namespace = np) -> "Normalized":
        """Scale the stored cells of `pattern`, whatever their values, and iterate from `start`."""
        rows = count_scale(np.diff(pattern.indptr), COUNT_POWER)
        columns = count_scale(np.bincount(pattern.indices, minlength=pattern.shape[1]), COUNT_POWER)
        matrix = as_csr(pattern, rows[rows_of(pattern)] * columns[pattern.indices])
        return cls(matrix, rows, columns, sparse_svd(matrix, start, steps, xp))


def count_scale(counts: Ints, power: float) -> Singles:
    """Return the scale of rows, or columns, with these numbers of ones."""
    return singles((counts + 1.0) ** -power)


def spectral_start(
    catalog: Catalog, rank: int, length: float, rng: np.random.Generator
) -> list[Singles]:
    """Return vectors of one length for the users and the items, along the leading components.

    From there a fit needs a fraction of the epochs that it needs from a random start.
    """
    pairs, vectors = catalog.positives.pairs, []
    spectrum = Normalized.of(pairs, random_start(pairs, rank, rng), START_STEPS).spectrum
    for side in (spectrum.scores, spectrum.axes * singles(np.sqrt(spectrum.squares))):
        start = rng.standard_normal((len(side), rank), np.float32) * np.float32(JITTER / rank**0.5)
        start[:, : side.shape[1]] += directions(side)[0]
        vectors.append(start * np.float32(length))
    return vectors
