"""New interactions and features, added to the catalogue of a fit."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from linkedmf.core.errors import DataWarning, InputError, listing
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.linalg.arrays import Ints
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.features import FeatureTable, read_features
from linkedmf.recommend.data.grids import FeatureTables, from_grid
from linkedmf.recommend.data.ids import NOUNS, SIDES, USER
from linkedmf.recommend.data.interactions import read_interactions


def updated_catalog(
    catalog: Catalog, history: Any, features: Sequence[Any], *, needs_ratings: bool
) -> tuple[Catalog, Ints]:
    """Return the larger catalogue, and the positions of the users who have new interactions."""
    changed = np.zeros(0, np.intp)
    if history is not None:
        new, tables = _read_history(history, catalog)
        if needs_ratings and not new.rated:
            raise InputError(
                "The model predicts ratings, so the history needs them, as in the fit's column "
                f"{listing([catalog.columns.get('rating', 'rating')])}."
            )
        catalog = _with_pairs(catalog, new)
        changed = np.sort(catalog.ids[USER].get_indexer(new.ids[USER][new.counts[USER] > 0]))
        catalog = _with_features(catalog, tables)
    return _with_features(catalog, features), changed


def _read_history(history: Any, catalog: Catalog) -> tuple[Catalog, FeatureTables]:
    """Read a grid, a matrix, or a table whose columns are named as in the fit or by their roles."""
    if isinstance(history, LinkedMatrices):
        return from_grid(history)
    present = history.columns if isinstance(history, pd.DataFrame) else ()
    columns = {role: name if name in present else role for role, name in catalog.columns.items()}
    return read_interactions(history, {role: n for role, n in columns.items() if n in present})


def _with_pairs(catalog: Catalog, new: Catalog) -> Catalog:
    """Add interactions. A pair that both have is taken from `new`, unless it is earlier there."""
    if new.rated and not catalog.rated and (new.pairs.data <= 0).any():
        raise InputError(
            "The model was fitted on implicit data, where every row is a choice, but the history "
            "has ratings of zero or less. Drop those rows."
        )
    wider = catalog.with_ids(new.ids)
    new = new.reindexed(wider.ids)
    keys = np.append(wider.keys, new.keys)
    values = np.append(wider.pairs.data, new.pairs.data) if catalog.rated else np.ones(len(keys))
    order = np.argsort(keys, kind="stable")
    repeats = np.flatnonzero(np.diff(keys[order]) == 0)
    dropped, times = order[repeats], None
    if wider.times is not None:
        now = np.full(new.pairs.nnz, wider.times.max())
        times = np.append(wider.times, now if new.times is None else new.times)
        added = order[repeats + 1]
        dropped = np.where(times[added] < times[dropped], added, dropped)
        times = np.delete(times, dropped)
    return wider.with_entries(np.delete(keys, dropped), np.delete(values, dropped), times)


def _with_features(catalog: Catalog, given: Sequence[Any]) -> Catalog:
    """Add each side's features, which may be as the caller gave them or already read."""
    for side in (side for side in SIDES if given[side] is not None):
        table, noun = given[side], NOUNS[side]
        if (old := catalog.features[side]) is None:
            raise InputError(f"The model was fitted without {noun}_features, so it cannot use any.")
        if not isinstance(table, FeatureTable):
            table = read_features(table, catalog.ids[side], catalog.columns.get(noun), old.labels)
        if len(unused := table.labels[~table.labels.isin(old.labels)]):
            message = f"The fit's {noun}_features lack {listing(unused)}, so these are ignored."
            warnings.warn(message, DataWarning, stacklevel=4)
        catalog = catalog.with_ids([table.ids if s == side else catalog.ids[s] for s in SIDES])
        ids, features = catalog.ids[side], list(catalog.features)
        features[side] = old.padded(len(ids)).updated(table.reindexed(ids))
        catalog = replace(catalog, features=features)
    return catalog
