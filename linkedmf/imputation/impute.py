"""Filling the holes of a grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from linkedmf.core.axis import KINDS, Axis
from linkedmf.core.decomposition import Decomposition
from linkedmf.core.display import Displayed
from linkedmf.core.errors import InputError, check_choice, counted, listing, quote
from linkedmf.core.linked import LinkedMatrices, as_linked
from linkedmf.core.presence import COLS, ROWS
from linkedmf.evb.fit import ev_bidifac
from linkedmf.linalg.arrays import Floats, Ints


@dataclass(frozen=True, repr=False, eq=False)
class Imputation(Displayed):
    """A grid with its holes filled.

    Attributes
    ----------
    values
        The data, with every observed value unchanged and every hole filled.
    was_missing
        True in the cells that were filled.
    fit
        The decomposition that the filled values came from.
    """

    values: LinkedMatrices
    was_missing: LinkedMatrices
    fit: Decomposition

    def _display(self) -> tuple[str, pd.DataFrame, Sequence[str]]:
        grid = self.was_missing
        counts = pd.DataFrame(
            [[int(np.asarray(block).sum()) for block in row] for row in grid.blocks],
            list(grid.row_sets),
            list(grid.col_sets),
        )
        title = (
            f"Imputation: {counted(counts.to_numpy().sum(), 'value')} filled by {self.fit.method}"
        )
        return title, counts.map("{:,}".format), self.fit.notes


def impute(
    data: Any,
    *,
    method: Literal["ev_bidifac"] = "ev_bidifac",
    fit: Decomposition | None = None,
    device: Literal["cpu", "cuda"] = "cpu",
    seed: int = 0,
) -> Imputation:
    """Fill missing entries, rows, columns and blocks.

    Parameters
    ----------
    data
        A `LinkedMatrices`, one DataFrame or array (features × samples), or an AnnData.
    method
        "ev_bidifac" fills each hole with the model's value there: its mean plus the signal.
    fit
        A fit of the same features and samples, to use in place of a default `ev_bidifac`.
    device, seed
        As in `ev_bidifac`.

    Returns
    -------
    Imputation

    Examples
    --------
    >>> import numpy as np, linkedmf as lmf
    >>> study = lmf.simulate([300, 200], [50, 40], missing=0.2)
    >>> filled = lmf.impute(study.data)
    >>> bool(np.isnan(filled.values.to_numpy()).any())
    False
    """
    check_choice("method", method, ("ev_bidifac",))
    data = as_linked(data)
    if fit is not None and not isinstance(fit, Decomposition):
        raise InputError(f"fit must be a Decomposition; got {type(fit).__name__}.")
    model = ev_bidifac(data, device=device, seed=seed) if fit is None else fit
    places = [_places(*pair) for pair in zip(data.axes, model.data.axes, strict=True)]
    holes = LinkedMatrices.build(data.axes, lambda i, j: np.isnan(data.block(i, j)))

    def filled(i: int, j: int) -> Floats:
        given: Floats = data.block(i, j)
        if not holes.block(i, j).any():
            return given
        (row_set, rows), (col_set, columns) = places[ROWS][i], places[COLS][j]
        fitted: Floats = model.fitted_block(row_set, col_set)[rows][:, columns]
        np.copyto(fitted, given, where=~holes.block(i, j))
        return fitted

    return Imputation(LinkedMatrices.build(data.axes, filled), holes, model)


def _places(wanted: Axis, fitted: Axis) -> list[tuple[int, Ints | slice]]:
    """Find each set, and each of its labels, in a fit."""
    places: list[tuple[int, Ints | slice]] = []
    for name, labels in zip(wanted.names, wanted.labels, strict=True):
        position = fitted.position(name)
        known = fitted.labels[position]
        found = slice(None) if known.equals(labels) else known.get_indexer(labels)
        if not isinstance(found, slice) and (found < 0).any():
            raise InputError(
                f"The fit is of other data: its {KINDS[wanted.side]} {quote(name)} lacks "
                f"{listing(labels[found < 0])}."
            )
        places.append((position, found))
    return places
