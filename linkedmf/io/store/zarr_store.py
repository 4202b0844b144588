"""Grids in zarr stores, which are written and read in chunks."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from linkedmf.core.errors import InputError
from linkedmf.core.extras import extra
from linkedmf.core.grid.linked import LinkedMatrices, as_linked
from linkedmf.core.inputs.tables import from_disk
from linkedmf.io.atomic import replacing
from linkedmf.io.store.codec import Encoder, decoded
from linkedmf.io.tables.files import reading
from linkedmf.linalg.storage.chunked import Chunked, as_slices
from linkedmf.linalg.storage.values import Chunk, dense

FORMAT, VERSION = "linkedmf", 1


def write_zarr(data: Any, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a grid, such as `fit.signal()` or imputed values, a chunk at a time.

    Dask's workers write what they compute, so `path` must be one that they all can reach. The store
    appears only once it is whole. `overwrite` allows it to replace one that this function wrote.
    """
    zarr, data, target = extra("zarr", "dask"), as_linked(data), Path(path).resolve()
    if target.exists() and not (overwrite and _opened(target).attrs.get("format") == FORMAT):
        raise InputError(f"{path} exists. overwrite=True replaces it, if write_zarr wrote it.")
    encoder = Encoder()
    attributes = {"format": FORMAT, "version": VERSION, "axes": encoder(data.axes)}
    with replacing(path, folder=True) as staged:
        group = zarr.create_group(staged, attributes=attributes | {"arrays": len(encoder.arrays)})
        for number, labels in enumerate(encoder.arrays):
            group.create_array(f"labels_{number}", data=labels)
        for i, j in np.ndindex(len(data.row_sets), len(data.col_sets)):
            if data.blocks[i][j] is not None:
                _write_block(
                    group, f"block_{i}_{j}", data.chunked(i, j), int(data.shape[1] > data.shape[0])
                )


def read_zarr(path: str | os.PathLike[str]) -> Any:
    """Open a store without reading its values: a grid from `write_zarr`, or an AnnData's."""
    group = _opened(Path(path).resolve())
    with reading(Path(path), "a zarr store"):
        return _lazily(group, path)


def _lazily(group: Any, path: object) -> Any:
    if group.attrs.get("encoding-type") == "anndata":
        anndata = extra("anndata", "anndata")

        def lazy(element: Any) -> Any:
            return from_disk(
                element if hasattr(element, "shape") else anndata.io.sparse_dataset(element)
            )

        return anndata.AnnData(
            lazy(group["X"]) if "X" in group else None,
            *(anndata.io.read_elem(group[name]) for name in ("obs", "var")),
            layers={name: lazy(own) for name, own in group["layers"].members()}
            if "layers" in group
            else None,
        )
    if group.attrs.get("format") != FORMAT:
        raise InputError(f"{path} is a zarr store, but of neither lmf.write_zarr nor an AnnData.")
    if group.attrs["version"] > VERSION:
        raise InputError(f"{path} is from a newer release. Upgrade linkedmf.")
    labels = [group[f"labels_{number}"][...] for number in range(group.attrs["arrays"])]

    def block(i: int, j: int) -> Chunked | None:
        name = f"block_{i}_{j}"
        return Chunked.of(from_disk(group[name])) if name in group else None

    return LinkedMatrices.build(decoded(group.attrs["axes"], labels), block)


def _opened(path: Path) -> Any:
    try:
        return extra("zarr", "dask").open_group(path, mode="r")
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a zarr store of several arrays: {error}") from error


def _write_block(group: Any, name: str, values: Chunked, long: int) -> None:
    regions = replace(values, sparse=False).regions(long)
    # A chunk that is lost would read as its fill value, so that is a hole and not a zero.
    fill = np.nan if values.dtype.kind == "f" else None
    fast = extra("zarr.codecs", "dask").BloscCodec(cname="lz4", shuffle="shuffle")
    chunks = tuple(map(len, regions[0]))
    array = group.create_array(
        name,
        shape=values.shape,
        dtype=values.dtype,
        chunks=chunks,
        fill_value=fill,
        compressors=fast,
    )
    for _ in values.results(
        values.call(partial(_write, array, as_slices(at)), values.plan(*at)) for at in regions
    ):
        pass


def _write(array: Any, at: tuple[slice, slice], chunk: Chunk) -> None:
    array[at] = dense(chunk)
