"""The features of an interaction that change with time: the time itself, and the item before."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from linkedmf.linalg.arrays import Floats, Ints, Sparse
from linkedmf.linalg.kernels.products import as_csr, from_keys
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.ids import ITEM


@dataclass(frozen=True)
class Context:
    """The width of each group that a fit uses, and the range of its times."""

    sizes: dict[str, int]
    period: tuple[float, float]

    @classmethod
    def of(cls, wanted: Collection[str], catalog: Catalog) -> "Context | None":
        """Return the wanted groups, if the data has times and ratings."""
        sizes = {
            name: size
            for name, size in (("time", 1), ("last", len(catalog.ids[ITEM])))
            if name in wanted
        }
        if not sizes or not catalog.rated or catalog.times is None:
            return None
        return cls(sizes, (catalog.times.min(), catalog.times.max()))

    def design(self, catalog: Catalog, users: Ints, times: Floats | None) -> Sparse:
        """Describe users at some times, by default just after their latest rating."""
        assert catalog.times is not None
        # Sorted by user and then time, a rating's key tells how many come before it.
        moments, ranks = np.unique(catalog.times, return_inverse=True)
        keys = catalog.users.astype(np.intp) * (len(moments) + 1) + ranks
        order = np.argsort(keys, kind="stable")
        wanted = len(moments) if times is None else np.searchsorted(moments, times)
        before = np.searchsorted(keys[order], users.astype(np.intp) * (len(moments) + 1) + wanted)
        found, last = before > catalog.pairs.indptr[users], order[before - 1]
        if times is None:
            times = np.where(found, catalog.times[last], self.period[1])
        start, end = self.period
        scaled = (2 * np.clip(times, start, end) - start - end) / (end - start or 1)
        width = self.sizes.get("last", 1)
        found &= catalog.items[last] < width  # an item that came after the fit has no parameters
        cells = np.flatnonzero(found) * width + catalog.items[last[found]]
        groups = {
            "time": sparse.csr_array(scaled[:, None]),
            "last": from_keys(cells, np.ones(len(cells)), (len(users), width)),
        }
        return as_csr(sparse.hstack([groups[name] for name in self.sizes]))
