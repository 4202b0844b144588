"""The short name of the tools, as in scverse packages."""

from linkedmf.tools import *  # noqa: F403
from linkedmf.tools import __all__ as __all__
