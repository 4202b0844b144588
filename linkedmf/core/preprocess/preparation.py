"""From a grid as it was given to the grid that is modelled: families, and a choice of features."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, check_choice, check_count, counted, listing, quote
from linkedmf.core.grid.axis import Axis
from linkedmf.core.grid.linked import Block, LinkedMatrices
from linkedmf.core.grid.placement import is_large
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.memory import check_dense
from linkedmf.core.preprocess.depth import DepthTrend
from linkedmf.core.preprocess.families import (
    NAMES,
    NEEDS,
    Family,
    Name,
    guess_family,
    invalid_values,
)
from linkedmf.core.preprocess.outliers import outlier_limits
from linkedmf.core.preprocess.samples import Samples
from linkedmf.linalg.arrays import Floats, Ints, to_host
from linkedmf.linalg.blocks.streamed import chunk_operator
from linkedmf.linalg.storage.chunked import Chunked
from linkedmf.linalg.storage.values import Chunk, SparseValues, stored

# A first guess at a family reads about 50,000 cells: 200 features or more, 5,000 samples or fewer.
GUESSED_CELLS, GUESSED_FEATURES, GUESSED_SAMPLES = 50_000, 200, 5000
# A large row set's scale is learned from a sixteenth of its samples, but from 4 to 34 million
# cells and from at least 50 samples.
SAMPLED_SHARE, SAMPLED_CELLS, FEWEST_SAMPLED = 1 / 16, (2**22, 2**25), 50
SCALES = {
    "counts": "log2(1 + count / size factor)",
    "intensity": "their log2",
    "binary": "probabilities, on the logit scale",
}


@dataclass(frozen=True)
class Preparation:
    """What was done to a grid, so that it can be done to new samples, and undone.

    Attributes
    ----------
    rows
        All the features that were given. Size factors use them all.
    kept
        For each row set, the positions of the features that are modelled, or None for all.
    sizes
        Row sets × samples: the size factors of the samples that were given.
    """

    rows: Axis
    families: Sequence[Family]
    kept: Sequence[Ints | None]
    sizes: Floats

    @classmethod
    def plain(cls, data: LinkedMatrices) -> "Preparation":
        """Return the preparation that changes nothing."""
        count = len(data.row_sets)
        sizes = np.ones((count, data.shape[1]))
        return cls(data.axes[ROWS], [Family("gaussian")] * count, [None] * count, sizes)

    @classmethod
    def of(cls, data: LinkedMatrices, family: Any = "auto", variable: Any = None) -> "Preparation":
        """Check the arguments `family` and `variable` of a fit, and learn what they need."""
        rows, found = data.axes[ROWS], cls.plain(data)
        families, kept = list(found.families), list(found.kept)
        wanted = _by_row_set(family, rows, "auto"), _by_row_set(variable, rows, None)
        for i, (given, most) in enumerate(zip(*wanted, strict=True)):
            check_choice("family", given, ("auto", *NAMES))
            name = _guessed_family(data, i) if given == "auto" else given
            if name != "gaussian":
                at = _training_samples(data, i)
                values = _row_set(data, i, None, at)
                _check_values(name, values, data.axes, i, at)
                families[i] = Family.of(name, values)
                found.sizes[i] = _size_factors(families[i], data, i)
            if most is not None:
                check_count("variable", most, 1)
                if most < rows.sizes[i]:
                    kept[i] = _most_variable(families[i], data, i, found.sizes[i], most)
            if name == "counts":
                sizes = found.sizes[i, at]
                logs = families[i].to_model_scale(
                    values if kept[i] is None else values[kept[i]], sizes
                )
                families[i] = replace(families[i], trend=DepthTrend.of(logs, sizes))
            if name == "gaussian" and given == "auto":
                families[i] = Family(name, outlier_limits=_outlier_limits(data, i, kept[i]))
        return replace(found, families=families, kept=kept)

    @property
    def notes(self) -> list[str]:
        """What was done, in words."""
        notes = []
        for i, (family, kept) in enumerate(zip(self.families, self.kept, strict=True)):
            subject, size = f"Row set {quote(self.rows.names[i])}", self.rows.sizes[i]
            if scale := SCALES.get(family.name):
                notes.append(
                    f"{subject} has the family {family.name!r}: its values are modelled as {scale}."
                )
            if empty := int(np.count_nonzero(self.sizes[i] == 0)):
                samples = counted(empty, "sample")
                notes.append(f"{subject} has no counts at all in {samples}, taken as absent.")
            if kept is not None:
                notes.append(
                    f"{subject} keeps its {len(kept):,} most variable features, of {size:,}."
                )
        return notes + self.outlier_notes

    @property
    def outlier_notes(self) -> list[str]:
        """The notes that are worth a warning: those about outliers."""
        cautions = []
        for i, (family, kept) in enumerate(zip(self.families, self.kept, strict=True)):
            if family.outlier_limits is not None:
                labels = self.rows.labels[i] if kept is None else self.rows.labels[i][kept]
                flagged = listing(labels[np.isfinite(family.outlier_limits[0])])
                cautions.append(
                    f"In row set {quote(self.rows.names[i])}, {flagged} have a gross outlier, "
                    "which is left out as an error. Pass family='gaussian' to keep it."
                )
        return cautions

    def kept_features(self, data: LinkedMatrices) -> LinkedMatrices:
        """Return the kept features of the grid that was given."""
        if all(kept is None for kept in self.kept):
            return data
        return data.take(self.kept, [None] * len(data.col_sets))

    def to_model_scale(self, data: LinkedMatrices) -> LinkedMatrices:
        """Return the kept features of the grid that was given, on the model's scale."""
        if all(family.plain for family in self.families):
            return data

        def block(i: int, j: int) -> Block:
            if (given := data.blocks[i][j]) is None or self.families[i].plain:
                return given
            logs = _transformed(self.families[i], data, i, j, self.sizes[i])
            if logs.dask:
                return logs
            if not self.families[i].logged:
                return logs.dense()
            if logs.sparse and self.families[i].offset:
                whole: SparseValues = logs.whole()
                return whole
            # Logs are near 1 in size, so single precision holds them.
            logs = replace(logs, dtype=np.dtype(np.float32 if is_large(data) else float))
            check_dense(logs.shape, logs.dtype.itemsize)
            return logs.dense()

        return LinkedMatrices.build(data.axes, block)

    def samples(
        self, new: Any, col_set: Hashable | None, axes: tuple[Axis, Axis]
    ) -> tuple[Samples, Floats]:
        """Return new samples on a fit's `axes` and the input's scale, and their size factors."""
        given = Samples.aligned(new, col_set, (self.rows, axes[COLS]))
        sizes, kept = [], []
        for i, (family, span) in enumerate(zip(self.families, self.rows.spans, strict=True)):
            _check_values(family.name, given.values[span], given.axes, i)
            sizes.append(family.sizes(given.values[span]))
            rows = np.arange(span.start, span.stop)
            kept.append(rows if self.kept[i] is None else rows[self.kept[i]])
        at, new_axes = np.concatenate(kept), (axes[ROWS], given.axes[COLS])
        return Samples(new_axes, given.values[at], given.cohorts, given.listed[at]), np.array(sizes)

    def scaled(self, samples: Samples, sizes: Floats) -> Samples:
        """Return the result of `samples` on the model's scale."""
        parts = zip(self.families, samples.axes[ROWS].spans, sizes, strict=True)
        values = [
            family.to_model_scale(samples.values[span], factors) for family, span, factors in parts
        ]
        return replace(samples, values=np.vstack(values))


def _by_row_set(given: Any, rows: Axis, default: Any) -> list[Any]:
    if not isinstance(given, Mapping):
        return [given] * len(rows.names)
    for name in given:
        rows.position(name)
    return [given.get(name, default) for name in rows.names]


def _training_samples(data: LinkedMatrices, i: int) -> Ints:
    """Return the samples that a row set's scale is learned from: all, unless it is large.

    They are chosen by a hash of their labels, so that their order does not matter.
    """
    height, width = data.axes[ROWS].sizes[i], data.shape[COLS]
    if height * width <= 2 * SAMPLED_CELLS[0]:
        return np.arange(width)
    cells = int(np.clip(height * width * SAMPLED_SHARE, *SAMPLED_CELLS))
    count = max(cells // height, FEWEST_SAMPLED)
    labels = data.axes[COLS].index.get_level_values("sample").astype(str)
    hashes = pd.util.hash_array(labels.to_numpy(object))
    present = np.hstack([data.counts(i, j)[COLS] > 0 for j in range(len(data.col_sets))])
    return np.sort(np.lexsort((hashes, ~present))[:count])


def _row_set(data: LinkedMatrices, i: int, rows: Ints | None, samples: Ints) -> Floats:
    """Return part of a row set, with all its cells."""
    spans = data.axes[COLS].spans
    inside = (samples[(s.start <= samples) & (samples < s.stop)] - s.start for s in spans)
    parts = (data.chunked(i, j).take(rows, at).dense() for j, at in enumerate(inside) if len(at))
    return np.hstack(list(parts), dtype=float)


def _guessed_family(data: LinkedMatrices, i: int) -> Name:
    """Guess a row set's family. A small part is enough to recognise most Gaussian data."""
    height, width = data.axes[ROWS].sizes[i], data.shape[COLS]
    step = max(min(height * width // GUESSED_CELLS, height // GUESSED_FEATURES), 1)
    samples = np.arange(0, width, 1 + width // GUESSED_SAMPLES)
    some = _row_set(data, i, np.arange(0, height, step), samples)
    if (some < 0).any() or ((some % 1 > 0).any() and guess_family(some) == "gaussian"):
        return "gaussian"
    at = _training_samples(data, i)
    step = 1 + height * len(at) // (2 * SAMPLED_CELLS[0] + 1)
    return guess_family(_row_set(data, i, np.arange(0, height, step), at))


def _outlier_limits(data: LinkedMatrices, i: int, kept: Ints | None) -> Floats | None:
    """Look for gross outliers, if the row set is dense and in memory."""
    blocks = [block for block in data.blocks[i] if isinstance(block, np.ndarray)]
    if len(blocks) < sum(block is not None for block in data.blocks[i]):
        return None
    return outlier_limits(blocks if kept is None else [block[kept] for block in blocks])


def _check_values(
    name: str, values: Floats, axes: tuple[Axis, Axis], i: int, samples: Ints | None = None
) -> None:
    """Raise if some `samples` of row set `i` have a value that its family cannot hold."""
    if name in NEEDS and (bad := invalid_values(name, values)).any():
        row, column = np.argwhere(bad)[0]
        sample = axes[COLS].index[column if samples is None else samples[column]][1]
        raise InputError(
            f"Row set {quote(axes[ROWS].names[i])} has the family {name!r}, whose values are "
            f"{NEEDS[name]}, but feature {quote(axes[ROWS].labels[i][row])} of sample "
            f"{quote(sample)} is {values[row, column]:g}."
        )


def _size_factors(family: Family, data: LinkedMatrices, i: int) -> Floats:
    """Check every value of a row set, and return its samples' size factors."""
    found = []
    for j, span in enumerate(data.axes[COLS].spans):
        for (_, at), sizes in data.chunked(i, j).each(partial(_chunk_sizes, family), COLS):
            if sizes is None:  # the chunk has a bad value, so read it again to name that
                samples = span.start + at
                _check_values(family.name, _row_set(data, i, None, samples), data.axes, i, samples)
            found.append(sizes)
    return np.concatenate(found)


def _chunk_sizes(family: Family, chunk: Chunk) -> Floats | None:
    return (
        None if invalid_values(family.name, to_host(stored(chunk))).any() else family.sizes(chunk)
    )


def _transformed(family: Family, data: LinkedMatrices, i: int, j: int, sizes: Floats) -> Chunked:
    """Return a block on the model's scale. Each chunk is transformed when it is read."""
    factors = sizes[data.axes[COLS].spans[j]]
    return data.chunked(i, j).map(
        lambda rows, columns: partial(family.part(rows).to_model_scale, sizes=factors[columns])
    )


def _most_variable(family: Family, data: LinkedMatrices, i: int, sizes: Floats, most: int) -> Ints:
    """Return the `most` features with the largest sums of squares about their means.

    Unlike the variance, that does not favour features with few values. The chunks' sums are
    combined by the pairwise update of Chan, Golub and LeVeque.
    """
    counts, means, squares = np.zeros((3, data.axes[ROWS].sizes[i]))
    for j in (j for j, block in enumerate(data.blocks[i]) if block is not None):
        for (rows, _), (count, mean, square) in _transformed(family, data, i, j, sizes).each(
            _moments
        ):
            counts[rows] += count
            gap, share = mean - means[rows], count / np.maximum(counts[rows], 1)
            squares[rows] += square + gap**2 * count * (1 - share)
            means[rows] += gap * share
    return np.sort(np.argsort(-squares, kind="stable")[:most])


def _moments(chunk: Chunk) -> tuple[Ints, Floats, Floats]:
    block = chunk_operator(chunk, np, single=False)
    means = block.totals.row_sums / np.maximum(block.totals.row_counts, 1)
    return block.totals.row_counts, means, block.squares(means)
