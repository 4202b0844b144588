"""The entry point of imputation."""

from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from linkedmf.core.decomposition import Decomposition
from linkedmf.core.devices import device_namespace
from linkedmf.core.errors import InputError, check_choice, check_count
from linkedmf.core.linked import LinkedMatrices, as_linked
from linkedmf.evb.fit import ev_bidifac
from linkedmf.imputation.imputer import Imputer
from linkedmf.imputation.result import Imputation
from linkedmf.imputation.scales import as_gaussian

Method: TypeAlias = Literal["stack", "ev_bidifac"]
METHODS: tuple[Method, ...] = get_args(Method)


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
    if fit is None:
        fit = ev_bidifac(data, device=device, seed=seed)
    elif not isinstance(fit, Decomposition):
        raise InputError(f"fit must be a Decomposition; got {type(fit).__name__}.")
    elif not _same(fit, data):
        raise InputError(
            "The fit is of other data, or of this data in another order. Leave it out or, for new "
            "samples, use impute(fit.data, fit=fit).transform(new)."
        )
    inner = as_gaussian(fit, xp, seed)
    return Imputation.of(
        fit, Imputer(inner, stack=method == "stack", censoring=censoring, device=device, seed=seed)
    )


def _same(fit: Decomposition, data: LinkedMatrices) -> bool:
    whole = data.axes[0].index.equals(fit.preparation.rows.index)
    one, other = fit.data, fit.preparation.chosen(data) if whole else data
    return one is other or (
        all(a.index.equals(b.index) for a, b in zip(one.axes, other.axes, strict=True))
        and np.array_equal(one.to_numpy(), other.to_numpy(), equal_nan=True)
    )
