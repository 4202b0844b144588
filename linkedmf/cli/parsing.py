"""From the text of arguments to files, and to the options of a fit."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from linkedmf.cli.study import Source, check_name
from linkedmf.core.errors import InputError
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import Center as CenterValue
from linkedmf.evb.fit import ev_bidifac

CENTERS: dict[str, CenterValue] = {"group": True, "global": "global", "none": False}


def source(argument: object) -> Source:
    """Read FILE, or FILE#PART."""
    path = Path(str(argument)).expanduser()
    stem, _, part = path.name.rpartition("#")
    return (path.with_name(stem), part) if stem and not path.is_file() else (path, None)


def named_sources(arguments: Sequence[str]) -> dict[str, Source]:
    """Read NAME=FILE#PART arguments. A bare FILE is named by its part, or up to its first dot."""
    sources: dict[str, Source] = {}
    for argument in arguments:
        name, equals, file = argument.partition("=")
        if bare := not equals or Path(argument).is_file():
            file = argument
        path, part = source(file)
        name = (part or path.name.partition(".")[0]) if bare else name
        check_name(name, sources, argument)
        sources[name] = path, part
    return sources


def fit_by(method: str, data: Any, options: Mapping[str, Any]) -> Decomposition:
    """Fit by the method of this name. An option that it lacks must be at its default."""
    if method == "ev_bidifac":
        return ev_bidifac(data, **options)
    from linkedmf.classic.methods import DECOMPOSITIONS, taken  # SciPy is slow to import

    known, defaults = taken(method, options), ev_bidifac.__kwdefaults__ or {}
    for name, value in options.items():
        if name not in known and value != defaults[name]:
            raise InputError(f"--method {method} takes no --{name}.")
    return DECOMPOSITIONS[method](data, **known)


def fit_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `ev_bidifac`."""
    options = {name: given[name] for name in ("modules", "noise", "device", "seed")}
    options["center"] = CENTERS[given["center"]]
    for name in ("family", "variable"):
        pairs = [text.rpartition("=") for text in given[name] or ()]
        values = {
            own: int(value) if value.isdecimal() else value.lower() for own, _, value in pairs
        }
        if "" in values and len(pairs) > 1:
            raise InputError(
                f"Give one --{name} for all the tables, or --{name} NAME=VALUE for each."
            )
        if values:
            options[name] = values.get("", values)
    return options
