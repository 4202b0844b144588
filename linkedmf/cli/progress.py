"""Progress on standard error, from the package's log."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.text import Text

# Where there is no terminal to redraw, such as in a log file, a line comes this often.
SECONDS_PER_LINE = 2.0


class _Handler(logging.Handler):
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
def progress(*, quiet: bool) -> Iterator[None]:
    """Show what the package is doing: as a status line in a terminal, else every few seconds."""
    console = Console(stderr=True, quiet=quiet, soft_wrap=True)
    logger = logging.getLogger("linkedmf")
    with ExitStack() as stack:
        if console.is_terminal:
            handler = _Handler(stack.enter_context(console.status("")).update, 0.0)
        else:
            handler = _Handler(console.print, SECONDS_PER_LINE)
        stack.callback(logger.setLevel, logger.level)
        stack.callback(logger.removeHandler, handler)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        yield
