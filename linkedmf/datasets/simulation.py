"""Linked matrices with planted modules."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, check_count
from linkedmf.core.grid.axis import Axis
from linkedmf.core.grid.layouts import ModuleSpec, requested_supports
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS, Support
from linkedmf.core.inputs.adapters import UNNAMED
from linkedmf.core.inputs.tables import NOUNS
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.model import Model
from linkedmf.core.result.solution import Convergence, Solution, SolverOptions
from linkedmf.core.seeds import generator
from linkedmf.evb.shrinkage import noise_edge
from linkedmf.linalg.arrays import Bools, Floats
from linkedmf.linalg.factors import Factors, whitener

Sizes: TypeAlias = int | Sequence[int] | Mapping[Any, int]


@dataclass(frozen=True)
class Simulation:
    """A simulated study, as `simulate` returns it.

    Parameters
    ----------
    data : LinkedMatrices
        The signal plus noise, with NaN in its holes.
    complete : LinkedMatrices
        The same values without holes.
    truth : Decomposition
        The planted modules and noise levels. `truth.signal()` is the data without noise.

    Examples
    --------
    >>> import numpy as np, linkedmf as lmf
    >>> study = lmf.simulate(100, 40, missing=0.1)
    >>> [bool(np.isnan(grid.to_numpy()).any()) for grid in (study.data, study.complete)]
    [True, False]
    """

    data: LinkedMatrices
    complete: LinkedMatrices
    truth: Decomposition


def simulate(
    row_sizes: Sizes = (300, 200),
    col_sizes: Sizes = (60, 40),
    *,
    modules: ModuleSpec = "bidifac",
    rank: int | Sequence[int] = 2,
    strength: float | tuple[float, float] = (2.0, 5.0),
    noise_spread: float = 0.0,
    missing: float = 0.0,
    missing_rows: float = 0.0,
    missing_columns: float = 0.0,
    seed: int = 0,
) -> Simulation:
    """Simulate a grid of low-rank modules in Gaussian noise.

    Parameters
    ----------
    row_sizes : int, list of int or dict, default (300, 200)
        The number of features in each row set. A dict also names the sets.
    col_sizes : int, list of int or dict, default (60, 40)
        The number of samples in each column set. A dict also names the sets.
    modules : str, pair of indicator matrices or list, default "bidifac"
        The modules to plant, in any form that `ev_bidifac` takes but a search.
    rank : int or list of int, default 2
        The rank of every module, or a list with one for each. Zero plants nothing.
    strength : float or pair of float, default (2.0, 5.0)
        The singular values, or a range to draw them from. They are multiples of √M + √N, the
        largest singular value of noise in a module of M features and N samples. Components under
        about 1 cannot be told from noise.
    noise_spread : float, default 0.0
        The standard deviation over features of the log noise sd, which is 0 on average.
    missing : float, default 0.0
        The chance that an entry is hidden.
    missing_rows : float, default 0.0
        The chance that a feature is hidden in a whole block.
    missing_columns : float, default 0.0
        The chance that a sample is hidden in a whole block.
    seed : int, default 0
        The seed of the modules, the noise and the holes.

    Returns
    -------
    Simulation
        The `data`, the `complete` data without holes, and the `truth` that was planted.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> study = lmf.simulate({"rna": 300, "protein": 200}, {"tumor": 60, "normal": 40})
    >>> study.data["rna", "normal"].shape, len(study.truth.modules)
    ((300, 40), 9)
    """
    check_count("seed", seed)
    shares = {"missing": missing, "missing_rows": missing_rows, "missing_columns": missing_columns}
    for name, share in shares.items():
        if not 0 <= share < 1:
            raise InputError(f"{name} must be at least 0 and under 1; got {share!r}.")
    axes = rows, cols = _axis(row_sizes, ROWS), _axis(col_sizes, COLS)
    if (supports := requested_supports(modules, axes)) is None:
        raise InputError(f"modules={modules!r} is a search here, so it names none to plant.")
    ranks = np.atleast_1d(rank)
    if ranks.dtype.kind != "i" or len(ranks) not in (1, len(supports)) or ranks.min() < 0:
        raise InputError(
            f"rank must be a whole number from zero, or a list of {len(supports)}; got {rank!r}."
        )
    if np.size(strength) not in (1, 2) or np.min(strength) <= 0:
        raise InputError(f"strength must be a positive number or a range; got {strength!r}.")

    rng = generator(seed)
    noise_sd = np.exp(noise_spread * rng.standard_normal(sum(rows.sizes)))
    planted = {}
    for support, count in zip(supports, np.broadcast_to(ranks, len(supports)), strict=True):
        if count:
            left, right = _plant(support, axes, count, strength, rng)
            planted[support] = left / noise_sd, right
    by_set = [np.tile(noise_sd[span], (len(cols.names), 1)) for span in rows.spans]

    means = [np.zeros_like(sd) for sd in by_set]
    model, exact = Model(planted, means, by_set, cols.sizes, means), Convergence(True, 0, 0.0)

    def noisy(i: int, j: int) -> Floats:
        values = model.linear_block(i, j)
        values += by_set[i][j][:, None] * rng.standard_normal(values.shape)
        return values

    complete = LinkedMatrices.build(axes, noisy)

    def masked(i: int, j: int) -> Floats:
        m, n = complete.block(i, j).shape
        hidden: Bools = rng.random((m, n)) < missing
        hidden |= (rng.random((m, 1)) < missing_rows) | (rng.random(n) < missing_columns)
        return np.where(hidden, np.nan, complete.block(i, j))

    data = LinkedMatrices.build(axes, masked) if any(shares.values()) else complete
    truth = Solution(model, exact, solver=SolverOptions())
    return Simulation(data, complete, Decomposition(complete, truth, method="Planted"))


def _axis(sizes: Sizes, side: int) -> Axis:
    named: dict[Hashable, Any]
    if isinstance(sizes, Mapping):
        named = dict(sizes)
    else:
        named = dict(enumerate(np.ravel(sizes))) if np.ndim(sizes) else {UNNAMED: sizes}
    if not named or not all(isinstance(n, int | np.integer) and n > 0 for n in named.values()):
        argument = ("row_sizes", "col_sizes")[side]
        raise InputError(f"{argument} must be positive whole numbers; got {sizes!r}.")
    labels = [
        pd.Index([f"{name}_{NOUNS[side][0]}{at}" for at in range(size)])
        for name, size in named.items()
    ]
    return Axis(side, tuple(named), tuple(labels))


def _plant(
    support: Support,
    axes: tuple[Axis, Axis],
    rank: int,
    strength: float | tuple[float, float],
    rng: np.random.Generator,
) -> Factors:
    """Return random orthogonal factors that are zero outside a support."""
    masks = [axis.within(sets) for axis, sets in zip(axes, support, strict=True)]
    m, n = (int(mask.sum()) for mask in masks)
    if rank > min(m, n):
        raise InputError(f"A module of {m} features and {n} samples cannot have rank {rank}.")
    left, right = (rng.standard_normal((rank, len(mask))) * mask for mask in masks)
    values = noise_edge(m, n) * rng.uniform(np.min(strength), np.max(strength), (rank, 1))
    return values * (whitener(left) @ left), whitener(right) @ right
