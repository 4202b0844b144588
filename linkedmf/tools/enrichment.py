"""Gene sets whose members follow a factor more than other genes do."""

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy

from linkedmf.classic.common.regressions import observed_means
from linkedmf.core.errors import InputError, check_count, listing, quote
from linkedmf.core.inputs.alignment import EXAMPLES
from linkedmf.core.memory import check_dense
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.io.tables.files import read_text
from linkedmf.linalg.arrays import Floats, Sparse
from linkedmf.tools.access import standardized
from linkedmf.tools.selection import select
from linkedmf.tools.significance import with_q_values

COLUMNS = ["position", "row_set", "gene_set"]
RESULTS = ["size", "correlation", "statistic", "p_value"]
FEWEST_VALUES = 5  # of a feature, for its correlation with the scores to count
BYTES_PER_CELL = 32  # four copies of a row set


def read_gmt(path: str | os.PathLike[str]) -> dict[str, list[str]]:
    """Read gene sets from a GMT file.

    Parameters
    ----------
    path : str or path-like
        A text file whose lines each hold a name, a description and the genes, separated by tabs.

    Returns
    -------
    dict
        From each set's name to the list of its genes.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import linkedmf as lmf
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "sets.gmt")
    ...     _ = path.write_text("repair\\tmismatch repair\\tMLH1\\tMSH2")
    ...     lmf.tl.read_gmt(path)
    {'repair': ['MLH1', 'MSH2']}
    """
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
    factors: Any = None,
    modules: Any = None,
    genes: Mapping[Any, str] | Callable[[Any], str] | None = None,
    min_size: int = 5,
) -> pd.DataFrame:
    """Test whether a set's features correlate with a factor more, or less, than the others do.

    Genes that move together are not independent observations. As in CAMERA, the variance of a set's
    mean is inflated by the correlation that its members keep once the factor is taken out.
    A factor is tested in the row sets where it has a loading that stands out from the noise.

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.
    gene_sets : str, path-like or dict
        A GMT file, or a dict from a set's name to its genes. Letter case is ignored.
    factors : str or list of str, optional
        The names of the factors to test, such as "F1". By default, all.
    modules : int, list of int or "all", optional
        The positions of modules whose components to test in place of factors. The table then has
        `module` and `component` in place of `factor`.
    genes : dict or callable, optional
        Gives the gene of a feature whose label is something else, such as a site or a probe. By
        default the labels are the genes.
    min_size : int, default 5
        The fewest features of a row set that a set must have to be tested there.

    Returns
    -------
    DataFrame
        By `factor`, `row_set` and `gene_set`, the smallest `p_value` first. The
        `statistic` is positive if the set rises with the scores, `size` counts its members, and
        `correlation` is that among them. `q_value` controls the false discovery rate over the
        whole table.

    References
    ----------
    Wu, D. and Smyth, G. K. (2012). Camera: a competitive gene set test accounting for inter-gene
    correlation. Nucleic Acids Research, 40(17), e133.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> fit = lmf.ev_bidifac(lmf.simulate({"rna": 150, "protein": 100}, 60, rank=1).data)
    >>> highest = fit.factors.loadings.loc["rna", "F1"].nlargest(15).index
    >>> lmf.tl.enrich(fit, {"highest": highest})[["factor", "row_set", "size"]].head(1)
      factor row_set  size
    0     F1     rna    15
    """
    chosen, (rows, cols) = select(fit, factors, modules), fit.data.axes
    check_count("min_size", min_size, 2)
    sets = gene_sets if isinstance(gene_sets, Mapping) else read_gmt(gene_sets)
    pairs = [(s, gene) for s, members in enumerate(sets.values()) for gene in members]
    listed = pd.DataFrame(pairs, columns=["set", "gene"], dtype=object).dropna()
    listed = listed.assign(gene=[str(gene).upper() for gene in listed["gene"]]).drop_duplicates()
    names, tables, matched = np.array(list(sets), object), [], False
    for i, labels in enumerate(rows.labels):
        membership = _membership(listed, labels, genes, len(sets))
        if not (membership.sum(axis=1) >= min_size).any():
            continue
        check_dense((len(labels), sum(cols.sizes)), BYTES_PER_CELL)
        values = standardized(fit, i, np.arange(len(labels)), list(map(np.arange, cols.sizes)))
        matched, covering = True, np.flatnonzero(chosen.loadings[:, rows.spans[i]].any(axis=1))
        for group in chosen.by_samples(covering.tolist()):
            inside = chosen.informed[group[0]] & ~np.isnan(values).all(axis=0)
            if inside.sum() < FEWEST_VALUES:
                continue
            table = _camera(values[:, inside], chosen.right[group][:, inside], membership, min_size)
            table["position"] = np.array(group)[table["position"]]
            table["gene_set"] = names[table["gene_set"]]
            tables.append(table.assign(row_set=rows.name_index[[i] * len(table)]))
    if not matched:
        raise InputError(
            f"No gene set has {min_size} of the fit's features. The sets hold "
            f"{listing(listed['gene'], EXAMPLES)}, and the features are "
            f"{listing(rows.labels[0], EXAMPLES)}. Map them with genes=."
        )
    columns = COLUMNS + RESULTS
    table = pd.concat(tables)[columns] if tables else pd.DataFrame(columns=columns)
    return with_q_values(chosen.named(table))


def _membership(listed: pd.DataFrame, labels: pd.Index, genes: Any, count: int) -> Sparse:
    """Return the (sets, features) matrix that is 1 where a feature's gene is in a set."""
    symbols = labels if genes is None else labels.map(genes)
    features = pd.DataFrame({"gene": [str(gene).upper() for gene in symbols]}, dtype=object)
    pairs = listed.merge(features.reset_index(names="feature")[symbols.notna()])
    cells = pairs[["set", "feature"]].to_numpy(int).T
    return scipy.sparse.csr_array((np.ones(len(pairs)), tuple(cells)), (count, len(labels)))


def _camera(values: Floats, scores: Floats, membership: Sparse, min_size: int) -> pd.DataFrame:
    """Test each set against each row of `scores`."""
    counts = np.sum(~np.isnan(values), axis=1)
    values = np.nan_to_num(values - observed_means(values)[:, None])
    lengths = np.linalg.norm(values, axis=1)
    usable = (counts >= FEWEST_VALUES) & (lengths > 1e-9)
    values, membership = values[usable] / lengths[usable, None], membership[:, usable]
    total, sizes = len(values), membership.sum(axis=1)
    tested = np.flatnonzero((sizes >= min_size) & (sizes <= total - min_size))
    membership, sizes = membership[tested], sizes[tested, None]

    scores = scores - scores.mean(axis=1, keepdims=True)
    scores /= np.linalg.norm(scores, axis=1, keepdims=True) + 1e-300
    correlations = np.clip(values @ scores.T, -0.999, 0.999)
    sums = membership @ values
    # The variance of a set's sum of residuals, over what independent members would give.
    inflation = np.vecdot(sums, sums)[:, None] - (sums @ scores.T) ** 2
    inflation /= membership @ (1 - correlations**2)
    z = np.arctanh(correlations)
    z -= z.sum(axis=0) / max(total, 1)
    others = total - sizes
    gap = (membership @ z) / sizes * total / others
    pooled = (np.sum(z**2, axis=0) - gap**2 * sizes * others / total) / (total - 2)
    t = gap / np.sqrt(pooled * (np.maximum(inflation, 1) / sizes + 1 / others))
    gene_set, position = np.indices(t.shape).reshape(2, -1)
    return pd.DataFrame(
        {
            "position": position,
            "gene_set": tested[gene_set],
            "size": sizes[gene_set, 0].astype(int),
            "correlation": ((inflation - 1) / (sizes - 1)).ravel(),
            "statistic": t.ravel(),
            "p_value": 2 * scipy.stats.t.sf(np.abs(t.ravel()), min(values.shape[1], total) - 2),
        }
    )
