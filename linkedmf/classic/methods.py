"""The decomposition methods by name, for the hold-out, the tools and the command line."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from linkedmf.classic.ajive import ajive
from linkedmf.classic.bidifac import bidifac
from linkedmf.classic.bifactor import bifactor
from linkedmf.classic.disco_sca import disco_sca
from linkedmf.classic.gipca import gipca
from linkedmf.classic.jive import jive
from linkedmf.classic.low_rank import NAMES, low_rank
from linkedmf.classic.slide import slide
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.evb.fit import ev_bidifac

DECOMPOSITIONS: dict[str, Callable[..., Decomposition]] = {
    "ev_bidifac": ev_bidifac,
    "bidifac": bidifac,
    **{
        f"{short.lower()}_{'joint' if joint else 'sep'}": partial(
            low_rank, shrinkage=rule, joint=joint
        )
        for rule, short in NAMES.items()
        for joint in (False, True)
    },
    "jive": jive,
    "ajive": ajive,
    "slide": slide,
    "disco_sca": disco_sca,
    "gipca": gipca,
    "bifactor": bifactor,
}


def name_of(fit: Decomposition) -> str:
    """Return the name here of the method that made a fit."""
    return fit.method.lower().replace("bi-factor", "bifactor").replace("-", "_")


def taken(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of some options that a method takes."""
    return {
        key: value
        for key, value in options.items()
        if key in inspect.signature(DECOMPOSITIONS[name]).parameters
    }
