"""The predictors that are stacked, for each kind of hole."""

from functools import cached_property

import numpy as np

from linkedmf.core.grid.presence import ROWS
from linkedmf.imputation.holes import Cells, Kind
from linkedmf.imputation.stack import kernels
from linkedmf.imputation.stack.neighbors import Neighbors, NeighborSearch
from linkedmf.imputation.stack.regression import entry_regressions
from linkedmf.imputation.stack.standardized import Standardized
from linkedmf.linalg.arrays import Bools, Floats

# Ridges are a factor of five apart, and the stack's weights interpolate between them.
ENTRY_RIDGES = (0.2, 1.0)
LINE_RIDGES = (0.1, 0.5, 2.5)
RADIAL_KERNELS = ((1.0, 0.2), (3.0, 0.5))  # gamma and ridge, of a wide kernel and a narrow one
MEAN_RIDGE = 1.0  # of the regression for a feature's mean in a cohort that lacks it
# The numbers of neighbours. Few residuals are truly correlated, so those regressions take fewer,
# and shrink any correlation near this share of the largest that chance would give.
ENTRY_NEIGHBORS, COLUMN_NEIGHBORS, VALUE_NEIGHBORS, RESIDUAL_THRESHOLD = 8, 4, 12, 0.85
RESIDUAL_RIDGE, VALUE_RIDGE = 0.1, 0.3  # on the neighbours' correlation matrix


def predictor_names(kind: Kind) -> list[str]:
    """Name the predictors of a kind of hole, in their order."""
    lines = [f"ridge {r:g}" for r in LINE_RIDGES] + [f"radial {g:g}" for g, _ in RADIAL_KERNELS]
    neighbors = ["neighbours' residuals", "neighbours"]
    added = {
        Kind.ENTRY: [*(f"ridge {r:g}" for r in ENTRY_RIDGES), "ridge on all row sets", *neighbors],
        Kind.COLUMN: [*lines, *(f"{name} in cohort" for name in lines), *neighbors],
        Kind.ROW: [*lines, "cohort mean"],
        Kind.BLOCK: [*lines, *neighbors, "cohort mean"],
    }
    return ["EV-BIDIFAC", *added[kind]]


class Predictors:
    """Regressions on the training samples, which predict their holes or those of new samples."""

    def __init__(self, training: Standardized, *, stack: bool) -> None:
        self._training, self._stack, self._row_sets = training, stack, training.axes[ROWS].spans
        self._all_rows: tuple[Standardized, Floats] | None = None

    def predict(self, query: Standardized, cells: Cells) -> tuple[Floats, Floats]:
        """Predict some cells of `query`, in units of the noise.

        Returns (predictors, cells), in the order of `predictor_names`, and (2, cells): the shares
        of a feature's residuals and of its values that its observed neighbours explain.
        """
        found, explained = [query.signal[cells.at]], np.zeros((2, len(cells.rows)))
        if self._stack and cells.kind == Kind.ROW:
            found += self._rows(cells)
        elif self._stack:
            if cells.kind == Kind.ENTRY:
                found += self._entries(query, cells)
                residuals, values = self._entry_neighbors
            else:
                found += self._columns(query, cells, within=False)
                residuals, values = self._column_neighbors
            if cells.kind == Kind.COLUMN:
                found += self._columns(query, cells, within=True)
            found.append(residuals.predict(query.residuals, *cells.at))
            found.append(values.predict(query.values, *cells.at))
            if cells.kind == Kind.BLOCK:
                found.append(self._block_means(cells))
            explained[:] = [n.explained(query.observed, *cells.at) for n in (residuals, values)]
        return np.array(found, dtype=query.values.dtype), explained

    def clear_cache(self) -> None:
        """Free the regression on all row sets, which is kept for the last query."""
        self._all_rows = None

    @cached_property
    def _searches(self) -> list[NeighborSearch]:
        matrices = self._training.residuals, self._training.values
        return [NeighborSearch(matrix, self._row_sets) for matrix in matrices]

    @cached_property
    def _entry_neighbors(self) -> tuple[Neighbors, Neighbors]:
        return self._neighbors(ENTRY_NEIGHBORS, same_set=True)

    @cached_property
    def _column_neighbors(self) -> tuple[Neighbors, Neighbors]:
        return self._neighbors(COLUMN_NEIGHBORS, same_set=False)

    def _neighbors(self, count: int, *, same_set: bool) -> tuple[Neighbors, Neighbors]:
        """Return the regressions of residuals on residuals, and of values on values."""
        residuals, values = self._searches
        return (
            residuals.regress(count, RESIDUAL_THRESHOLD, RESIDUAL_RIDGE, same_set=same_set),
            values.regress(VALUE_NEIGHBORS, 0.0, VALUE_RIDGE, same_set=same_set),
        )

    def _entries(self, query: Standardized, cells: Cells) -> list[Floats]:
        """Predict scattered entries from their row set, and from all row sets together."""
        training, span = self._training, self._row_sets[cells.row_set]

        def regress(rows: slice, ridges: tuple[float, ...]) -> list[Floats]:
            old, seen = training.values[rows], training.observed[rows]
            new = old if query is training else query.values[rows]
            return entry_regressions(old, seen, new, query.observed[rows], ridges)

        at = cells.rows - span.start, cells.columns
        found = [each[at] for each in regress(span, ENTRY_RIDGES)]
        if len(self._row_sets) == 1:
            return [*found, found[0]]
        if self._all_rows is None or self._all_rows[0] is not query:
            middle_ridge = float(np.sqrt(np.prod(ENTRY_RIDGES)))
            self._all_rows = query, regress(slice(None), (middle_ridge,))[0]
        return [*found, self._all_rows[1][cells.at]]

    def _columns(self, query: Standardized, cells: Cells, *, within: bool) -> list[Floats]:
        """Predict samples from their other row sets, learning on all cohorts or `within` theirs."""
        training, span = self._training, self._row_sets[cells.row_set]
        others, paired = self._paired(cells.row_set)
        found = np.zeros((_kernel_count(), len(cells.rows)), training.values.dtype)
        if within and len(training.cohorts) == 1:
            return list(found)  # these regressions would repeat those on all cohorts
        cohort = query.cohort[cells.columns] * within
        for j in np.unique(cohort):
            used, chosen = paired & (training.col_set * within == j), cohort == j
            columns, place = np.unique(cells.columns[chosen], return_inverse=True)
            source, target = training.values[np.ix_(others, used)], training.values[span][:, used]
            lines = _by_kernels(source, target, query.values[np.ix_(others, columns)], 1.0)
            found[:, chosen] = lines[:, cells.rows[chosen] - span.start, place]
        return list(found)

    def _rows(self, cells: Cells) -> list[Floats]:
        """Predict features from their other column sets, and their means in this one too."""
        training, span = self._training, self._row_sets[cells.row_set]
        found = np.zeros((_kernel_count() + 1, len(cells.rows)), training.values.dtype)
        values, cohort = training.values[span], training.col_set[cells.columns]
        for j in np.unique(cohort):
            differences = training.cohort_differences[span, j]
            chosen, inside, used = cohort == j, training.col_set == j, ~np.isnan(differences)
            rows, place = np.unique(cells.rows[chosen] - span.start, return_inverse=True)
            source = values[:, ~inside & training.observed[span].any(axis=0)].T
            target = values[np.ix_(used, inside)].T
            # Features outnumber samples, so the ridge that suits them grows with their number.
            scale = float(np.sqrt(used.sum() / max(len(source), 1)))
            lines = _by_kernels(source[:, used], target, source[:, rows], scale)
            found[:-1, chosen] = lines[:, cells.columns[chosen] - np.argmax(inside), place]
            if used.any():
                source = np.vstack([source, _mean_covariates(training, span, j)])
                target, ridges = differences[None, used], [MEAN_RIDGE * scale]
                (means,) = kernels.linear(source[:, used], target, source[:, rows], ridges)
                found[-1, chosen] = means[0, place]
        return list(found)

    def _block_means(self, cells: Cells) -> Floats:
        """Predict a cohort's means in a row set that it lacks from its means in the others."""
        training, span = self._training, self._row_sets[cells.row_set]
        others, paired = self._paired(cells.row_set)
        if not paired.any():
            return np.zeros(len(cells.rows))
        center = training.means[:, training.col_set[paired]].mean(axis=1, keepdims=True)
        sd = training.sd.mean(axis=1)
        offsets = (training.means - center) / sd[:, None]
        whole = training.values[:, paired] + offsets[:, training.col_set[paired]]
        (means,) = kernels.linear(whole[others], whole[span], offsets[others], [LINE_RIDGES[1]])
        cohort = training.col_set[cells.columns]
        shift = means[cells.rows - span.start, cohort] - offsets[cells.rows, cohort]
        return np.asarray(shift * sd[cells.rows] / training.sd[cells.rows, cohort])

    def _paired(self, row_set: int) -> tuple[Bools, Bools]:
        """Mark the other row sets' features, and the samples observed both there and here."""
        others, observed = ~self._training.axes[ROWS].within([row_set]), self._training.observed
        return others, np.asarray(observed[others].any(axis=0) & observed[~others].any(axis=0))


def _kernel_count() -> int:
    return len(LINE_RIDGES) + len(RADIAL_KERNELS)


def _by_kernels(source: Floats, target: Floats, new: Floats, scale: float) -> Floats:
    """Return (kernels, targets, new lines). Every ridge is multiplied by `scale`."""
    if not source.any():
        return np.zeros((_kernel_count(), len(target), new.shape[1]))
    found = kernels.linear(source, target, new, [ridge * scale for ridge in LINE_RIDGES])
    # A ridge that grew with the number of lines falls again if the radial kernels use fewer.
    scale *= min(1.0, np.sqrt(kernels.MOST_LINES / source.shape[1])) if scale != 1 else 1
    found += [kernels.radial(source, target, new, g, ridge * scale) for g, ridge in RADIAL_KERNELS]
    return np.array(found)


def _mean_covariates(training: Standardized, span: slice, j: int) -> Floats:
    """Return (covariates, features) for the means in column set j, from the other sets' means."""
    counts = training.counts[span] * (np.arange(len(training.cohorts)) != j)
    means, sd = training.means[span], training.sd[span, j]
    elsewhere = np.sum(means * counts, axis=1) / np.maximum(counts.sum(axis=1), 1)
    deviations = (counts > 0).T * (means.T - elsewhere) / sd
    found = np.vstack([deviations, (elsewhere - np.median(elsewhere)) / sd, np.median(sd) / sd])
    # Each is scaled to the sum of squares of a quarter of the samples, so the ridge barely shrinks
    # it. One that is nearly zero, as in data that was centred before, is left out.
    sizes = np.sqrt(np.mean(found**2, axis=1, keepdims=True))
    found /= np.where(sizes > 1e-3, sizes, np.inf)
    return np.asarray(found * np.sqrt(len(training.col_set)) / 2)
