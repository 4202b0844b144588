"""Labels that differ only in how a program spelled them, such as TCGA-A1 and TCGA.A1."""

import re
import warnings
from collections import Counter

import pandas as pd

from linkedmf.core.errors import DataWarning, counted, quote

PUNCTUATION = re.compile(r"[-_. ]")  # but not a plus, as in CD4+ and CD4-
R_SPELLING = re.compile(r"\W")  # R writes a dot for a plus too, so it could stand for either
R_PREFIX = re.compile(r"^X(?=\d)")  # which R puts before a name that starts with a digit


def respelled(labels: pd.Index, known: pd.Index, source: str) -> pd.Index:
    """Return `labels`, with each that is not `known` replaced by any sole twin there."""
    own, theirs = labels[~labels.isin(known)].unique(), known[~known.isin(labels)].unique()
    if not len(own) or not len(theirs):
        return labels
    keys, known_keys = list(map(_key, own)), list(map(_key, theirs))
    counts = Counter(R_SPELLING.sub(".", str(key)) for key in (*keys, *known_keys))
    twins = dict(zip(known_keys, theirs, strict=True))
    found = {
        label: twins[key]
        for label, key in zip(own, keys, strict=True)
        if key in twins and counts[R_SPELLING.sub(".", str(key))] == 2
    }
    if not found:
        return labels
    first = next(iter(found))
    warnings.warn(
        f"In {source}, {counted(len(found), 'label')} matched only when spelling was ignored: "
        f"{quote(first)} is taken to be {quote(found[first])}.",
        DataWarning,
        stacklevel=2,
    )
    alike: pd.Index = pd.Index([found.get(own, own) for own in labels], tupleize_cols=False)
    return alike.rename(labels.name)


def _key(label: object) -> object:
    if isinstance(label, tuple):
        return label
    return PUNCTUATION.sub(".", R_PREFIX.sub("", str(label).strip())).casefold()
