"""EVB for a sparse block of ones and zeros, scaled by the counts of its rows and columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linkedmf.evb.shrinkage import evb_rule
from linkedmf.evb.spectrum import noise_variance
from linkedmf.linalg.arrays import Floats, Ints, Namespace, Singles, Sparse
from linkedmf.linalg.kernels.products import as_csr, rows_of, singles
from linkedmf.linalg.kernels.svd import Spectrum, sparse_svd

# Unscaled, the leading components are the busiest rows and columns. At a power of ½ the noise is
# even, but the signal then rests on the rarest. This is halfway.
POWER = 0.25


@dataclass(frozen=True)
class Scaled:
    """The block A = diag(row_scale) @ ones @ diag(column_scale), and its leading components."""

    matrix: Sparse
    row_scale: Singles
    column_scale: Singles
    spectrum: Spectrum

    @classmethod
    def of(cls, pattern: Sparse, start: Singles, steps: int, xp: Namespace = np) -> "Scaled":
        """Scale the stored cells of `pattern`, whatever their values, and iterate from `start`."""
        counts = np.diff(pattern.indptr), np.bincount(pattern.indices, minlength=pattern.shape[1])
        rows, columns = map(cls.scale, counts)
        matrix = as_csr(pattern, rows[rows_of(pattern)] * columns[pattern.indices])
        return cls(matrix, rows, columns, sparse_svd(matrix, start, steps, xp))

    @staticmethod
    def scale(counts: Ints) -> Singles:
        """Return the scale of rows, or columns, with so many ones."""
        return singles((counts + 1.0) ** -POWER)

    @property
    def exhausted(self) -> bool:
        """Whether the components hold the whole block."""
        return bool(self.spectrum.squares.sum() > 0.9999 * np.sum(self.matrix.data**2, dtype=float))

    @cached_property
    def sizes(self) -> tuple[int, int]:
        """The number of rows, and of columns, that hold a one."""
        rows, columns = np.diff(self.matrix.indptr), np.bincount(self.matrix.indices)
        return int(np.count_nonzero(rows)), int(np.count_nonzero(columns))

    def noise_variance(self) -> float:
        """Return EVB's estimate. It needs only the sum of the squares that were not found."""
        found, (m, n) = self.spectrum.squares, self.sizes
        total = np.sum(self.matrix.data**2, dtype=np.float64)
        others = max(min(m, n) - len(found), 0)
        rest = np.full(others, np.clip((total - found.sum()) / max(others, 1), 0, found[-1]))
        # A block of exactly low rank has no noise but rounding.
        return max(noise_variance(np.concatenate([found, rest]), m, n), 1e-7 * total / (m * n))

    def shares(self, variance: float) -> Floats:
        """Return the share that EVB keeps of each component that it keeps at all."""
        shares = evb_rule(*self.sizes)(self.spectrum.squares / variance)
        return np.asarray(shares[shares > 0])
