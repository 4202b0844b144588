"""The entry point of imputation."""

from dataclasses import replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from linkedmf.core.devices import device_namespace
from linkedmf.core.errors import InputError, check_choice, check_count
from linkedmf.core.grid.linked import LinkedMatrices, as_linked
from linkedmf.core.memory import check_memory
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.evb.fit import ev_bidifac
from linkedmf.imputation.imputer import Imputer
from linkedmf.imputation.on_demand import ImputationOnDemand
from linkedmf.imputation.result import Imputation
from linkedmf.imputation.scales import as_gaussian
from linkedmf.linalg.storage.chunked import Chunked
from linkedmf.linalg.storage.values import Chunk, dense

Method: TypeAlias = Literal["stack", "ev_bidifac"]
METHODS: tuple[Method, ...] = get_args(Method)

MOST_HELD_OUT = 2**25  # cells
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
    data
        A `LinkedMatrices`, one DataFrame or array (features × samples), an AnnData or a MuData.
    method
        "stack" adds conditional predictors to the EV-BIDIFAC signal, with weights that it learns
        for each kind of hole. "ev_bidifac" gives each hole the model's own value.
    fit
        A fit of `data`, to use in place of a default `ev_bidifac`. Its families hold, and only
        the features that it kept are filled.
    censoring
        Whether the stack looks for a limit of detection in each row set, and allows for one that
        it finds. Pass False if you made the holes yourself, at random.
    device
        Where the fits run. The predictors run on the CPU.
    seed
        Seeds the fits and the inner hold-out.

    Returns
    -------
    Imputation
        With "ev_bidifac", a grid of over 33 million cells gives one whose blocks are computed when
        they are read, with the model's own sd.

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
    xp = device_namespace(device)
    data = as_linked(data)
    cells = _cells(data, fit)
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
            f"{fit.method}. Its own values are fit.fitted(), and lmf.holdout can test those."
        )
    elif not _same(fit, data):
        raise InputError(
            "The fit is of other data, or of this data in another order. Leave it out or, for new "
            "samples, use impute(fit.data, fit=fit).transform(new)."
        )
    if on_demand:
        return ImputationOnDemand(fit)
    inner = as_gaussian(fit, xp, seed)
    return Imputation.of(
        fit, Imputer(inner, stack=method == "stack", censoring=censoring, device=device, seed=seed)
    )


def _cells(data: LinkedMatrices, fit: Any) -> int:
    height, width = (fit.data if isinstance(fit, Decomposition) else data).shape
    return height * width


def _same(fit: Decomposition, data: LinkedMatrices) -> bool:
    whole = data.axes[0].index.equals(fit.preparation.rows.index)
    one, other = fit.data, fit.preparation.chosen(data) if whole else data
    return one is other or (
        all(a.index.equals(b.index) for a, b in zip(one.axes, other.axes, strict=True))
        and all(
            _equal(one.chunked(*at), other.chunked(*at))
            for at in np.ndindex(len(one.row_sets), len(one.col_sets))
        )
    )


def _equal(one: Chunked, other: Chunked) -> bool:
    runner = replace(other if other.dask else one, sparse=False)
    return all(
        runner.results(
            runner.call(_equal_chunks, one.plan(*at), other.plan(*at))
            for at in runner.regions(one.long)
        )
    )


def _equal_chunks(one: Chunk, other: Chunk) -> bool:
    return np.array_equal(dense(one), dense(other), equal_nan=True)
