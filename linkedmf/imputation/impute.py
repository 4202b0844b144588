"""The entry point of imputation."""

import math
from dataclasses import replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from linkedmf.core.devices import device_namespace
from linkedmf.core.errors import InputError, check_choice, check_count
from linkedmf.core.grid.linked import LinkedMatrices, as_linked
from linkedmf.core.memory import check_memory
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.evb.fit import ev_bidifac
from linkedmf.imputation.in_memory import InMemory, imputer_for
from linkedmf.imputation.on_demand import OnDemand
from linkedmf.imputation.result import Imputation
from linkedmf.linalg.storage.chunked import Chunked
from linkedmf.linalg.storage.values import Chunk, dense

Method: TypeAlias = Literal["stack", "ev_bidifac"]
METHODS: tuple[Method, ...] = get_args(Method)

# With method="ev_bidifac", a grid of more cells than this gets no inner hold-out.
MOST_HELD_OUT = 2**25
BYTES_PER_CELL = 80  # at the peak, with an inner hold-out


def impute(
    data: Any,
    *,
    method: Method = "stack",
    fit: Decomposition | None = None,
    censoring: bool = True,
    device: Literal["cpu", "cuda"] = "cpu",
    seed: int = 0,
) -> Imputation:
    """Fill missing entries, rows, columns and blocks, with error bars.

    Parameters
    ----------
    data : LinkedMatrices, DataFrame, array, AnnData or MuData
        The grid. One DataFrame or array is features × samples, with NaN in its holes.
    method : {"stack", "ev_bidifac"}, default "stack"
        "stack" adds conditional predictors to the EV-BIDIFAC signal, with weights that it learns
        for each kind of hole. "ev_bidifac" gives each hole the model's value.
    fit : Decomposition, default None
        A fit of `data` by `ev_bidifac`, `bidifac` or a shrunk `low_rank`, to use in place of a
        default `ev_bidifac`. Its families hold, and only the features that it kept are filled.
    censoring : bool, default True
        Whether the stack looks for a limit of detection in each row set, and allows for one that
        it finds. Pass False if you made the holes yourself, at random.
    device : {"cpu", "cuda"}, default "cpu"
        Where the fits run. The predictors run on the CPU.
    seed : int, default 0
        Seeds the fits and the inner hold-out.

    Returns
    -------
    Imputation
        Its `values`, `sd` and `was_missing` are grids in the shape of `data`. With "ev_bidifac" and
        over 33 million cells, their blocks are computed when they are read.

    Raises
    ------
    InputError
        If `fit` is not of `data`, or the work would not fit in memory.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> study = lmf.simulate([300, 200], [50, 40], missing=0.2)
    >>> low, high = lmf.impute(study.data).interval(0.9)
    >>> low.shape
    (500, 90)
    """
    check_choice("method", method, METHODS)
    check_choice("censoring", censoring, (True, False))
    check_count("seed", seed)
    device_namespace(device)  # raises if the device is not available
    data = as_linked(data)
    cells = math.prod((fit.data if isinstance(fit, Decomposition) else data).shape)
    on_demand = method != "stack" and cells > MOST_HELD_OUT
    if not on_demand:
        way_out = "method='ev_bidifac' fills a large grid block by block, in little memory."
        check_memory(BYTES_PER_CELL * cells, f"Imputation with method={method!r}", way_out)
    if fit is None:
        fit = ev_bidifac(data, device=device, seed=seed)
    elif not isinstance(fit, Decomposition):
        raise InputError(f"fit must be a Decomposition; got {type(fit).__name__}.")
    elif fit.solution.solver is None:
        raise InputError(
            f"Imputation builds on ev_bidifac, bidifac or a shrunk low_rank, and this fit is by "
            f"{fit.method}. Its fitted values are fit.fitted(), and lmf.holdout can test those."
        )
    elif not _is_fit_of(fit, data):
        raise InputError(
            "The fit is of other data, or of this data in another order. Leave it out or, for new "
            "samples, use impute(fit.data, fit=fit).transform(new)."
        )
    if on_demand:
        return Imputation(OnDemand(fit))
    return Imputation(
        InMemory.of(fit, imputer_for(fit, method == "stack", censoring, device, seed))
    )


def _is_fit_of(fit: Decomposition, data: LinkedMatrices) -> bool:
    """Whether `data` is the fit's grid, with all its features or only those that the fit kept."""
    if data.axes[0].index.equals(fit.preparation.rows.index):
        data = fit.preparation.kept_features(data)
    blocks = np.ndindex(len(data.row_sets), len(data.col_sets))
    return fit.data is data or (
        all(a.index.equals(b.index) for a, b in zip(fit.data.axes, data.axes, strict=True))
        and all(_equal_blocks(fit.data.chunked(*at), data.chunked(*at)) for at in blocks)
    )


def _equal_blocks(one: Chunked, other: Chunked) -> bool:
    runner = replace(other if other.dask else one, sparse=False)
    regions = runner.regions(one.long)
    tasks = (runner.call(_equal_chunks, one.plan(*at), other.plan(*at)) for at in regions)
    return all(runner.results(tasks))


def _equal_chunks(one: Chunk, other: Chunk) -> bool:
    return np.array_equal(dense(one), dense(other), equal_nan=True)
