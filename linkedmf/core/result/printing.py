"""The table that a decomposition prints as."""

from collections.abc import Hashable, Sequence

import pandas as pd

from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.result.module import Module
from linkedmf.core.result.variance import BETWEEN, NOISE, module_name

LONGEST_NAMES = 40  # characters; a longer list of a module's sets would crowd out the shares


def module_table(
    data: LinkedMatrices, modules: Sequence[Module], summary: pd.DataFrame
) -> pd.DataFrame:
    """Return each module's sets and rank, and each source's share of each row set's variance."""
    rows = {
        module_name(k): [_sets(m.row_sets, data.row_sets), _sets(m.col_sets, data.col_sets), m.rank]
        for k, m in enumerate(modules)
    }
    rows |= {source: ["", "", ""] for source in (BETWEEN, NOISE)}
    shares = summary.groupby(["source", "row_set"], sort=False)["share_of_row_set"].sum()
    texts = shares.map("{:.1%}".format).to_dict()
    cells = {
        source: start + [texts.get((source, row_set), "") for row_set in data.row_sets]
        for source, start in rows.items()
        if source in shares.index
    }
    columns = ["row sets", "column sets", "rank", *data.row_sets]
    return pd.DataFrame.from_dict(cells, orient="index", columns=columns)


def _sets(covered: Sequence[Hashable], names: Sequence[Hashable]) -> str:
    """List the sets that a module covers, or count them if they are all or too many."""
    if len(covered) == len(names) > 1:
        return f"all {len(names)}"
    text = ", ".join(map(str, covered))
    short = len(text) <= LONGEST_NAMES or len(covered) == 1
    return text if short else f"{len(covered)} of {len(names)}"
