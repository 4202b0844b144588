"""Stochastic gradient descent on (user, chosen item, other item), on any number of threads.

Users and items are each cut into groups. Two cells of that grid with no group in common touch
different parameters, so they run at once and give the same result in any order. The items are
dealt anew in each epoch, so that a negative from the cell's own group is a uniform draw.
"""

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from linkedmf.linalg.arrays import Bools, Ints, Singles
from linkedmf.linalg.kernels.prefetch import prefetch
from linkedmf.linalg.kernels.products import row_dot
from linkedmf.linalg.kernels.threads import compiled, each
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.ids import ITEM
from linkedmf.recommend.optimizer import Table, step
from linkedmf.recommend.sampler import draw, stream

Loss: TypeAlias = Literal["bpr", "warp", "logistic"]
BPR, WARP, LOGISTIC, LABELLED = range(4)  # the last is logistic, on the data's own negatives
LOSSES: dict[Loss, int] = {"bpr": BPR, "warp": WARP, "logistic": LOGISTIC}

# A cell should be worth handing to a thread, and its group should offer negatives to every user.
LEAST_CELL, LEAST_ITEMS, MOST_GROUPS = 10_000, 200, 16
WARP_DRAWS = 10
AHEAD = 4  # steps, for which vectors are fetched from memory early


class Schedule:
    """The interactions in a random order, by group of users."""

    def __init__(self, catalog: Catalog, pool: Ints, rng: np.random.Generator) -> None:
        self.catalog, self.pool, self.rng = catalog, pool, rng
        count, ends = catalog.pairs.nnz, catalog.pairs.indptr
        most = min(math.sqrt(count / LEAST_CELL), len(pool) / LEAST_ITEMS, MOST_GROUPS)
        self.groups = 2 ** int(math.log2(max(most, 1)))
        cuts = ends[np.searchsorted(ends, np.linspace(0, count, self.groups + 1))]
        orders = (
            start + rng.permutation(size) for start, size in zip(cuts, np.diff(cuts), strict=False)
        )
        self.parts = [
            (catalog.users[at], catalog.items[at], catalog.pairs.data[at] > 0) for at in orders
        ]

    def run(
        self,
        tables: Sequence[Table],
        centers: Sequence[Singles],
        loss: int,
        rates: Sequence[float],
        penalty: float,
    ) -> None:
        """Make one pass. Vectors are drawn toward their `centers`, which may be one row for all."""
        users, items = tables
        dealt = np.array_split(self.rng.permutation(self.pool), self.groups)
        group, place = np.zeros((2, len(self.catalog.ids[ITEM])), np.int32)
        for number, own in enumerate(dealt):
            group[own], place[own] = number, np.arange(len(own))
        # Each group works on a copy, so that no two threads write to neighbouring memory.
        own_centers = [centers[1][own] if len(centers[1]) > 1 else centers[1] for own in dealt]
        copies = [(items.values[own], items.memory[own]) for own in dealt]
        settings = loss, len(self.pool), *map(np.float32, (*rates, penalty))

        def cell(job: tuple[int, int, np.uint64]) -> None:
            a, b, state = job
            _cell(
                *(*self.parts[a], group, place, b, dealt[b], state),
                *(self.catalog.pairs.indptr, self.catalog.items),
                *(users.values, users.memory, centers[0], *copies[b], own_centers[b], *settings),
            )

        for turn in range(self.groups):
            each(
                cell, [(a, (a + turn) % self.groups, stream(self.rng)) for a in range(self.groups)]
            )
        for own, (values, memory) in zip(dealt, copies, strict=True):
            items.values[own], items.memory[own] = values, memory


@compiled
def slopes(
    loss: int, own: float, other: float, chosen: bool, draws: int, items: int
) -> tuple[float, float]:
    """Return the loss's derivatives in the scores of an interaction and of its negative."""
    if loss == BPR:  # −log σ(own − other)
        slope = 1 / (1 + math.exp(own - other))
        return -slope, slope
    if loss == WARP:  # (1 + other − own)₊, weighted by the log of the rank that the draws suggest
        slope = math.log(1 + items / draws) / math.log(1 + items) * (1 + other > own)
        return -slope, slope
    # −log σ(±own) − log σ(−other)
    return 1 / (1 + math.exp(-own)) - chosen, (loss == LOGISTIC) / (1 + math.exp(-other))


@compiled
def _cell(
    users: Ints,
    items: Ints,
    chosen: Bools,
    group: Ints,
    place: Ints,
    number: int,
    pool: Ints,
    state: np.uint64,
    ends: Ints,
    history: Ints,
    p: Singles,
    p_memory: Singles,
    p_centers: Singles,
    q: Singles,
    q_memory: Singles,
    q_centers: Singles,
    loss: int,
    catalog: int,
    p_rate: np.float32,
    q_rate: np.float32,
    penalty: np.float32,
) -> None:
    inside, count = np.empty(len(users) + 1, np.uint32), 0
    for at in range(len(users)):
        inside[count] = at
        count += group[items[at]] == number
    # Drawn ahead, so that the processor need not wait for one search before it starts the next.
    negatives = np.empty(count, np.int32)
    for n in range(count):
        u = users[inside[n]]
        state, negatives[n] = draw(state, pool, history, ends[u], ends[u + 1])
    gradients = np.empty((3, p.shape[1]), np.float32)
    last_user = len(p_centers) - 1
    last_item = len(q_centers) - 1
    free = np.empty((2, p.shape[1]), np.float32)
    for k in range(p.shape[1]):
        free[0, k], free[1, k] = k != 0, k != 1  # those coordinates hold the ones for the biases
    for n in range(count):
        ahead = min(n + AHEAD, count - 1)
        prefetch(p, users[inside[ahead]])
        prefetch(q, place[items[inside[ahead]]])
        prefetch(q, max(negatives[ahead], 0))
        at = inside[n]
        u, i, j = np.int64(users[at]), np.int64(place[items[at]]), np.int64(negatives[n])
        j = i if loss == LABELLED else j
        own, other, draws = row_dot(p, u, q, i), row_dot(p, u, q, j), 1
        while loss == WARP and j >= 0 and other + 1 <= own and draws < WARP_DRAWS:
            state, j = draw(state, pool, history, ends[u], ends[u + 1])
            other, draws = row_dot(p, u, q, j), draws + 1
        up, down = slopes(loss, own, other, chosen[at], draws, catalog)
        if j >= 0 and (up != 0 or down != 0):
            a, b = np.float32(up), np.float32(down)
            cu = np.minimum(u, last_user)
            ci = np.minimum(i, last_item)
            cj = np.minimum(j, last_item)
            for k in range(p.shape[1]):
                by_user = a * q[i, k] + b * q[j, k] + penalty * (p[u, k] - p_centers[cu, k])
                gradients[0, k] = free[0, k] * by_user
                gradients[1, k] = free[1, k] * (
                    a * p[u, k] + penalty * (q[i, k] - q_centers[ci, k])
                )
                gradients[2, k] = free[1, k] * (
                    b * p[u, k] + penalty * (q[j, k] - q_centers[cj, k])
                )
            step(p, p_memory, u, gradients, 0, p_rate)
            step(q, q_memory, i, gradients, 1, q_rate)
            if loss != LABELLED:
                step(q, q_memory, j, gradients, 2, q_rate)
