"""Shared and specific structure in linked matrices, and their missing values."""

import lazy_loader

__version__ = "0.2.0"

# The names are listed in __init__.pyi. Each is imported at its first use, so that
# `linkedmf --help` waits for no library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
