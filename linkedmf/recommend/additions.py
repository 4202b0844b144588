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
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.described import Described, described
from linkedmf.recommend.features import Features
from linkedmf.recommend.ids import NOUNS, USER
from linkedmf.recommend.interactions import interactions, unlinked


def added(
    catalog: Catalog, history: Any, features: Sequence[Any], *, needs_ratings: bool
) -> tuple[Catalog, Ints]:
    """Return the larger catalogue, and the positions of the users who have new interactions."""
    changed = np.zeros(0, np.intp)
    if history is not None:
        history = _as_interactions(history, catalog)
        new = Catalog.of(history)
        if needs_ratings and not new.rated:
            raise InputError(
                "The model predicts ratings, so the history needs them, as in the fit's column "
                f"{listing([catalog.columns.get('rating', 'rating')])}."
            )
        catalog = _with_pairs(catalog, new)
        changed = np.sort(catalog.ids[USER].get_indexer(new.ids[USER][new.counts[USER] > 0]))
        for side, own in enumerate(unlinked(history)[2]):
            catalog = _with_features(catalog, side, own) if own else catalog
    for side, given in enumerate(features):
        if given is not None:
            column, labels = catalog.columns.get(NOUNS[side]), _features(catalog, side).labels
            catalog = _with_features(
                catalog, side, described(given, catalog.ids[side], column, labels)
            )
    return catalog, changed


def _as_interactions(history: Any, catalog: Catalog) -> LinkedMatrices:
    if isinstance(history, LinkedMatrices):
        return history
    if not isinstance(history, pd.DataFrame):
        return interactions(history)
    names = {}
    for role, name in ({noun: noun for noun in NOUNS} | dict(catalog.columns)).items():
        if found := [each for each in (name, role) if each in history.columns]:
            names[role] = found[0]
    return interactions(history, **names)


def _with_pairs(catalog: Catalog, new: Catalog) -> Catalog:
    """A pair that both have is taken from `new`, unless its time there is earlier."""
    if new.rated and not catalog.rated and (new.pairs.data <= 0).any():
        raise InputError(
            "The model was fitted on implicit data, where every row is a choice, but the history "
            "has ratings of zero or less. Drop those rows."
        )
    wider = catalog.with_ids(new.ids)
    placed = new.placed(wider.ids)
    keys = np.append(wider.keys, placed.keys)
    values = np.append(
        wider.pairs.data, placed.pairs.data if catalog.rated else np.ones(new.pairs.nnz)
    )
    order, times = np.argsort(keys, kind="stable"), None
    if wider.times is not None:
        now = np.full(new.pairs.nnz, wider.times.max())
        times = np.append(wider.times, now if placed.times is None else placed.times)
    repeats = np.flatnonzero(np.diff(keys[order]) == 0)
    old, later = order[repeats], order[repeats + 1]
    kept = np.delete(
        np.arange(len(keys)),
        old if times is None else np.where(times[later] < times[old], later, old),
    )
    return wider.holding(keys[kept], values[kept], None if times is None else times[kept])


def _features(catalog: Catalog, side: int) -> Features:
    if (own := catalog.features[side]) is None:
        raise InputError(
            f"The model was fitted without {NOUNS[side]}_features, so it cannot use any."
        )
    return own


def _with_features(catalog: Catalog, side: int, given: Described) -> Catalog:
    ids = list(catalog.ids)
    ids[side] = given.ids
    wider = catalog.with_ids(ids)
    own, features = _features(wider, side), list(wider.features)
    if len(unused := given.labels[~given.labels.isin(own.labels)]):
        message = f"The fit's {NOUNS[side]}_features lack {listing(unused)}, so these are ignored."
        warnings.warn(message, DataWarning, stacklevel=4)
    features[side] = own.updated(given.on(wider.ids[side]))
    return replace(wider, features=features)
