"""What a fit had to leave out or assume, in words."""

from collections.abc import Sequence

import numpy as np

from linkedmf.core.errors import counted, listing, quote
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.evb.variational.row_set import RowSet

# Under so many samples, structure of a column set's own must be very strong to be told from noise.
FEW_SAMPLES = 10


def data_notes(data: LinkedMatrices, row_sets: Sequence[RowSet]) -> list[str]:
    """Describe the features, samples and column sets that say little or nothing about modules."""
    rows, cols = data.axes
    notes, center = [], row_sets[0].options.center
    for name, labels, row_set in zip(rows.names, rows.labels, row_sets, strict=True):
        seen, varies = row_set.counts.any(axis=0), row_set.dof.any(axis=0)
        counts = row_set.counts
        repeated = (counts.max(axis=0) if center is True else counts.sum(axis=0)) > 1
        within = " within each column set" if center is True and len(cols.names) > 1 else ""
        guess = "the median of the other features' means" if center else "zero"
        for marked, state, outcome in (
            (~seen, "with no observed value", guess),
            (seen & ~repeated & ~varies, f"observed only once{within}", "the mean"),
            (repeated & ~varies, f"constant{within}", "the mean"),
        ):
            if marked.any():
                notes.append(
                    f"Row set {quote(name)} has {counted(marked.sum(), 'feature')} {state} "
                    f"({listing(labels[np.flatnonzero(marked)])}): no loadings, and the fit "
                    f"there is {outcome}."
                )
    informed = np.any([np.concatenate(row_set.sample_shares) for row_set in row_sets], axis=0)
    for name, labels, span in zip(cols.names, cols.labels, cols.spans, strict=True):
        if len(labels) < FEW_SAMPLES:
            notes.append(
                f"Column set {quote(name)} has only {counted(len(labels), 'sample')}: its means, "
                "its noise and any module of its own are uncertain."
            )
        if len(labels) > 1 and len(idle := labels[~informed[span]]):
            notes.append(
                f"Column set {quote(name)} has {counted(len(idle), 'sample')} with no usable value "
                f"({listing(idle)}): no scores, and the fit there is the mean."
            )
    return notes


def layout_notes(data: LinkedMatrices) -> list[str]:
    """Describe the modules that were not on offer."""
    notes = []
    absent = np.argwhere([[block is None for block in row] for row in data.blocks])
    if len(absent):
        names = ((data.row_sets[at[ROWS]], data.col_sets[at[COLS]]) for at in absent)
        notes.append(
            f"Missing blocks ({listing(names)}) are predicted only by modules that were seen "
            "in both their row set and their column set."
        )
    return notes
