"""The one place where a seed becomes a generator. There is no global random state."""

import numpy as np

# Users often simulate holes and noise from `default_rng(0)`. Draws that meet their data cell by
# cell, such as the mask of a hold-out, take this stream. On the users' own stream they would hide
# just the cells that are missing already, or draw the very noise that was added.
CELLWISE = (int.from_bytes(b"linkedmf"),)


def generator(seed: int, stream: tuple[int, ...] = ()) -> np.random.Generator:
    """Return the generator of a seed. Each `stream` gives independent numbers."""
    return np.random.default_rng([*stream, seed])  # noqa: TID251
