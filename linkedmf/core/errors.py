"""The package's errors and warnings, and the wording that their messages share."""

from collections.abc import Collection, Iterable
from itertools import islice
from math import inf
from numbers import Integral, Real

SHOWN_LABELS = 5


class InputError(ValueError):
    """The data or an argument cannot be used.

    It is a `ValueError`, and its message names the cause and the place.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> try:
    ...     lmf.LinkedMatrices({})
    ... except lmf.InputError as error:
    ...     print(error)
    The grid has no blocks.
    """


class DeviceError(InputError):
    """The requested device is not available.

    It is an `InputError`.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> data = lmf.simulate(50, 20).data
    >>> try:
    ...     fit = lmf.ev_bidifac(data, device="cuda")
    ... except lmf.DeviceError:
    ...     fit = lmf.ev_bidifac(data)
    """


class DataWarning(UserWarning):
    """Part of the data was left out or reinterpreted.

    The message says which part, and what was done with it.

    Examples
    --------
    >>> import warnings, linkedmf as lmf
    >>> with warnings.catch_warnings(action="ignore", category=lmf.DataWarning):
    ...     fit = lmf.ev_bidifac(lmf.simulate(50, 20, missing_rows=0.2).data)
    """


class ConvergenceWarning(UserWarning):
    """A fit stopped at its limit of cycles.

    The fit is still returned, and its `converged` is False.

    Examples
    --------
    >>> import warnings, linkedmf as lmf
    >>> with warnings.catch_warnings(action="error", category=lmf.ConvergenceWarning):
    ...     fit = lmf.ev_bidifac(lmf.simulate(50, 20).data)
    """


def check_choice(name: str, value: object, allowed: Collection[object]) -> None:
    """Raise unless the argument `name` has one of the allowed values."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in allowed):
        raise InputError(f"{name} must be one of {listing(allowed)}; got {value!r}.")


def check_count(name: str, value: object, least: int = 0) -> None:
    """Raise unless the argument `name` is a whole number of at least `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more; got {value!r}.")


def check_range(
    name: str, value: object, low: float, high: float = inf, *, closed: bool = False
) -> None:
    """Raise unless the argument `name` is in (low, high) or, if `closed`, in [low, high)."""
    if not isinstance(value, Real) or not (low < float(value) < high or (closed and value == low)):
        above = f"{low:g} or more" if closed else f"above {low:g}"
        below = f" and under {high:g}" if high < inf else ""
        raise InputError(f"{name} must be a number {above}{below}; got {value!r}.")


def listing(labels: Iterable[object], most: int = SHOWN_LABELS) -> str:
    """Quote the first few labels for a message, and count the rest."""
    remaining = iter(labels)
    shown = ", ".join(quote(label) for label in islice(remaining, most))
    more = sum(1 for _ in remaining)
    return f"{shown} and {more:,} more" if more else shown


def quote(label: object) -> str:
    """Write a label so that text and numbers can be told apart."""
    if isinstance(label, tuple):
        return f"({', '.join(map(quote, label))})"
    return repr(str(label)) if isinstance(label, str) else str(label)


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, in the plural where that is due."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
