"""Between a plain tree and the groups, datasets and attributes of an HDF5 file.

`encode` reduces a tree to nodes, which mirror the file. A node is a dict: its scalars are
attributes, its dicts are its members, and it is a dataset if it has an array under `VALUES`.
"""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from linkedmf.io.store import labels

Tree: TypeAlias = dict[str, Any]
Node: TypeAlias = dict[str, Any]

# Neither is an identifier, so neither can be a key of a tree.
VALUES, STORED_AS = ".", "stored-as"
CHUNK_CELLS = 2**17  # 1 MiB of doubles, which is the size of HDF5's chunk cache
SPARSE_PARTS = ("data", "indices", "indptr", "shape")


def encode(value: Any) -> Any:
    """Return the node, or the scalar, that stands for part of a tree."""
    value = value.item() if isinstance(value, np.generic) else value
    fits = isinstance(value, int) and value.bit_length() < 64
    if value is None or fits or isinstance(value, float) or labels.is_text(value):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in labels.NUMBERS:
        return {VALUES: value}
    if isinstance(value, np.ndarray):
        return encode(pd.Index(value, dtype=object, tupleize_cols=False)) | {STORED_AS: "objects"}
    if isinstance(value, pd.Index):
        values, attributes = labels.encode_labels(value)
        values = _text_array(values) if isinstance(values, list) else values
        return {VALUES: values, STORED_AS: "labels", **attributes}
    if isinstance(value, Mapping) and all(map(_is_name, value)):
        return {key: encode(part) for key, part in value.items()}
    if isinstance(value, list):
        return {str(at): encode(part) for at, part in enumerate(value)} | {STORED_AS: "list"}
    if sparse.issparse(value):
        parts: Tree = {part: np.asarray(getattr(value, part)) for part in SPARSE_PARTS}
        return encode(parts) | {STORED_AS: value.format}
    if isinstance(value, pd.Series):
        parts = {"index": value.index, "values": pd.Index(value, tupleize_cols=False)}
        return encode(parts) | {STORED_AS: "series"}
    if isinstance(value, pd.DataFrame):
        columns = [pd.Index(column, tupleize_cols=False) for _, column in value.items()]
        parts = {"index": value.index, "columns": value.columns, "values": columns}
        return encode(parts) | {STORED_AS: "table"}
    return {VALUES: _text_array([labels.to_json(value)]), STORED_AS: "json"}


def decode(node: Any) -> Any:
    """Undo `encode`."""
    if not isinstance(node, dict):
        return node
    stored_as = node.get(STORED_AS)
    if VALUES in node:
        values = node[VALUES]
        if values.dtype.kind == "S":
            values = [text.decode() for text in values.tolist()]
        if stored_as in ("labels", "objects"):
            index = labels.decode_labels(values, node)
            return index if stored_as == "labels" else index.to_numpy(object, copy=True)
        return labels.from_json(values[0]) if stored_as == "json" else values
    parts = {key: decode(part) for key, part in node.items() if key != STORED_AS}
    match stored_as:
        case "list":
            return [parts[str(at)] for at in range(len(parts))]
        case "csr" | "csc":
            return sparse_matrix(stored_as, *(parts[part] for part in SPARSE_PARTS))
        case "series":
            return pd.Series(parts["values"], parts["index"])
        case "table":
            return table(parts["index"], parts["columns"], parts["values"])
    return parts


def sparse_matrix(layout: str, data: Any, indices: Any, indptr: Any, shape: Any) -> Any:
    """Build a "csr" or "csc" matrix and check its indices, which the kernels take on trust."""
    build = sparse.csr_array if layout == "csr" else sparse.csc_array
    matrix = build((data, indices, indptr), shape=tuple(shape))
    matrix.check_format(full_check=True)
    return matrix


def table(index: pd.Index, columns: pd.Index, values: Sequence[pd.Index]) -> pd.DataFrame:
    """Build a table in which each column keeps its dtype."""
    frame = pd.DataFrame(dict(enumerate(map(pd.Series, values))), range(len(index)))
    return frame.set_axis(index).set_axis(columns, axis=1)


def checksum(node: Any, path: str = "") -> int:
    """Add up the CRC-32 of every name, shape and value under a node, in any order."""
    if isinstance(node, dict):
        return sum(checksum(part, f"{path}/{key}") for key, part in node.items()) % 2**32
    if not isinstance(node, np.ndarray):
        return zlib.crc32(f"{path} {node}".encode())
    header = zlib.crc32(f"{path} {node.dtype.str} {node.shape}".encode())
    return zlib.crc32(np.ascontiguousarray(node).ravel().view(np.uint8).data, header)


def write_node(place: Any, node: Node) -> None:
    """Write a node's attributes and members into an HDF5 group or dataset."""
    for name, part in node.items():
        if isinstance(part, dict) and VALUES in part:
            write_node(_write_array(place, name, part[VALUES]), part)
        elif isinstance(part, dict):
            write_node(place.create_group(name, track_order=True), part)
        elif isinstance(part, str):
            place.attrs[name] = _text_array([part]).reshape(())
        elif name != VALUES:
            place.attrs[name] = h5py.Empty("i1") if part is None else part


def read_attributes(place: Any) -> Node:
    """Return the attributes of an HDF5 group or dataset as Python's scalars."""
    node = {}
    for name, value in place.attrs.items():
        value = value.item() if isinstance(value, np.generic) else value
        value = value.decode() if isinstance(value, bytes) else value
        node[name] = None if isinstance(value, h5py.Empty) else value
    return node


def read_node(place: Any) -> Node:
    """Undo `write_node`. Raise OSError for a link, or an array that is not wholly in the file."""
    node = read_attributes(place)
    if h5py.h5o.get_info(place.id).rc > 1:
        raise OSError(f"{place.name} has several names")
    if isinstance(place, h5py.Dataset):
        elsewhere = place.external or place.is_virtual or place.dtype.kind not in "biufS"
        if elsewhere or place.id.get_storage_size() < place.nbytes:
            raise OSError(f"{place.name} is incomplete")
        return node | {VALUES: np.asarray(place[()])}
    for name in place:
        if not isinstance(place.get(name, getlink=True), h5py.HardLink):
            raise OSError(f"{name} is a link")
        node[name] = read_node(place[name])
    return node


def _is_name(key: object) -> bool:
    return isinstance(key, str) and key.isidentifier()


def _text_array(texts: Sequence[str]) -> np.ndarray:
    """Return UTF-8 strings of one length, since HDF5 has no checksum for those that vary."""
    array: np.ndarray = np.array([text.encode() for text in texts], "S")
    return np.asarray(array.view(h5py.string_dtype(length=array.itemsize)))


def _write_array(group: h5py.Group, name: str, array: np.ndarray) -> h5py.Dataset:
    """Write an array with Fletcher-32 checksums, which need chunks."""
    if not array.size or not array.ndim:
        return group.create_dataset(name, data=array)
    pieces = -(-array.size // CHUNK_CELLS)
    chunks = (-(-len(array) // pieces), *array.shape[1:])
    return group.create_dataset(name, data=array, chunks=chunks, fletcher32=True)
