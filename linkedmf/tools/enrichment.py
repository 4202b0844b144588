"""Gene sets whose members follow a component more than other genes do."""

import os
from collections.abc import Callable, Collection, Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy

from linkedmf.core.errors import InputError, check_count, listing, quote
from linkedmf.core.grid.presence import COLS, ROWS
from linkedmf.core.inputs.alignment import EXAMPLES
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.io.tables.files import read_text
from linkedmf.linalg.arrays import Floats, Sparse
from linkedmf.tools.access import chosen_modules, standardized
from linkedmf.tools.significance import with_q_values

COLUMNS = [
    "module",
    "component",
    "row_set",
    "gene_set",
    "size",
    "correlation",
    "statistic",
    "p_value",
]
FEWEST_VALUES = 5


def read_gmt(path: str | os.PathLike[str]) -> dict[str, list[str]]:
    """Read gene sets. Each line holds a name, a description and the genes, separated by tabs."""
    sets: dict[str, list[str]] = {}
    for number, line in enumerate(read_text(Path(path)).split("\n"), 1):
        if line.strip() and not line.startswith("#"):
            name, *rest = (cell.strip().strip('"') for cell in line.split("\t"))
            if len(rest) < 2 or name in sets:
                problem = "repeats the set" if name in sets else "has no tabs before its genes, in"
                raise InputError(f"In {path}, line {number} {problem} {quote(name[:40])}.")
            sets[name] = [gene for gene in rest[1:] if gene]
    return sets


def enrich(
    fit: Decomposition,
    gene_sets: str | os.PathLike[str] | Mapping[str, Collection[str]],
    *,
    modules: Any = None,
    genes: Mapping[Any, str] | Callable[[Any], str] | None = None,
    min_size: int = 5,
) -> pd.DataFrame:
    """Test whether a set's features correlate with a component more, or less, than the others do.

    Genes that move together are not independent evidence. As in CAMERA, the variance of a set's
    mean is inflated by the correlation that its members keep once the component is taken out.

    Parameters
    ----------
    gene_sets
        A GMT file, or a dict from a name to genes. Letter case is ignored.
    modules
        The positions of the modules to test; by default all.
    genes
        Gives the gene of a feature whose label is something else, such as a site or a probe.
    min_size
        The fewest features of a row set that a set must have to be tested there.

    Returns
    -------
    DataFrame
        By `module`, `component`, `row_set` and `gene_set`, the smallest `p_value` first. The
        `statistic` is positive if the set rises with the scores, and `correlation` is that among
        its members. `q_value` controls the false discovery rate over the whole table.

    References
    ----------
    Wu, D. and Smyth, G. K. (2012). Camera: a competitive gene set test accounting for inter-gene
    correlation. Nucleic Acids Research, 40(17), e133.
    """
    chosen, (rows, cols) = chosen_modules(fit, modules), fit.data.axes
    check_count("min_size", min_size, 2)
    sets = gene_sets if isinstance(gene_sets, Mapping) else read_gmt(gene_sets)
    members = (
        pd.Series({name: list(own) for name, own in sets.items()}, dtype=object)
        .reset_index(drop=True)
        .explode()
        .dropna()
    )
    listed = pd.DataFrame(
        {"set": members.index, "gene": members.map(str).str.upper().to_numpy()}
    ).drop_duplicates()
    names, found, matched = np.array(list(sets), object), [], False
    for i, labels in enumerate(rows.labels):
        membership = _membership(listed, labels, genes, len(sets))
        if not (membership.sum(axis=1) >= min_size).any():
            continue
        matched, values = True, standardized(fit, i)
        alike: dict[Hashable, list[int]] = {}
        for k in chosen:
            if i in fit.modules[k].support.rows:
                alike.setdefault(fit.modules[k].support[COLS], []).append(k)
        for ks in alike.values():
            inside = cols.within(fit.modules[ks[0]].support[COLS]) & ~np.isnan(values).all(axis=0)
            scores = np.vstack([fit.modules[k].components[COLS][:, inside] for k in ks])
            table = _camera(values[:, inside], scores, membership, min_size)
            index = np.array([(k, c) for k in ks for c in range(fit.modules[k].rank)])[
                table.pop("at")
            ]
            table["gene_set"] = names[table["gene_set"]]
            found.append(
                table.assign(
                    module=index[:, 0],
                    component=index[:, 1],
                    row_set=rows.name_index[[i] * len(table)],
                )
            )
    if not matched:
        raise InputError(
            f"No gene set has {min_size} of the fit's features. The sets hold "
            f"{listing(listed['gene'], EXAMPLES)}, "
            f"and the features are {listing(fit.data.axes[ROWS].labels[0], EXAMPLES)}. Map them "
            "with genes=."
        )
    return with_q_values(pd.concat(found)[COLUMNS] if found else pd.DataFrame(columns=COLUMNS))


def _membership(listed: pd.DataFrame, labels: pd.Index, genes: Any, count: int) -> Sparse:
    """Return sets × features."""
    own = labels if genes is None else labels.map(genes)
    features = pd.DataFrame(
        {"gene": [str(gene).upper() for gene in own], "feature": range(len(own))}
    )
    pairs = listed.merge(features[own.notna()])
    return scipy.sparse.csr_array(
        (np.ones(len(pairs)), (pairs["set"], pairs["feature"])), (count, len(labels))
    )


def _camera(values: Floats, scores: Floats, membership: Sparse, min_size: int) -> pd.DataFrame:
    """Test each set against each row of `scores`."""
    counts = np.sum(~np.isnan(values), axis=1, keepdims=True)
    values = np.nan_to_num(
        values - np.nansum(values, axis=1, keepdims=True) / np.maximum(counts, 1)
    )
    lengths = np.linalg.norm(values, axis=1)
    usable = (counts[:, 0] >= FEWEST_VALUES) & (lengths > 1e-9)
    values, membership = values[usable] / lengths[usable, None], membership[:, usable]
    total, sizes = len(values), membership.sum(axis=1)
    tested = np.flatnonzero((sizes >= min_size) & (sizes <= total - min_size))
    membership, sizes = membership[tested], sizes[tested, None]

    scores = scores - scores.mean(axis=1, keepdims=True)
    scores /= np.linalg.norm(scores, axis=1, keepdims=True) + 1e-300
    correlations = np.clip(values @ scores.T, -0.999, 0.999)
    sums = membership @ values
    inflation = (np.vecdot(sums, sums)[:, None] - (sums @ scores.T) ** 2) / (
        membership @ (1 - correlations**2)
    )
    z = np.arctanh(correlations)
    z -= z.sum(axis=0) / max(total, 1)
    others = total - sizes
    gap = (membership @ z) / sizes * total / others
    pooled = (np.sum(z**2, axis=0) - gap**2 * sizes * others / total) / (total - 2)
    t = gap / np.sqrt(pooled * (np.maximum(inflation, 1) / sizes + 1 / others))
    at, component = np.indices(t.shape).reshape(2, -1)
    return pd.DataFrame(
        {
            "at": component,
            "gene_set": tested[at],
            "size": sizes[at, 0].astype(int),
            "correlation": ((inflation - 1) / (sizes - 1)).ravel(),
            "statistic": t.ravel(),
            "p_value": 2 * scipy.stats.t.sf(np.abs(t.ravel()), min(values.shape[1], total) - 2),
        }
    )
