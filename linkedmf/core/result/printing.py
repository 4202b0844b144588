"""The tables that a decomposition and its factors print as, cut to fit one screen."""

from collections.abc import Hashable, Sequence
from textwrap import fill

import pandas as pd

from linkedmf.core.errors import counted
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.result.module import Module
from linkedmf.core.result.variance import BETWEEN, NOISE, module_name

WIDTH = 100  # the columns of a screen
LONGEST_NAMES = 20  # characters; a longer name or list of sets would crowd out the shares
SHARES = "Percentages are of each row set's variance. Factors are ranked on standardised features."


def factor_table(
    explained: pd.DataFrame, carriers: pd.Series, summary: pd.DataFrame, most: int
) -> pd.DataFrame:
    """Return the first factors' shares of each row set's variance, and the sum of the others'."""
    blocks = summary[summary["source"] != BETWEEN].groupby(["row_set", "col_set"], sort=False)
    shares = pd.DataFrame(0.0, list(explained.index), explained.columns.unique("row_set"))
    for (row_set, col_set), block in blocks:
        shares[row_set] += block["share_of_row_set"].sum() * explained[row_set, col_set]
    table = _percentages(_pooled(shares, list(shares.index[most:]), "factors"))
    flagged = carriers[:most].dropna()
    if len(flagged):
        samples = {name: _shortened(sample) for name, (_, sample) in flagged.items()}
        table.insert(0, "one sample", [samples.get(name, "") for name in table.index], True)
    return _narrowed(table)


def module_table(
    data: LinkedMatrices, modules: Sequence[Module], summary: pd.DataFrame, most: int | None = None
) -> pd.DataFrame:
    """Return each module's sets and rank, and each source's share of each row set's variance.

    With `most`, all but that many of the largest modules share one row, and it fits the screen.
    """
    details = {
        module_name(k): [_sets(m.row_sets, data.row_sets), _sets(m.col_sets, data.col_sets), m.rank]
        for k, m in enumerate(modules)
    }
    found = summary.groupby(["source", "row_set"], sort=False)["share_of_row_set"].sum().to_dict()
    sources = [*details, *(name for name in (BETWEEN, NOISE) if name in set(summary["source"]))]
    cells = [[found.get((source, row_set)) for row_set in data.row_sets] for source in sources]
    shares = pd.DataFrame(cells, sources, data.axes[0].name_index, float)
    if most is not None:
        sizes = (shares[: len(modules)].fillna(0) @ data.axes[0].sizes).sort_values(ascending=False)
        shares = _pooled(shares, list(sizes.index[most:]), "modules")
    filled = [details.get(source, [""] * 3) for source in shares.index]
    start = pd.DataFrame(filled, shares.index, ["row sets", "column sets", "rank"])
    table = pd.concat([start, _percentages(shares)], axis=1)
    return table if most is None else _narrowed(table)


def wrapped_notes(notes: Sequence[str], lines: int) -> list[str]:
    """Return the first notes, wrapped, in at most so many lines, and say how many are left out."""
    shown = [fill(note, WIDTH) for note in notes]
    for count in reversed(range(len(notes))):
        if sum(note.count("\n") + 1 for note in shown) <= lines:
            break
        shown[count:] = [f"See `notes` for {counted(len(notes) - count, 'more note')}."]
    return shown


def _pooled(shares: pd.DataFrame, others: list[str], noun: str) -> pd.DataFrame:
    """Replace several rows by their sum, which comes before the means and the noise."""
    if len(others) < 2:
        return shares
    pooled = shares.loc[others].sum(min_count=1).to_frame(f"{len(others)} more {noun}").T
    kept = shares.drop(others)
    last = kept.index.isin([BETWEEN, NOISE])
    return pd.concat([kept[~last], pooled, kept[last]])


def _percentages(shares: pd.DataFrame) -> pd.DataFrame:
    texts = shares.map(lambda share: "" if pd.isna(share) else f"{share:z.1%}")
    return texts.set_axis([_shortened(name) for name in shares.columns], axis=1)


def _narrowed(table: pd.DataFrame) -> pd.DataFrame:
    """Leave out the last row sets of a table that is too wide for the screen."""
    shown, count = table, table.shape[1]
    while len(shown) and len(shown.to_string().partition("\n")[0]) > WIDTH:
        count -= 1
        shown = table.iloc[:, :count].assign(**{f"+{table.shape[1] - count} more": ""})
    return shown


def _shortened(name: Hashable) -> str:
    text = str(name)
    return text if len(text) <= LONGEST_NAMES else text[: LONGEST_NAMES - 1] + "…"


def _sets(covered: Sequence[Hashable], names: Sequence[Hashable]) -> str:
    """List the sets that a module covers, or count them if they are all or too many."""
    if len(covered) == len(names) > 1:
        return f"all {len(names)}"
    text = ", ".join(map(str, covered))
    short = len(text) <= LONGEST_NAMES or len(covered) == 1
    return _shortened(text) if short else f"{len(covered)} of {len(names)}"
