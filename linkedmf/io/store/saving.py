"""The saved format: one HDF5 file, with no pickle."""

import json
import os
from typing import Any

import h5py
import numpy as np

from linkedmf.core.errors import InputError
from linkedmf.io.hdf5 import new_hdf5
from linkedmf.io.store.codec import Encoder, decoded
from linkedmf.io.store.saved_types import is_saved

FORMAT, VERSION = "linkedmf", 1
CHUNK_CELLS = 2**17


def save(result: Any, path: str | os.PathLike[str]) -> None:
    """Save data, a fit, an imputation, an imputer, a hold-out or a recommender.

    The file holds the data that the result came from. It replaces `path` only once it is whole.

    Examples
    --------
    >>> import tempfile, linkedmf as lmf
    >>> fit = lmf.ev_bidifac(lmf.simulate([200, 100], 50).data)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lmf.save(fit, f"{folder}/fit.h5")
    ...     lmf.load(f"{folder}/fit.h5").scores.equals(fit.scores)
    True
    """
    if not is_saved(result):
        raise InputError(
            "save takes one of the package's objects, and then a path; got "
            f"{type(result).__name__}."
        )
    encoder = Encoder()
    manifest = json.dumps(encoder(result), allow_nan=False, separators=(",", ":"))
    with new_hdf5(path, libver=("v110", "v110")) as file:
        file.attrs.update(
            format=np.bytes_(FORMAT), version=VERSION, kind=np.bytes_(type(result).__name__)
        )
        _store(file, "manifest", np.frombuffer(manifest.encode("ascii"), np.uint8))
        arrays = file.create_group("arrays")
        for number, array in enumerate(encoder.arrays):
            _store(arrays, str(number), array)


def load(path: str | os.PathLike[str]) -> Any:
    """Return what `save` wrote. A file that is damaged, or from a newer release, is an error."""
    try:
        with h5py.File(path, "r") as file:
            if file.attrs.get("format") != FORMAT.encode():
                raise InputError(f"{path} is an HDF5 file, but lmf.save did not write it.")
            if (version := int(file.attrs["version"])) > VERSION:
                raise InputError(
                    f"{path} has version {version} of the format, and this release reads up to "
                    f"{VERSION}. Upgrade linkedmf."
                )
            arrays = [_stored(file["arrays"], str(number)) for number in range(len(file["arrays"]))]
            return decoded(json.loads(_stored(file, "manifest").tobytes()), arrays)
    except (InputError, MemoryError):
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read {path}: {os.strerror(error.errno or 0)}.") from error
    except Exception as error:  # damage shows as many kinds of error
        raise InputError(
            f"Cannot load {path}: it is cut short or damaged, or lmf.save did not write it "
            f"({error})."
        ) from error


def _store(group: h5py.Group, name: str, array: np.ndarray) -> None:
    """Write an array with checksums, which need chunks."""
    if not array.size or not array.ndim:
        group.create_dataset(name, data=array)
        return
    pieces = -(-array.size // CHUNK_CELLS)
    chunks = (-(-len(array) // pieces), *array.shape[1:])
    group.create_dataset(name, data=array, chunks=chunks, fletcher32=True)


def _stored(group: h5py.Group, name: str) -> np.ndarray:
    """Read an array, unless it points outside the file or claims more than the file holds."""
    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"array {name} is absent")
    dataset = group[name]
    if dataset.external or dataset.is_virtual or dataset.id.get_storage_size() < dataset.nbytes:
        raise ValueError(f"array {name} is incomplete")
    return np.asarray(dataset[()])
