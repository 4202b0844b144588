"""Long tables, which have a row for each feature and sample."""

import re
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from linkedmf.core.errors import InputError, listing, quote
from linkedmf.core.inputs.spelling import letters
from linkedmf.core.inputs.tables import MERGING
from linkedmf.io.tables.files import check_table

Labelled = TypeVar("Labelled", pd.DataFrame, pd.Series)
# The usual names of the columns, reduced to their letters and digits.
ROLES = {
    "feature": r"(feature|gene|protein|metabolite|analyte|probe|transcript|peptide|mirna|variable"
    r"|compound)(id|name|symbol)?",
    "sample": r"(sample|cell|patient|subject|barcode|run)(id|name)?",
    "value": r"value|expression|intensity|abundance|counts?|measurement|level|quantity|tpm|fpkm",
    "view": r"view|platform|assay|modality|omics?|rowset",
}


def roles(header: Sequence[Hashable], given: Sequence[str] | None, path: Path) -> list[int] | None:
    """Return the columns of feature, sample, value and any view; or None for a wide table."""
    if given is not None:
        if isinstance(given, str) or len(given) not in (3, 4) or not set(given) <= set(header):
            raise InputError(
                f"long must name the columns of the feature, the sample, the value and perhaps the "
                f"platform; got {given!r}. {path} has {listing(header, 10)}."
            )
        return [list(header).index(name) for name in given]
    plain = [letters(name) for name in header[:20]]
    feature, sample, value, view = (
        [at for at, name in enumerate(plain) if re.fullmatch(pattern, name)]
        for pattern in ROLES.values()
    )
    if not feature or not sample:
        return None
    others = [at for at, name in enumerate(header) if name and at not in (*feature, *sample, *view)]
    value = value or others
    if len(value) != 1:
        raise InputError(
            f"{path} is a long table, but any of {listing(header[at] for at in value)} could hold "
            "its values. Name the columns with long=(feature, sample, value)."
        )
    return [feature[0], sample[0], value[0], *view[:1]]


def widened(table: pd.DataFrame, aggregate: str | None, path: Path) -> dict[Hashable, pd.DataFrame]:
    """Return features × samples for each view, from columns in the order of `roles`."""
    table = table.set_axis(list(ROLES)[: table.shape[1]], axis=1)
    if (blank := table.drop(columns="value").isna()).to_numpy().any():
        if (partly := blank.any(axis=1) & table.notna().any(axis=1)).any():
            at = int(partly.argmax())
            role = blank.iloc[at].idxmax()
            raise InputError(f"In {path}, row {at + 1:,} of the table has no {role}.")
        table = table.dropna(how="all")
    found: dict[Hashable, pd.DataFrame] = {}
    views = table.groupby("view", sort=False, observed=True) if "view" in table else [(None, table)]
    for view, records in views:
        rows, features = records["feature"].factorize()
        columns, samples = records["sample"].factorize()
        cells = rows.astype(np.intp) * len(samples) + columns  # positions in the flat wide table
        values = pd.Series(records["value"].to_numpy(float), cells)
        check_table(len(features), len(samples), path)
        wide = np.full(len(features) * len(samples), np.nan)
        if len(repeats := np.flatnonzero(np.bincount(values.index) > 1)):
            if aggregate is None:
                place = path if view is None else f"{quote(view)} of {path}"
                rows, columns = np.divmod(repeats, len(samples))
                pairs = listing(zip(features[rows], samples[columns], strict=True))
                raise InputError(
                    f"In {place}, (feature, sample) pairs are repeated: {pairs}. {MERGING}"
                )
            values = merged(values, aggregate)
        wide[values.index] = values
        labels = pd.Index(features.tolist(), name="feature"), pd.Index(samples.tolist())
        found[view] = pd.DataFrame(wide.reshape(len(features), -1), *labels)
    return found


def merged(values: Labelled, how: str) -> Labelled:
    """Merge the rows that have the same label. What is missing in all of them stays missing."""
    groups = values.groupby(level=list(range(values.index.nlevels)), sort=False)
    return groups.agg(how).where(groups.count() > 0)
