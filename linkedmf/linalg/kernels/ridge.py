"""Ridge regressions on sparse data: one for each row of a matrix, or one on a sparse design."""

from typing import Any

import numpy as np
from scipy import sparse

from linkedmf.linalg.arrays import Array, Floats, Namespace, Singles, Sparse, to_host
from linkedmf.linalg.iterative import conjugate_gradients
from linkedmf.linalg.kernels.products import (
    Csr,
    Products,
    as_csr,
    csr_parts,
    matmul,
    pattern_of,
    rows_of,
    singles,
)
from linkedmf.linalg.kernels.threads import by_rows, compiled

# Passes of coordinate descent. A few are enough when the other side is about to change anyway.
# The larger number reaches the solution from any start, to single precision in practice.
PASSES, CONVERGED_PASSES = 2, 200


def solve_rows(
    targets: Sparse,
    other: Singles,
    vectors: Singles,
    centers: Singles,
    ridge: Floats | Singles,
    passes: int,
    variances: Singles | None = None,
    xp: Namespace = np,
) -> tuple[Singles, float]:
    """Move each row x of `vectors`, in place and by coordinate descent, toward the minimum of

        Σⱼ [(targetⱼ − x · otherⱼ)² + x² · variancesⱼ] + ridge · (x − center)²

    over the stored cells j of its row of `targets`. `variances` are the posterior variances of
    `other`. A coordinate whose ridge is infinite stays where it is. Returns the curvature
    Σⱼ (otherⱼ² + variancesⱼ) of each row and coordinate, and the total of the sums over j.
    """
    variances = np.zeros(other.shape, np.float32) if variances is None else variances
    fixed = singles(other), variances, singles(centers), singles(ridge)
    if xp is not np:
        return _solve_together(targets, vectors, fixed, passes, xp)
    out = vectors, np.empty_like(vectors), np.empty(len(vectors))
    work = targets.nnz * vectors.shape[1] * passes / 2
    by_rows(_solve_rows, len(vectors), work, csr_parts(targets), fixed, passes, out)
    return out[1], float(out[2].sum())


def _solve_together(
    targets: Sparse, vectors: Singles, fixed: tuple[Singles, ...], passes: int, xp: Namespace
) -> tuple[Singles, float]:
    """Take the steps of `_solve_rows` for all rows at once, which suits a GPU."""
    (other, variances, centers), ridge = (xp.asarray(singles(a)) for a in fixed[:3]), fixed[3]
    x, rows, columns = map(xp.asarray, (singles(vectors), rows_of(targets), targets.indices))
    pattern, count = Products(pattern_of(targets), xp), targets.nnz
    cells = np.ones(count), np.arange(count), targets.indptr
    row_sums = Products(as_csr(sparse.csr_array(cells, (len(vectors), count))), xp)
    squares, variance = pattern.times(other * other), pattern.times(variances)

    def signal(k: int, values: Array) -> Array:
        return xp.take(values, rows) * xp.take(other[:, k], columns)

    residual = xp.asarray(targets.data) - sum(signal(k, x[:, k]) for k in range(len(ridge)))
    for k in np.tile(np.flatnonzero(ridge < np.inf), passes).tolist():
        numerator = row_sums.times((residual * xp.take(other[:, k], columns))[:, None])[:, 0]
        numerator += squares[:, k] * x[:, k] + float(ridge[k]) * centers[:, k]
        change = numerator / (squares[:, k] + variance[:, k] + float(ridge[k])) - x[:, k]
        x[:, k] += change
        residual -= signal(k, change)
    errors = sum(xp.sum(part, dtype=xp.float64) for part in (residual * residual, x * x * variance))
    vectors[...] = to_host(x)
    return to_host(squares + variance), float(errors)


class Regression:
    """Weighted ridge regression of several targets on one sparse design, by conjugate gradients."""

    def __init__(self, design: Sparse) -> None:
        self.design, self.transposed = as_csr(design), as_csr(design.T)
        self._squares = as_csr(self.transposed, self.transposed.data**2)

    def improved(
        self, start: Singles, targets: Singles, weights: Singles, ridge: float, steps: int
    ) -> Singles:
        """Return coefficients, (features, targets), after some steps from `start`."""
        weights, penalty = singles(weights)[:, None], np.float32(ridge)
        inverse = 1 / (matmul(self._squares, weights) + penalty)  # Jacobi's preconditioner

        def product(thin: Singles) -> Singles:
            return matmul(self.transposed, weights * matmul(self.design, thin)) + penalty * thin

        errors = weights * (targets - matmul(self.design, start))
        residual = matmul(self.transposed, errors) - penalty * start
        found = conjugate_gradients(product, lambda r: inverse * r, start.copy(), residual, steps)
        return singles(found)


@compiled
def _solve_rows(start: int, stop: int, cells: Csr, fixed: Any, passes: int, out: Any) -> None:
    ends, columns, targets = cells
    other, variances, centers, ridge = fixed
    x, curvature, errors = out
    width, longest = x.shape[1], 0
    for row in range(start, stop):
        longest = max(longest, ends[row + 1] - ends[row])
    # Coordinate descent runs along the observations, so each coordinate's are laid side by side.
    # Their length is rounded up to an odd number, so that the rows fall in different cache sets.
    design, residual = np.empty((width, longest | 15), np.float32), np.empty(longest, np.float32)
    squares, variance = np.empty(width, np.float32), np.empty(width, np.float32)
    for row in range(start, stop):
        count = ends[row + 1] - ends[row]
        for k in range(width):
            variance[k] = 0
        for at in range(count):
            partner, residual[at] = columns[ends[row] + at], targets[ends[row] + at]
            for k in range(width):
                design[k, at] = other[partner, k]
                variance[k] += variances[partner, k]
        for k in range(width):
            value, total = x[row, k], np.float32(0)
            for at in range(count):
                residual[at] -= value * design[k, at]
                total += design[k, at] * design[k, at]
            squares[k], curvature[row, k] = total, total + variance[k]
        for _ in range(passes):
            for k in range(width):
                if ridge[k] < np.inf:
                    numerator = squares[k] * x[row, k] + ridge[k] * centers[row, k]
                    for at in range(count):
                        numerator += residual[at] * design[k, at]
                    new = numerator / (curvature[row, k] + ridge[k])
                    change, x[row, k] = new - x[row, k], new
                    for at in range(count):
                        residual[at] -= change * design[k, at]
        total = np.float32(0)
        for at in range(count):
            total += residual[at] * residual[at]
        for k in range(width):
            total += x[row, k] * x[row, k] * variance[k]
        errors[row] = total
