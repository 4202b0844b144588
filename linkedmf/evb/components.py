"""The solver's state: each module's directions on the grid's short side."""

from dataclasses import dataclass

import numpy as np

from linkedmf.linalg.arrays import Array, Bools, Ints, namespace, take_rows
from linkedmf.linalg.blocks.strips import Strip


@dataclass(frozen=True)
class Components:
    """Directions V and weights w that stand for the signal Y(I + Σ)⁻¹Σ, where Σ = Vᵀ diag(w) V.

    The factors on the long side are the ridge regression of the data Y on the directions, so they
    need not be stored. For a lone component, w / (1 + w) is the share of its singular value that
    shrinkage keeps. A direction of weight zero is a spare: it follows what its module would take
    up next.
    """

    directions: Array  # (components, short side)
    weights: Array  # (components,)
    owner: Ints  # each component's module, in rising order

    def select(self, chosen: Bools) -> "Components":
        """Return the chosen components."""
        return self if chosen.all() else self._take(np.flatnonzero(chosen))

    def joined(self, later: "Components") -> "Components":
        """Return these components, each module's followed by its `later` ones."""
        if not len(later.owner):
            return self
        xp = namespace(self.directions)
        both = Components(
            xp.concat([self.directions, later.directions]),
            xp.concat([self.weights, later.weights]),
            np.concatenate([self.owner, later.owner]),
        )
        return both._take(np.argsort(both.owner, kind="stable"))

    def filters(self, strip: Strip) -> tuple[Array, Array]:
        """Return V on the blocks that a strip has, and V(I + Σ)⁻¹ by Woodbury's identity."""
        xp = namespace(self.directions)
        seen = self.directions * strip.present
        system = (seen @ seen.T) * self.weights + xp.eye(len(self.owner), dtype=xp.float64)
        return seen, xp.linalg.inv(system) @ seen

    def _take(self, positions: Ints) -> "Components":
        return Components(
            take_rows(self.directions, positions),
            take_rows(self.weights, positions),
            self.owner[positions],
        )
