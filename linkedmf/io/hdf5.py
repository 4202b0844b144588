"""Writing an HDF5 file."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py

from linkedmf.io.atomic import replacing


class _DeferredErrors(io.FileIO):
    """A file that keeps its first failure to write, such as a full disk, in `error`.

    The HDF5 library can crash the process after a failed write. So every write reports success,
    and `new_hdf5` raises the error once the library has closed the file.
    """

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0


@contextmanager
def new_hdf5(path: str | os.PathLike[str], **options: Any) -> Iterator[h5py.File]:
    """Yield an empty file, which takes the place of `path` once it is whole."""
    with replacing(path) as staged, _DeferredErrors(staged, "w+") as stored:
        try:
            with h5py.File(stored, "w", **options) as file:
                yield file
        finally:
            if stored.error:
                raise stored.error
