"""Grids in zarr stores, which are written and read in chunks."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from linkedmf import __version__
from linkedmf.core.errors import InputError
from linkedmf.core.extras import extra
from linkedmf.core.grid.linked import LinkedMatrices, as_linked
from linkedmf.core.inputs.tables import from_disk
from linkedmf.io.atomic import replacing
from linkedmf.io.store.grids import read_axes, write_axes
from linkedmf.io.store.labels import decode_labels, encode_labels, from_json, to_json
from linkedmf.io.store.saving import FORMAT, FilePath, check_version
from linkedmf.io.store.tree import Tree
from linkedmf.io.store.version1 import SETS, decode_manifest, migrate_axes
from linkedmf.io.tables.files import reading
from linkedmf.linalg.storage.chunked import Chunked, as_slices
from linkedmf.linalg.storage.values import Chunk, dense

if TYPE_CHECKING:
    from anndata import AnnData  # type: ignore[import-untyped]

VERSION = 2


def write_zarr(data: Any, path: FilePath, *, overwrite: bool = False) -> None:
    """Write a grid, such as `fit.signal()` or imputed values, a chunk at a time.

    The store appears only once it is whole.

    Parameters
    ----------
    data : LinkedMatrices, DataFrame, array, AnnData or MuData
        The grid to write.
    path : str or path-like
        The store's folder. Dask's workers write what they compute, so they must all reach it.
    overwrite : bool, default False
        Whether to replace a store that this function wrote. Nothing else is ever replaced.

    Examples
    --------
    >>> import tempfile, linkedmf as lmf
    >>> fit = lmf.ev_bidifac(lmf.simulate([200, 100], 50).data)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lmf.write_zarr(fit.signal(), f"{folder}/signal.zarr")
    """
    zarr, data, target = extra("zarr", "dask"), as_linked(data), Path(path).resolve()
    if target.exists() and not (overwrite and _opened(target).attrs.get("format") == FORMAT):
        raise InputError(f"{path} exists. overwrite=True replaces it, if write_zarr wrote it.")
    header = {"format": FORMAT, "version": VERSION, "package_version": __version__}
    long = int(data.shape[1] > data.shape[0])
    with replacing(path, folder=True) as staged:
        group = zarr.create_group(staged)
        group.attrs.put(header | _write_labels(group, write_axes(data.axes)))
        for i, j in np.ndindex(len(data.row_sets), len(data.col_sets)):
            if data.blocks[i][j] is not None:
                _write_block(group, f"block_{i}_{j}", data.chunked(i, j), long)


def read_zarr(path: FilePath) -> "LinkedMatrices | AnnData":
    """Open a zarr store without reading its values, which are then read in chunks at each use.

    Parameters
    ----------
    path : str or path-like
        A store from `write_zarr`, of this release or an earlier one, or the store of an AnnData.

    Returns
    -------
    LinkedMatrices or AnnData
        Whichever was written. An AnnData has its `X`, `layers`, `obs` and `var`.

    Examples
    --------
    >>> import tempfile, linkedmf as lmf
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lmf.write_zarr(lmf.simulate([200, 100], 50).data, f"{folder}/data.zarr")
    ...     lmf.read_zarr(f"{folder}/data.zarr").shape
    (300, 50)
    """
    group = _opened(Path(path).resolve())

    def block(i: int, j: int) -> Chunked | None:
        name = f"block_{i}_{j}"
        return Chunked.of(from_disk(group[name])) if name in group else None

    with reading(Path(path), "a zarr store"):
        if group.attrs.get("encoding-type") == "anndata":
            return _read_anndata(group)
        if group.attrs.get("format") != FORMAT:
            raise InputError(f"{path} is a zarr store, but not from write_zarr or of an AnnData.")
        check_version(path, "the format", group.attrs["version"], VERSION)
        return LinkedMatrices.build(read_axes(_read_labels(group)), block)


def _read_anndata(group: Any) -> "AnnData":
    anndata = extra("anndata", "anndata")

    def lazy(matrix: Any) -> Any:
        return from_disk(matrix if hasattr(matrix, "shape") else anndata.io.sparse_dataset(matrix))

    layers = group["layers"].members() if "layers" in group else ()
    adata: AnnData = anndata.AnnData(
        lazy(group["X"]) if "X" in group else None,
        *(anndata.io.read_elem(group[name]) for name in ("obs", "var")),
        layers={name: lazy(layer) for name, layer in layers},
    )
    return adata


def _write_labels(group: Any, axes: Tree) -> Tree:
    """Write numeric labels as arrays, and return the attributes that hold all the rest."""
    for sets, noun in SETS:
        for at, entry in enumerate(axes[sets]):
            values, attributes = encode_labels(entry[noun])
            if isinstance(values, list):
                attributes["values"] = values
            else:
                group.create_array(f"{noun}_{at}", data=values)
            entry |= {"name": to_json(entry["name"]), noun: attributes}
    return axes


def _read_labels(group: Any) -> Tree:
    """Undo `_write_labels`, or migrate the labels of version 1."""
    axes: Tree = group.attrs.asdict()
    if axes["version"] == 1:
        arrays = [group[f"labels_{at}"][...] for at in range(axes["arrays"])]
        return migrate_axes(decode_manifest(axes["axes"], arrays))
    for sets, noun in SETS:
        for at, entry in enumerate(axes[sets]):
            values = entry[noun].get("values") or group[f"{noun}_{at}"][...]
            entry |= {"name": from_json(entry["name"]), noun: decode_labels(values, entry[noun])}
    return axes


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
    codec = extra("zarr.codecs", "dask").BloscCodec(cname="lz4", shuffle="shuffle")
    chunks = tuple(map(len, regions[0]))
    array = group.create_array(
        name,
        shape=values.shape,
        dtype=values.dtype,
        chunks=chunks,
        fill_value=fill,
        compressors=codec,
    )
    for _ in values.results(
        values.call(partial(_write, array, as_slices(at)), values.plan(*at)) for at in regions
    ):
        pass


def _write(array: Any, at: tuple[slice, slice], chunk: Chunk) -> None:
    array[at] = dense(chunk)
