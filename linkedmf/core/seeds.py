"""Random numbers that owe nothing to the caller's own."""

import numpy as np

STREAM = int.from_bytes(b"linkedmf")


def generator(seed: int) -> np.random.Generator:
    """Return a generator for draws that meet the data cell by cell.

    Holes and noise in a simulation often come from `default_rng(0)`. The same stream here would
    hide just the cells that are missing already, or draw the very noise that was added.
    """
    return np.random.default_rng([STREAM, seed])
