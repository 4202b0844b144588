"""Stochastic gradient descent on (user, positive item, negative item), on any number of threads.

Users and items are each cut into groups, which makes a grid of cells. Two cells with no group in
common touch different parameters, so they run at once and give the same result in any order. The
items are regrouped at random in each epoch, so a negative from a cell's group is a uniform draw.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal, TypeAlias

import numpy as np

from linkedmf.linalg.arrays import Ints, Singles
from linkedmf.linalg.kernels.prefetch import prefetch
from linkedmf.linalg.kernels.products import row_dot
from linkedmf.linalg.kernels.threads import compiled, in_parallel
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.ids import ITEM, USER
from linkedmf.recommend.training.adagrad import Adagrad, step
from linkedmf.recommend.training.sampler import draw, stream

Loss: TypeAlias = Literal["bpr", "warp", "logistic"]
# The losses as the kernel takes them. LABELLED is the logistic loss on data that holds its
# negatives, so none is drawn.
BPR, WARP, LOGISTIC, LABELLED = range(4)
LOSSES = {"bpr": BPR, "warp": WARP, "logistic": LOGISTIC}

# A cell needs this many interactions to be worth a thread, and a group this many items to offer
# negatives to every user.
LEAST_CELL, LEAST_ITEMS, MOST_GROUPS = 10_000, 200, 16
WARP_DRAWS = 10  # the most negatives that WARP tries for one interaction, as in LightFM
AHEAD = 4  # vectors are prefetched this many steps before they are needed


class Schedule:
    """The interactions in a random order, by group of users."""

    def __init__(self, catalog: Catalog, pool: Ints, rng: np.random.Generator) -> None:
        self.catalog, self.pool, self.rng = catalog, pool, rng
        count, ends, positive = catalog.pairs.nnz, catalog.pairs.indptr, catalog.pairs.data > 0
        most = min(math.sqrt(count / LEAST_CELL), len(pool) / LEAST_ITEMS, MOST_GROUPS)
        self.groups = 2 ** int(math.log2(max(most, 1)))
        cuts = ends[np.searchsorted(ends, np.linspace(0, count, self.groups + 1))]
        orders = (start + rng.permutation(stop - start) for start, stop in pairwise(cuts))
        self.parts = [(catalog.users[at], catalog.items[at], positive[at]) for at in orders]

    def run(
        self,
        tables: Sequence[Adagrad],
        centers: Sequence[Singles],
        loss: int,
        rates: Sequence[float],
        penalty: float,
    ) -> None:
        """Make one pass. Vectors are shrunk toward `centers`, which may be one row for all."""
        (users, items), count = tables, self.groups
        members = np.array_split(self.rng.permutation(self.pool), count)
        group, place = np.zeros((2, len(self.catalog.ids[ITEM])), np.int32)
        copies = []  # each group works on a copy, so no two threads write to neighbouring memory
        for number, at in enumerate(members):
            group[at], place[at] = number, np.arange(len(at))
            center = centers[ITEM][at] if len(centers[ITEM]) > 1 else centers[ITEM]
            copies.append((items.values[at], items.squares[at], center))
        histories = self.catalog.pairs.indptr, self.catalog.items
        settings = loss, len(self.pool), *map(np.float32, (*rates, penalty))

        def cell(job: tuple[int, int, np.uint64]) -> None:
            a, b, state = job
            layout = group, place, b, members[b], *histories
            _cell(self.parts[a], layout, (*users, centers[USER], *copies[b]), settings, state)

        for shift in range(count):
            in_parallel(cell, [(a, (a + shift) % count, stream(self.rng)) for a in range(count)])
        for at, (values, squares, _) in zip(members, copies, strict=True):
            items.values[at], items.squares[at] = values, squares


@compiled
def _slopes(
    loss: int, positive: float, negative: float, label: bool, draws: int, items: int
) -> tuple[float, float]:
    """Return the loss's derivatives in the scores of an interaction and of its negative."""
    if loss == BPR:  # −log σ(positive − negative)
        slope = 1 / (1 + math.exp(positive - negative))
        return -slope, slope
    if loss == WARP:  # (1 + negative − positive)₊, times the log of the rank that `draws` suggests
        slope = math.log(1 + items / draws) / math.log(1 + items) * (1 + negative > positive)
        return -slope, slope
    # −log σ(±positive) − log σ(−negative)
    return 1 / (1 + math.exp(-positive)) - label, (loss == LOGISTIC) / (1 + math.exp(-negative))


@compiled
def _cell(part: Any, layout: Any, tables: Any, settings: Any, state: np.uint64) -> None:
    """Take a step for each interaction of a group of users whose item is in the group `number`.

    As in Rendle et al., p and q are the users' and the items' vectors, and u, i and j a user, the
    positive item and the negative. q holds this group alone: item n is its row place[n].
    """
    users, items, labels = part
    group, place, number, pool, ends, history = layout
    p, p_squares, p_centers, q, q_squares, q_centers = tables
    loss, item_count, p_rate, q_rate, penalty = settings
    inside, count = np.empty(len(users) + 1, np.uint32), 0
    for at in range(len(users)):
        inside[count] = at
        count += group[items[at]] == number
    # The negatives are drawn first, so that the processor can overlap their binary searches.
    negatives = np.empty(count, np.int32)
    for n in range(count):
        u = users[inside[n]]
        state, negatives[n] = draw(state, pool, history, ends[u], ends[u + 1])
    gradients, free = np.empty((3, p.shape[1]), np.float32), np.empty((2, p.shape[1]), np.float32)
    last_user, last_item = len(p_centers) - 1, len(q_centers) - 1
    for k in range(p.shape[1]):
        free[0, k], free[1, k] = k != 0, k != 1  # the constant ones beside the biases never move
    for n in range(count):
        ahead = min(n + AHEAD, count - 1)
        prefetch(p, users[inside[ahead]])
        prefetch(q, place[items[inside[ahead]]])
        prefetch(q, max(negatives[ahead], 0))
        at = inside[n]
        u, i, j = np.int64(users[at]), np.int64(place[items[at]]), np.int64(negatives[n])
        j = i if loss == LABELLED else j
        positive, negative, draws = row_dot(p, u, q, i), row_dot(p, u, q, j), 1
        while loss == WARP and j >= 0 and negative + 1 <= positive and draws < WARP_DRAWS:
            state, j = draw(state, pool, history, ends[u], ends[u + 1])
            negative, draws = row_dot(p, u, q, j), draws + 1
        up, down = _slopes(loss, positive, negative, labels[at], draws, item_count)
        if j >= 0 and (up != 0 or down != 0):
            a, b, cu = np.float32(up), np.float32(down), np.minimum(u, last_user)
            ci, cj = np.minimum(i, last_item), np.minimum(j, last_item)
            for k in range(p.shape[1]):
                by_u = a * q[i, k] + b * q[j, k] + penalty * (p[u, k] - p_centers[cu, k])
                gradients[0, k] = free[0, k] * by_u
                by_i = a * p[u, k] + penalty * (q[i, k] - q_centers[ci, k])
                gradients[1, k] = free[1, k] * by_i
                by_j = b * p[u, k] + penalty * (q[j, k] - q_centers[cj, k])
                gradients[2, k] = free[1, k] * by_j
            step(p, p_squares, u, gradients, 0, p_rate)
            step(q, q_squares, i, gradients, 1, q_rate)
            if loss != LABELLED:
                step(q, q_squares, j, gradients, 2, q_rate)
