"""Writing one file so that a failure leaves what was there."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from linkedmf.core.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to. What is written takes the place of `path` only if all goes well."""
    target = Path(path).resolve()
    if target.is_dir() or not target.parent.is_dir():
        problem = "it is a folder" if target.is_dir() else f"there is no folder {target.parent}"
        raise InputError(f"Cannot write {path}: {problem}.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".writing-") as folder:
        yield (staged := Path(folder, target.name))
        with staged.open("rb+") as file:
            os.fsync(file.fileno())
        staged.replace(target)
