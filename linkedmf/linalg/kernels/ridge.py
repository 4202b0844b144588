"""Ridge regressions on sparse data: one for each row of a matrix, or one on a sparse design."""

import numpy as np
from scipy import sparse

from linkedmf.linalg.arrays import Array, Floats, Ints, Namespace, Singles, Sparse, to_host
from linkedmf.linalg.iterative import conjugate_gradients
from linkedmf.linalg.kernels.products import Products, as_csr, rows_of, singles, times
from linkedmf.linalg.kernels.threads import by_rows, compiled

# Passes of `solve_rows` that reach the solution from any start, to single precision in practice.
TO_THE_END = 200


def solve_rows(
    targets: Sparse,
    other: Singles,
    own: Singles,
    centers: Singles,
    ridge: Floats | Singles,
    *,
    passes: int,
    spread: Singles | None = None,
    xp: Namespace = np,
) -> tuple[Singles, float]:
    """Move each row of `own`, in place, toward the minimum of

        Σⱼ [(targetⱼ − own · otherⱼ)² + own² · spreadⱼ] + ridge · (own − center)²

    over the stored cells j of its row of `targets`. A coordinate whose ridge is infinite stays
    where it is. Returns the curvature Σⱼ (otherⱼ² + spreadⱼ) of each row and coordinate, and the
    total of the sums over j.
    """
    spread = np.zeros(other.shape, np.float32) if spread is None else spread
    if xp is not np:
        return _solve_together(targets, own, singles(ridge), passes, xp, other, spread, centers)
    curvature, errors = np.empty_like(own), np.empty(len(own))
    by_rows(
        _solve_rows,
        len(own),
        targets.nnz * own.shape[1] * passes / 2,
        *(targets.indptr, targets.indices, targets.data),
        *(singles(other), spread),
        *(own, singles(centers), singles(ridge), passes, curvature, errors),
    )
    return curvature, float(errors.sum())


def _solve_together(
    targets: Sparse, own: Singles, ridge: Singles, passes: int, xp: Namespace, *given: Singles
) -> tuple[Singles, float]:
    """Take the steps of `_solve_rows` for all rows at once, which suits a GPU."""
    other, spread, centers, found = (xp.asarray(singles(each)) for each in (*given, own))
    ones, rows, columns = (
        np.ones(targets.nnz, np.float32),
        *map(xp.asarray, (rows_of(targets), targets.indices)),
    )
    pattern = Products(as_csr(targets, ones), xp)
    by_cell = Products(
        as_csr(
            sparse.csr_array(
                (ones, np.arange(targets.nnz), targets.indptr), (len(own), targets.nnz)
            )
        ),
        xp,
    )
    squares, doubt = pattern.times(other * other), pattern.times(spread)

    def signal(k: int, values: Array) -> Array:
        return xp.take(values, rows) * xp.take(other[:, k], columns)

    residual = xp.asarray(targets.data) - sum(signal(k, found[:, k]) for k in range(len(ridge)))
    for k in np.tile(np.flatnonzero(ridge < np.inf), passes).tolist():
        pull = by_cell.times((residual * xp.take(other[:, k], columns))[:, None])[:, 0]
        pull += squares[:, k] * found[:, k] + float(ridge[k]) * centers[:, k]
        change = pull / (squares[:, k] + doubt[:, k] + float(ridge[k])) - found[:, k]
        found[:, k] += change
        residual -= signal(k, change)
    errors = xp.sum(residual * residual, dtype=xp.float64) + xp.sum(
        found * found * doubt, dtype=xp.float64
    )
    own[...] = to_host(found)
    return to_host(squares + doubt), float(errors)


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
        inverse_diagonal = 1 / (times(self._squares, weights) + penalty)

        def product(thin: Singles) -> Singles:
            return times(self.transposed, weights * times(self.design, thin)) + penalty * thin

        errors = weights * (targets - times(self.design, start))
        residual = times(self.transposed, errors) - penalty * start
        return singles(
            conjugate_gradients(product, inverse_diagonal.__mul__, start.copy(), residual, steps)
        )


@compiled
def _solve_rows(
    start: int,
    stop: int,
    ends: Ints,
    columns: Ints,
    targets: Singles,
    other: Singles,
    spread: Singles,
    own: Singles,
    centers: Singles,
    ridge: Singles,
    passes: int,
    curvature: Singles,
    errors: Floats,
) -> None:
    width, longest = own.shape[1], 0
    for row in range(start, stop):
        longest = max(longest, ends[row + 1] - ends[row])
    # Coordinate descent runs along the observations, so each coordinate's are laid side by side.
    design, residual = np.empty((width, longest | 15), np.float32), np.empty(longest, np.float32)
    squares, doubt = np.empty(width, np.float32), np.empty(width, np.float32)
    for row in range(start, stop):
        count = ends[row + 1] - ends[row]
        for k in range(width):
            doubt[k] = 0
        for at in range(count):
            partner, residual[at] = columns[ends[row] + at], targets[ends[row] + at]
            for k in range(width):
                design[k, at] = other[partner, k]
                doubt[k] += spread[partner, k]
        for k in range(width):
            value, total = own[row, k], np.float32(0)
            for at in range(count):
                residual[at] -= value * design[k, at]
                total += design[k, at] * design[k, at]
            squares[k], curvature[row, k] = total, total + doubt[k]
        for _ in range(passes):
            for k in range(width):
                if ridge[k] < np.inf:
                    pull = squares[k] * own[row, k] + ridge[k] * centers[row, k]
                    for at in range(count):
                        pull += residual[at] * design[k, at]
                    new = pull / (curvature[row, k] + ridge[k])
                    change, own[row, k] = new - own[row, k], new
                    for at in range(count):
                        residual[at] -= change * design[k, at]
        total = np.float32(0)
        for at in range(count):
            total += residual[at] * residual[at]
        for k in range(width):
            total += own[row, k] * own[row, k] * doubt[k]
        errors[row] = total
