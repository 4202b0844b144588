"""From what users pass to checked tables, keyed by (row set, column set)."""

import sys
from collections.abc import Hashable, Mapping, Sequence
from itertools import product
from typing import Any, TypeAlias

import pandas as pd

from linkedmf.core.errors import InputError, listing, quote
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.inputs.alignment import (
    check_grouped,
    group_positions,
    groups_by_label,
    joined_labels,
    spelled_alike,
)
from linkedmf.core.inputs.tables import NOUNS, Table, as_table, labelled_table

Key: TypeAlias = tuple[Hashable, Hashable]
Tables: TypeAlias = dict[Key, Table | None]

UNNAMED = "all"


def grid_tables(blocks: Any) -> Tables:
    """Read a dict of blocks, a nested list of them, one table, an AnnData or a MuData."""
    if is_mudata(blocks):
        return mudata_tables(blocks, None, None)[0]
    if is_anndata(blocks):
        return anndata_tables(blocks, None, None, None)
    if isinstance(blocks, list | tuple):
        blocks = _nested(blocks)
    if not isinstance(blocks, Mapping):
        return {(UNNAMED, UNNAMED): as_table(blocks, "the data")}
    for key in blocks:
        if not isinstance(key, tuple) or len(key) != len(NOUNS):
            raise InputError(
                f"Each key must be a pair (row set, column set); got {key!r}. For a dict with one "
                "name for each table, use LinkedMatrices.vertical or LinkedMatrices.horizontal."
            )
    return {
        key: None if block is None else as_table(block, f"block {quote(key)}")
        for key, block in blocks.items()
    }


def vertical_tables(given: Any, groups: Any) -> tuple[Tables, dict[Hashable, pd.Index]]:
    """Read tables that share samples. Also returns each column set's samples."""
    tables = _named(given, "row set")
    tables = dict(zip(tables, spelled_alike(list(tables.values()), COLS), strict=True))
    samples = joined_labels(list(tables.values()), COLS)
    if groups is None:
        return {(name, UNNAMED): table for name, table in tables.items()}, {UNNAMED: samples}
    cohorts = group_positions(groups_by_label(groups, list(tables.values()), samples))
    col_sets = {cohort: samples[positions] for cohort, positions in cohorts.items()}
    blocks: Tables = {}
    for name, table in tables.items():
        for cohort, labels in col_sets.items():
            positions = table.labels[COLS].get_indexer(labels)
            found = positions[positions >= 0]
            blocks[name, cohort] = table.part(None, found) if len(found) else None
    return blocks, col_sets


def horizontal_tables(given: Any) -> Tables:
    """Read tables that share features."""
    return {(UNNAMED, name): table for name, table in _named(given, "column set").items()}


def anndata_tables(
    adata: Any, row_sets: str | None, col_sets: str | None, layer: str | None
) -> Tables:
    """Read an AnnData, split by a column of `var` and one of `obs`."""
    if not is_anndata(adata):
        raise InputError(f"Expected an AnnData; got {type(adata).__name__}.")
    features, samples = _split(adata.var, row_sets, ROWS), _split(adata.obs, col_sets, COLS)
    table = anndata_table(adata, layer)
    pairs = product(features, samples)
    return grid_tables({(a, b): table.part(features[a], samples[b]) for a, b in pairs})


def mudata_tables(
    mdata: Any, col_sets: str | None, layer: Any
) -> tuple[Tables, dict[Hashable, pd.Index]]:
    """Read a MuData's modalities, split by a column of `obs`. Also returns each set's samples."""
    if not is_mudata(mdata):
        raise InputError(f"Expected a MuData; got {type(mdata).__name__}.")
    layers = layer if isinstance(layer, Mapping) else dict.fromkeys(mdata.mod, layer)
    if unknown := [name for name in layers if name not in mdata.mod]:
        raise InputError(
            f"The MuData has no modality {listing(unknown)}; it has {listing(mdata.mod)}."
        )
    modalities = {
        name: anndata_table(adata, layers.get(name), f"modality {name!r}")
        for name, adata in mdata.mod.items()
    }
    groups = None
    if col_sets is not None:
        holders = [part.obs for part in (mdata, *mdata.mod.values()) if col_sets in part.obs]
        if not holders:
            raise InputError(
                f"No obs of the MuData has a column {col_sets!r}. Its top-level obs has: "
                f"{listing(mdata.obs.columns) or 'none'}."
            )
        groups = pd.concat([obs[col_sets].dropna() for obs in holders])
        groups = groups[~groups.index.duplicated()]
    return vertical_tables(modalities, groups)


def anndata_table(adata: Any, layer: str | None, name: str = "AnnData") -> Table:
    """Return an AnnData's values as features × samples, without reading those on disk."""
    labels = adata.var_names, adata.obs_names
    return labelled_table(anndata_values(adata, layer, name), labels, f"the {name}", transpose=True)


def anndata_values(adata: Any, layer: str | None, name: str) -> Any:
    """Return an AnnData's X, or a layer."""
    layers = [key for key in adata.layers if key is not None]  # anndata may list X under None
    values = adata.layers[layer] if layer in layers else adata.X if layer is None else None
    if values is None:
        place = "X" if layer is None else f"layer {layer!r}"
        raise InputError(f"The {name} has no {place}. Its layers are: {listing(layers) or 'none'}.")
    return values


def _split(annotation: pd.DataFrame, column: str | None, side: int) -> dict[Hashable, Any]:
    if column is None:
        return {UNNAMED: None}
    if not isinstance(column, str) or column not in annotation.columns:
        raise InputError(
            f"The AnnData's {('var', 'obs')[side]} has no column {column!r}. "
            f"Its columns are: {listing(annotation.columns) or 'none'}."
        )
    check_grouped(annotation[column], f"the AnnData's column {column!r}", side)
    return group_positions(annotation[column])


def _named(given: Any, kind: str) -> dict[Hashable, Table]:
    if not isinstance(given, Mapping | list | tuple) or not given:
        raise InputError(
            f"Expected a dict or a list with one table for each {kind}; got {type(given).__name__}"
            f"{' with none' if isinstance(given, Mapping | list | tuple) else ''}."
        )
    items = given.items() if isinstance(given, Mapping) else enumerate(given)
    return {name: as_table(table, f"{kind} {quote(name)}") for name, table in items}


def _nested(rows: Sequence[Any]) -> dict[Key, Any]:
    if not all(isinstance(row, list | tuple) and len(row) == len(rows[0]) for row in rows):
        raise InputError(
            "A grid is a list of rows, each a list with as many blocks as the others and None for "
            "an absent one. For a flat list, use LinkedMatrices.vertical or .horizontal."
        )
    return {(i, j): block for i, row in enumerate(rows) for j, block in enumerate(row)}


def is_anndata(given: Any) -> bool:
    """Whether `given` is an AnnData, without importing the package."""
    anndata = sys.modules.get("anndata")  # it is loaded if `given` is one
    return anndata is not None and isinstance(given, anndata.AnnData)


def is_mudata(given: Any) -> bool:
    """Whether `given` is a MuData, without importing the package."""
    mudata = sys.modules.get("mudata")
    return mudata is not None and isinstance(given, mudata.MuData)
