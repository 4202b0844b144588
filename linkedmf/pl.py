"""The short name of the figures, as in scverse packages."""

from linkedmf.plotting import *  # noqa: F403
from linkedmf.plotting import __all__ as __all__
