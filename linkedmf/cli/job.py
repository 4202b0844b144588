"""What every command does around its work: show progress, and report notes and errors."""

import logging
import signal
import time
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import typer
from rich.console import Console
from rich.text import Text

from linkedmf.cli.options import Common
from linkedmf.cli.writing import Destination
from linkedmf.core.devices import device_namespace
from linkedmf.core.errors import ConvergenceWarning, DataWarning, InputError

# Where there is no terminal to redraw, such as in a log file, a line of progress comes this often.
SECONDS_PER_LINE = 2.0


def perform(command: Callable[[Any, Destination], Sequence[object]], given: Common) -> None:
    """Run a command, and print what it returns. Whatever stops it becomes one message."""
    out = Destination(given.out, given.overwrite)
    try:
        with warnings.catch_warnings(record=True) as caught, _progress(quiet=given.quiet):
            warnings.simplefilter("always", DataWarning)
            warnings.simplefilter("always", ConvergenceWarning)
            device_namespace(given.device)  # raises before any file is read if there is no GPU
            results = command(given, out)
    except KeyboardInterrupt as error:
        typer.echo("Interrupted.", err=True)
        raise typer.Exit(128 + signal.SIGINT) from error
    except Exception as error:
        typer.echo(f"Error: {_explained(error)}", err=True)
        raise typer.Exit(1) from error
    shown = "\n\n".join(map(str, results))
    for note in dict.fromkeys(str(warning.message) for warning in caught):
        if note not in shown:
            typer.echo(f"Note: {note}", err=True)
    typer.echo(f"{shown}\n\nWrote {', '.join(out.names)} to {out.folder}")


def _explained(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory. Keep fewer features with --variable."
    if isinstance(error, InputError | OSError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"a fault in linkedmf, which is worth reporting: {type(error).__name__} at "
        f"{Path(place.filename).name}:{place.lineno}: {error}"
    )


class _ProgressHandler(logging.Handler):
    def __init__(self, show: Callable[[Text], None], interval: float) -> None:
        super().__init__()
        self._show, self._interval = show, interval
        self._start = self._last = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        now = time.monotonic()
        if now - self._last >= self._interval or record.levelno >= logging.WARNING:
            self._last = now
            self._show(Text(f"[{now - self._start:.0f} s] {record.getMessage()}"))


@contextmanager
def _progress(*, quiet: bool) -> Iterator[None]:
    """Show the log of the package: as a status line in a terminal, else every few seconds."""
    console = Console(stderr=True, quiet=quiet, soft_wrap=True)
    logger = logging.getLogger("linkedmf")
    with ExitStack() as stack:
        if console.is_terminal:
            handler = _ProgressHandler(stack.enter_context(console.status("")).update, 0.0)
        else:
            handler = _ProgressHandler(console.print, SECONDS_PER_LINE)
        stack.callback(logger.setLevel, logger.level)
        stack.callback(logger.removeHandler, handler)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        yield
