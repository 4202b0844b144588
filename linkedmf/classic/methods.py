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
from linkedmf.classic.low_rank import low_rank
from linkedmf.classic.slide import slide
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.evb.fit import ev_bidifac

# The name that users give, the name in `fit.method`, and the function.
_METHODS: list[tuple[str, str, Callable[..., Decomposition]]] = [
    ("ev_bidifac", "EV-BIDIFAC", ev_bidifac),
    ("bidifac", "BIDIFAC", bidifac),
    ("eb_sep", "EB-SEP", partial(low_rank, shrinkage="evb", joint=False)),
    ("eb_joint", "EB-JOINT", partial(low_rank, shrinkage="evb", joint=True)),
    ("nn_sep", "NN-SEP", partial(low_rank, shrinkage="soft", joint=False)),
    ("nn_joint", "NN-JOINT", partial(low_rank, shrinkage="soft", joint=True)),
    ("ht_sep", "HT-SEP", partial(low_rank, shrinkage="hard", joint=False)),
    ("ht_joint", "HT-JOINT", partial(low_rank, shrinkage="hard", joint=True)),
    ("jive", "JIVE", jive),
    ("ajive", "AJIVE", ajive),
    ("slide", "SLIDE", slide),
    ("disco_sca", "DISCO-SCA", disco_sca),
    ("gipca", "GIPCA", gipca),
    ("bifactor", "Bi-factor", bifactor),
]
DECOMPOSITIONS = {name: function for name, _, function in _METHODS}


def name_of(fit: Decomposition) -> str | None:
    """Return the key of the method that made a fit. A simulation's truth, for one, has none."""
    return next((name for name, label, _ in _METHODS if label == fit.method), None)


def accepted_options(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that the method of this name accepts."""
    accepted = inspect.signature(DECOMPOSITIONS[name]).parameters
    return {option: value for option, value in options.items() if option in accepted}
