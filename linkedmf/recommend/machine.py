"""A factorization machine of degree 2, on plain arrays.

Its parameters have a row for each feature: the weight w, then the factors v.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from linkedmf.core.errors import InputError
from linkedmf.core.inputs.tables import REAL_KINDS
from linkedmf.linalg.arrays import Floats, Singles, Sparse
from linkedmf.linalg.kernels.products import as_csr, rows_of, times
from linkedmf.recommend.scorer import Scale


def summary(design: Sparse, parameters: Singles) -> Singles:
    """Return, for each row, the machine's value on it alone, then its sum of factors q = Σ xᵢvᵢ.

    The value is Σ wᵢxᵢ + ½ (‖q‖² − Σ ‖vᵢ‖² xᵢ²).
    """
    sums, lengths = times(design, parameters), np.vecdot(parameters[:, 1:], parameters[:, 1:])
    squares = as_csr(design, design.data**2) @ lengths
    sums[:, 0] += (np.vecdot(sums[:, 1:], sums[:, 1:]) - squares) / 2
    return sums


def as_design(given: Any) -> Sparse:
    """Check a sparse or dense matrix of examples × features, and return it as CSR."""
    if isinstance(given, pd.DataFrame) and all(dtype.kind in REAL_KINDS for dtype in given.dtypes):
        given = given.to_numpy(np.float64, na_value=np.nan)
    given = given if sparse.issparse(given) else np.asarray(given)
    if given.ndim != 2 or given.dtype.kind not in REAL_KINDS or not all(given.shape):
        raise InputError(
            f"A design is a matrix of numbers, examples × features; got {given.dtype} values of "
            f"the shape {given.shape}."
        )
    design = sparse.csr_array(given, dtype=np.float64, copy=True)
    design.sum_duplicates()
    if (bad := ~np.isfinite(design.data)).any():
        row, column = rows_of(design)[bad][0], design.indices[bad][0]
        raise InputError(f"The design holds no finite number in row {row}, column {column}.")
    return design


@dataclass(frozen=True)
class Machine:
    """scale(bias + Σ wᵢxᵢ + Σ_{i<j} ⟨vᵢ, vⱼ⟩ xᵢxⱼ), where x is a row of the design over `sizes`.

    Attributes
    ----------
    sizes
        The largest size of each feature in the training data.
    """

    bias: float
    parameters: Singles
    sizes: Floats
    scale: Scale

    @property
    def weights(self) -> Floats:
        """w, for the design in its own units."""
        return np.asarray(self.parameters[:, 0] / self.sizes)

    @property
    def factors(self) -> Floats:
        """v, as features × rank, for the design in its own units."""
        return np.asarray(self.parameters[:, 1:] / self.sizes[:, None])

    def predict(self, design: Any) -> Floats:
        """Return a prediction for each row. For a target of 0 and 1 it is the probability of 1."""
        design = as_design(design)
        if design.shape[1] != len(self.sizes):
            raise InputError(
                f"The design has {design.shape[1]:,} columns, and the fit had {len(self.sizes):,}."
            )
        scaled = as_csr(design, design.data / self.sizes[design.indices])
        return self.scale(self.bias + summary(scaled, self.parameters)[:, 0])
