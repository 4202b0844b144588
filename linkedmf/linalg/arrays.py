"""The array namespace, and moves between the host and a device."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, is_cupy_array
from numpy.typing import NDArray

# The array API standard defines no types for its arrays or its namespaces.
Array: TypeAlias = Any
Namespace: TypeAlias = Any

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Singles: TypeAlias = NDArray[np.float32]
Sparse: TypeAlias = Any  # a SciPy array in compressed form


def namespace(array: Array) -> Namespace:
    """Return the array API namespace of `array`."""
    # NumPy follows the standard itself, and wrappers would slow the many small calls of a cycle.
    return np if isinstance(array, np.ndarray) else array_namespace(array)


def to_host(array: Array) -> NDArray[Any]:
    """Return `array` as a NumPy array, copied only if it lives on a device."""
    return np.asarray(array.get() if is_cupy_array(array) else array)


def spans(sizes: Iterable[int]) -> list[slice]:
    """Return the consecutive slices that have the given sizes."""
    return [slice(*ends) for ends in pairwise(accumulate(map(int, sizes), initial=0))]


def take_rows(array: Array, positions: Ints) -> Array:
    """Return the rows of `array` at positions that are given on the host."""
    xp = namespace(array)
    return xp.take(array, xp.asarray(positions), axis=0)


def add_at(array: Array, positions: Ints, values: Array) -> None:
    """Add `values` to the rows of `array`, in place, at positions that may recur."""
    xp = namespace(array)
    if is_cupy_array(array):
        import cupy

        cupy.add.at(array, xp.asarray(positions), values)
        return
    # The array API has no scatter, so other libraries go through NumPy.
    sums = np.array(array)
    np.add.at(sums, positions, np.asarray(values))
    array[...] = xp.asarray(sums)


def with_added(tile: Array, cells: Sparse) -> Array:
    """Return a matrix on a device plus a CSR matrix on the host. The first may be overwritten."""
    xp, (height, width) = namespace(tile), tile.shape
    flat = xp.reshape(tile, (-1,))
    starts = np.repeat(np.arange(height) * width, np.diff(cells.indptr))
    add_at(flat, starts + cells.indices, xp.asarray(cells.data))
    return xp.reshape(flat, tile.shape)
