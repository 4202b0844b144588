"""Importing the optional libraries, which the package's extras install."""

from importlib import import_module
from typing import Any

from linkedmf.core.errors import InputError


class ExtraError(InputError, ImportError):
    """A library is not installed. The message names the extra that brings it."""


def extra(module: str, name: str) -> Any:
    """Import a library that the extra `name` installs."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ExtraError(
            f"This needs {module}, which comes with the extra {name!r}. In a clone of linkedmf, "
            f'run: pip install ".[{name}]"'
        ) from error
