"""Random errors for multiple imputation, correlated within a missing column or row."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.imputation.holes import Kind
from linkedmf.imputation.standard import Standard
from linkedmf.linalg.arrays import Array, Floats

# The ridge with which what other sets predict is taken out of the templates.
RIDGE = 0.5


class Errors:
    """Standard normal errors for a grid's holes.

    The error of a missing column is a random mix of what the other row sets leave unexplained in
    the observed columns, so it has their correlations between features. Rows are drawn likewise.
    """

    def __init__(
        self,
        given: Standard,
        query: Standard,
        kinds: NDArray[np.uint8],
        together: Mapping[Kind, float],
    ) -> None:
        self._query, self._kinds, self._together = query, kinds, together
        self._columns, self._rows = [], []
        values = given.values * given.observed
        for rows in given.axes[ROWS].spans:
            lacking = np.isin(kinds[rows], (Kind.COLUMN, Kind.BLOCK)).any(axis=0)
            if lacking.any():
                seen = given.observed[rows].any(axis=0)
                others = np.delete(given.values, rows, axis=0)[:, seen]
                self._columns.append((rows, lacking, _templates(values[rows][:, seen], others)))
            for columns in given.axes[COLS].spans if query is given else ():
                if (lacking := (kinds[rows, columns] == Kind.ROW).any(axis=1)).any():
                    seen = given.observed[rows, columns].any(axis=1)
                    others = np.delete(given.values[rows], columns, axis=1)[seen].T
                    templates = _templates(values[rows, columns][seen].T, others)
                    self._rows.append((rows, columns, lacking, templates))

    def draw(self, rng: np.random.Generator) -> Floats:
        """Return one features × samples matrix of errors. Only its holes mean anything."""
        errors = rng.standard_normal(self._kinds.shape)
        for rows, columns, lacking, templates in self._rows:
            _mix(errors[rows, columns].T, lacking, templates, rng)
        for rows, lacking, templates in self._columns:
            _mix(errors[rows], lacking, templates, rng)
        for kind in (Kind.ROW, Kind.BLOCK):  # these share the error of an unknown mean
            if (holes := self._kinds == kind).any():
                shared = rng.standard_normal(self._query.means.shape)[:, self._query.col_set][holes]
                share = self._together[kind]
                errors[holes] = np.sqrt(1 - share) * errors[holes] + np.sqrt(share) * shared
        return errors


def _templates(target: Floats, source: Floats) -> Floats:
    """Return the residuals of a ridge regression of `target` on `source`, with unit rows."""
    if source.any():
        _, values, axes = np.linalg.svd(source, full_matrices=False)
        share = values**2 / (values**2 + RIDGE * np.sum(values**2) / source.shape[1])
        # The root gives the covariance of a new line's error, not the smaller one of these lines'.
        target = target - (target @ axes.T * (1 - np.sqrt(1 - share))) @ axes
    lengths = np.linalg.norm(target, axis=1, keepdims=True)
    return np.asarray(target / np.where(lengths > 0, lengths, 1))


def _mix(errors: Floats, lacking: Array, templates: Floats, rng: np.random.Generator) -> None:
    usable = templates.any(axis=1)
    mixed = templates[usable] @ rng.standard_normal((templates.shape[1], np.count_nonzero(lacking)))
    errors[np.ix_(usable, lacking)] = mixed
