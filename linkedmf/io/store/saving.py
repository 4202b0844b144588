"""Saving and loading: one HDF5 file of named groups, with no pickle."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, overload

import h5py

from linkedmf import __version__
from linkedmf.core.errors import InputError
from linkedmf.io.hdf5 import new_hdf5
from linkedmf.io.store import tree
from linkedmf.io.store.kinds import REGISTRY, kind_named, name_for
from linkedmf.io.store.version1 import decode_manifest

if TYPE_CHECKING:
    from linkedmf import Decomposition, Holdout, Imputation, LinkedImputer, LinkedMatrices
    from linkedmf.recommend import FactorizationMachine, Recommender

Saved: TypeAlias = (
    "LinkedMatrices | Decomposition | Imputation | LinkedImputer | Holdout | Recommender[Any] "
    "| FactorizationMachine"
)
FilePath: TypeAlias = str | os.PathLike[str]
Result = TypeVar("Result")

FORMAT, VERSION = "linkedmf", 2
# What h5py raises on a damaged file, and what a changed manifest of version 1 leads to.
MALFORMED = (OSError, RuntimeError, ValueError, TypeError, LookupError, ArithmeticError)


def save(result: Saved, path: FilePath, *, data: bool = True) -> None:
    """Save data, a fit, an imputation, an imputer, a hold-out or a recommender.

    The file is HDF5, and h5py or R can read it. It replaces `path` only once it is whole.

    Parameters
    ----------
    result : LinkedMatrices, Decomposition, Imputation, LinkedImputer, Holdout or Recommender
        What to save.
    path : str or path-like
        The file to write.
    data : bool, default True
        Whether the file holds the values that the result came from. A fit that is saved without
        them keeps its tables, `signal`, `fitted` and `transform`.

    Examples
    --------
    >>> import tempfile, linkedmf as lmf
    >>> fit = lmf.ev_bidifac(lmf.simulate([200, 100], 50).data)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lmf.save(fit, f"{folder}/fit.h5", data=False)
    ...     lmf.load(f"{folder}/fit.h5").scores.equals(fit.scores)
    True
    """
    name = name_for(base.__name__ for base in type(result).__mro__)
    if name is None or not isinstance(result, (kind := kind_named(name)).type):
        raise InputError(
            "save takes one of the package's objects, and then a path; got "
            f"{type(result).__name__}."
        )
    if not (write := kind.write if data else kind.write_without_data):
        raise InputError(
            f"data=False is for a fit. This {type(result).__name__} cannot work without its data."
        )
    root = {"format": FORMAT, "version": VERSION, "package_version": __version__, "kind": name}
    root |= write(result)
    for extra, group in _extras(root):
        group["version"] = kind_named(extra).version
    nodes = tree.encode(root)
    # HDF5 1.10 is the oldest layout with checksums on all of the file's own structure.
    with new_hdf5(path, libver=("v110", "v110")) as file:
        tree.write_node(file, nodes | {"checksum": tree.checksum(nodes)})


@overload
def load(path: FilePath, *, kind: None = None) -> Saved: ...
@overload
def load(path: FilePath, *, kind: type[Result]) -> Result: ...
def load(path: FilePath, *, kind: type[Result] | None = None) -> "Saved | Result":
    """Load what `save` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : str or path-like
        The file to read.
    kind : type, optional
        The class that you expect, such as `lmf.Decomposition`. An editor then knows the result's
        type, and a file that holds anything else is an error.

    Returns
    -------
    LinkedMatrices, Decomposition, Imputation, LinkedImputer, Holdout or Recommender
        What was saved.

    Raises
    ------
    InputError
        If the file is damaged, or is from a newer release. The message says which.

    Examples
    --------
    >>> import tempfile, linkedmf as lmf
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lmf.save(lmf.simulate([200, 100], 50).data, f"{folder}/data.h5")
    ...     lmf.load(f"{folder}/data.h5", kind=lmf.LinkedMatrices).shape
    (300, 50)
    """
    with _reading(path), h5py.File(path, "r") as file:
        header = tree.read_attributes(file)
        if header.get("format") != FORMAT:
            raise InputError(f"{path} is an HDF5 file, but lmf.save did not write it.")
        check_version(path, "the format", header["version"], VERSION)
        nodes = tree.read_node(file)
    result: Saved = _load_version_1(nodes, path) if header["version"] == 1 else _load(nodes, path)
    if kind is not None and not isinstance(result, kind):
        raise InputError(f"{path} holds a {type(result).__name__}, but kind is {kind!r}.")
    return result


def check_version(path: FilePath, part: str, version: int, newest: int) -> None:
    """Raise if part of a file has a version that this release cannot read."""
    if version > newest:
        raise InputError(
            f"{path} is from a newer release: it has version {version} of {part}, and this release "
            f"reads up to {newest}. Upgrade linkedmf."
        )


def _load(nodes: tree.Node, path: FilePath) -> Any:
    """Build a result. A file that passes its checksum is sound, so later errors are not caught."""
    with _reading(path):
        if (name := nodes["kind"]) not in REGISTRY:
            raise InputError(
                f"{path} is from a newer release: this one has no {name!r}. Upgrade linkedmf."
            )
        versions = {extra: int(group["version"]) for extra, group in _extras(nodes)}
    for extra, version in versions.items():
        check_version(path, f"/extras/{extra}", version, kind_named(extra).version)
    if nodes.pop("checksum", None) != tree.checksum(nodes):
        raise InputError(f"Cannot load {path}: it is damaged, or was changed after it was saved.")
    return kind_named(name).read(tree.decode(nodes))


def _load_version_1(nodes: tree.Node, path: FilePath) -> Any:
    try:
        arrays = [nodes["arrays"][str(at)][tree.VALUES] for at in range(len(nodes["arrays"]))]
        manifest = json.loads(nodes["manifest"][tree.VALUES].tobytes())
        old = decode_manifest(manifest, arrays)
        if (name := name_for([old["class"]])) is None:
            raise KeyError(old["class"])
        root = kind_named(name).migrate(old)
        for _, group in _extras(root):
            group.setdefault("version", 1)
        return kind_named(name).read(root)
    except (*MALFORMED, AttributeError) as error:
        # Version 1 has no checksum of the whole, so an edit cannot be told from a fault of ours.
        raise InputError(
            f"Cannot load {path}, though its bytes are intact ({error!r}). Either lmf.save did not "
            "write it as it is now, or this is a bug in linkedmf."
        ) from error


def _extras(root: tree.Tree) -> list[tuple[str, tree.Tree]]:
    """Return the groups under /extras that belong to a registered kind."""
    return [(name, root["extras"][name]) for name in root.get("extras", ()) if name in REGISTRY]


@contextmanager
def _reading(path: FilePath) -> Iterator[None]:
    """Report a failure to read the file's bytes as damage."""
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read {path}: {os.strerror(error.errno or 0)}.") from error
    except MALFORMED as error:
        raise InputError(
            f"Cannot load {path}: it is cut short or damaged, or lmf.save did not write it "
            f"({error})."
        ) from error
