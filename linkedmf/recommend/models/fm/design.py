"""The design matrices of a factorisation machine: a caller's, and the context of a rating."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from linkedmf.core.errors import InputError
from linkedmf.core.inputs.tables import REAL_KINDS
from linkedmf.linalg.arrays import Floats, Ints, Singles, Sparse
from linkedmf.linalg.kernels.products import as_csr, from_keys, rows_of
from linkedmf.linalg.kernels.threads import serial_blas
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.columns import as_ratings
from linkedmf.recommend.data.ids import ITEM
from linkedmf.recommend.models.fm.solver import Group, Solver, forward, target_scale
from linkedmf.recommend.scorer import Scale
from linkedmf.recommend.training.loop import run_epochs


@dataclass(frozen=True)
class FactorizationMachine:
    """The result of `FM.fit_design`.

    Its prediction is scale(bias + Σ wᵢxᵢ + Σ_{i<j} ⟨vᵢ, vⱼ⟩ xᵢxⱼ), for a row x of the design.

    Parameters
    ----------
    bias : float
        The global bias.
    parameters : ndarray of shape (n_features, 1 + rank)
        Each feature's weight and then its factors, for the design divided by `sizes`.
    sizes : ndarray of shape (n_features,)
        The largest absolute value of each feature in the training data.
    scale : callable
        From the polynomial's value to the targets' units. For a binary target it is a probit link.

    Attributes
    ----------
    weights : ndarray of shape (n_features,)
        The weights w, for the design in its original units.
    factors : ndarray of shape (n_features, rank)
        The factors v, likewise.

    Examples
    --------
    >>> import numpy as np
    >>> from linkedmf import recommend as rec
    >>> x = np.random.default_rng(0).normal(size=(500, 4))
    >>> rec.FM(rank=2).fit_design(x, x[:, 0] * x[:, 1]).factors.shape
    (4, 2)
    """

    bias: float
    parameters: Singles
    sizes: Floats
    scale: Scale

    @property
    def weights(self) -> Floats:
        """The weights w, for the design in its original units."""
        return np.asarray(self.parameters[:, 0] / self.sizes)

    @property
    def factors(self) -> Floats:
        """The factors v, as features × rank, for the design in its original units."""
        return np.asarray(self.parameters[:, 1:] / self.sizes[:, None])

    def predict(self, design: Any) -> Floats:
        """Predict the target of each row.

        Parameters
        ----------
        design : array-like or sparse matrix of shape (n_examples, n_features)
            The same features as in the fit.

        Returns
        -------
        ndarray of shape (n_examples,)
            The predictions. For a target of 0 and 1 they are the probabilities of 1.

        Examples
        --------
        >>> import numpy as np
        >>> from linkedmf import recommend as rec
        >>> x = np.random.default_rng(0).normal(size=(500, 4))
        >>> rec.FM(rank=2).fit_design(x, x[:, 0] * x[:, 1]).predict([[1, 2, 0, 0]]).round(1)
        array([2.])
        """
        design = _as_design(design)
        if design.shape[1] != len(self.sizes):
            raise InputError(
                f"The design has {design.shape[1]:,} columns, and the fit had {len(self.sizes):,}."
            )
        scaled = as_csr(design, design.data / self.sizes[design.indices])
        return self.scale(self.bias + forward(scaled, self.parameters)[:, 0])


def fit_design(
    design: Any, targets: Any, groups: Any, rank: int, epochs: int, rng: np.random.Generator
) -> FactorizationMachine:
    """Do the work of `FM.fit_design`."""
    design = _as_design(design)
    count, width = design.shape
    labels = np.zeros(width) if groups is None else np.asarray(groups)
    if np.shape(targets) != (count,) or labels.shape != (width,):
        raise InputError(
            f"A design of {count:,} × {width:,} needs {count:,} targets and {width:,} groups; "
            f"got the shapes {np.shape(targets)} and {labels.shape}."
        )
    targets = as_ratings(pd.Series(targets, name="targets"))
    codes = pd.factorize(labels, use_na_sentinel=False)[0]
    order, sizes = np.argsort(codes, kind="stable"), abs(design).max(axis=0).toarray().ravel()
    sizes[sizes == 0] = 1
    scaled = as_csr(design, design.data / sizes[design.indices])[:, order]
    # This gives the sum of a row's factors the same prior variance for any number of features.
    variance = count / max(np.sum(scaled.data**2, dtype=float), count)
    scale = replace(target_scale(targets), lowest=-np.inf, highest=np.inf)
    members = np.bincount(codes).tolist()
    solver = Solver([Group.new(size, rank, variance) for size in members], 1.0, rng)
    with serial_blas():
        solver.prepare(scaled, scale.to_model(targets), binary=scale.link == "probit")
        run_epochs("FM", solver, range(1, epochs + 1))
    parameters = solver.means[np.argsort(order)]
    return FactorizationMachine(float(solver.bias[0]), parameters, sizes, scale)


def _as_design(given: Any) -> Sparse:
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


class Context(NamedTuple):
    """The features of a rating that change with time: the time, and the item rated before."""

    sizes: dict[str, int]  # the number of features in each group that the fit uses
    start: float  # the first time of the fit
    end: float  # and the last

    @classmethod
    def of(cls, wanted: Collection[str], catalog: Catalog) -> "Context | None":
        """Return the wanted groups, if the data has times and ratings."""
        widths = {"time": 1, "last": len(catalog.ids[ITEM])}
        sizes = {name: width for name, width in widths.items() if name in wanted}
        if not sizes or not catalog.rated or catalog.times is None:
            return None
        return cls(sizes, catalog.times.min(), catalog.times.max())

    def design(self, catalog: Catalog, users: Ints, times: Floats | None) -> Sparse:
        """Return the features of users at some times, by default just after their latest rating."""
        assert catalog.times is not None
        # Sorted by user and then time, a rating's key tells how many come before it.
        moments, ranks = np.unique(catalog.times, return_inverse=True)
        keys = catalog.users.astype(np.intp) * (len(moments) + 1) + ranks
        order = np.argsort(keys, kind="stable")
        wanted = len(moments) if times is None else np.searchsorted(moments, times)
        before = np.searchsorted(keys[order], users.astype(np.intp) * (len(moments) + 1) + wanted)
        found, last = before > catalog.pairs.indptr[users], order[before - 1]
        if times is None:
            times = np.where(found, catalog.times[last], self.end)
        start, end = self.start, self.end
        scaled = (2 * np.clip(times, start, end) - start - end) / (end - start or 1)
        width = self.sizes.get("last", 1)
        found &= catalog.items[last] < width  # an item that came after the fit has no parameters
        cells = np.flatnonzero(found) * width + catalog.items[last[found]]
        groups = {
            "time": sparse.csr_array(scaled[:, None]),
            "last": from_keys(cells, np.ones(len(cells)), (len(users), width)),
        }
        return as_csr(sparse.hstack([groups[name] for name in groups if name in self.sizes]))
