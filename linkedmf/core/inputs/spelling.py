"""Names that differ only in spelling, such as TCGA-A1 and TCGA.A1.

Two names are alike if they have the same key. There are three keys, from strict to loose:
`caseless` for the names of sets, `_label_key` for features and samples, and `letters` for the
columns of a file.
"""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable

import pandas as pd

from linkedmf.core.errors import DataWarning, counted, quote

PUNCTUATION = re.compile(r"[-_. ]")  # a plus is not here, so that CD4+ and CD4- stay apart
R_DOTTED = re.compile(r"\W")  # R writes a dot for any of these, so its CD4. could be CD4+ or CD4-
R_PREFIX = re.compile(r"^X(?=\d)")  # R puts an X before a name that starts with a digit


def caseless(name: object) -> str:
    """Return a name in lower case, without the spaces around it."""
    return str(name).strip().casefold()


def letters(name: object) -> str:
    """Return only a name's letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", caseless(name))


def matching(name: object, names: Iterable[object], key: Callable[[object], str]) -> list[int]:
    """Return the positions of `name` in `names` or, if it is absent, of those with its `key`."""
    candidates = list(enumerate(names))
    exact = [at for at, other in candidates if other == name]
    return exact or [at for at, other in candidates if key(other) == key(name)]


def respelled(labels: pd.Index, known: pd.Index, source: str) -> pd.Index:
    """Return `labels` in the spelling of `known`, with a warning if any label changes.

    A label changes only if it is unknown, and is alike with exactly one other unmatched label.
    """
    new, unmatched = labels[~labels.isin(known)].unique(), known[~known.isin(labels)].unique()
    if not len(new) or not len(unmatched):
        return labels
    keys, known_keys = list(map(_label_key, new)), list(map(_label_key, unmatched))
    counts = Counter(R_DOTTED.sub(".", str(key)) for key in (*keys, *known_keys))
    by_key = dict(zip(known_keys, unmatched, strict=True))
    changes = {
        label: by_key[key]
        for label, key in zip(new, keys, strict=True)
        if key in by_key and counts[R_DOTTED.sub(".", str(key))] == 2
    }
    if not changes:
        return labels
    first = next(iter(changes))
    warnings.warn(
        f"In {source}, {counted(len(changes), 'label')} matched only when spelling was ignored: "
        f"{quote(first)} is taken to be {quote(changes[first])}.",
        DataWarning,
        stacklevel=2,
    )
    alike: pd.Index = pd.Index([changes.get(label, label) for label in labels], tupleize_cols=False)
    return alike.rename(labels.name)


def _label_key(label: object) -> object:
    if isinstance(label, tuple):
        return label
    return PUNCTUATION.sub(".", R_PREFIX.sub("", str(label).strip())).casefold()
