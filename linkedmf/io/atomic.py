"""Writing files so that a failure leaves what was there."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from linkedmf.core.errors import InputError


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield a folder to write into. If all goes well, what it holds then moves into `folder`."""
    with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as name:
        (new := Path(name, "new")).mkdir()
        yield new
        for path in filter(Path.is_file, new.rglob("*")):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        for path in list(new.iterdir()):
            _move(path, folder / path.name, Path(name, f"old-{path.name}"))


@contextmanager
def replacing(path: str | os.PathLike[str], *, folder: bool = False) -> Iterator[Path]:
    """Yield a path to write a file, or a `folder`, to. It replaces `path` only if all goes well."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {target.parent}.")
    if target.is_dir() and not folder:
        raise InputError(f"Cannot write {path}: it is a folder.")
    with staging(target.parent) as new:
        yield new / target.name


def _move(path: Path, target: Path, aside: Path) -> None:
    """Move a file or a folder onto `target`.

    A folder cannot be replaced in one step, so the old one moves to `aside`, and back on a failure.
    """
    try:
        if path.is_dir() and target.exists():
            target.rename(aside)
        path.replace(target)
    finally:
        if aside.exists() and not target.exists():
            aside.rename(target)
