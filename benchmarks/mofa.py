"""mofapy2 on a grid: row sets are its views, and column sets its groups."""

import contextlib
import io
import warnings

import numpy as np
import pandas as pd
from mofapy2.run.entry_point import entry_point


def mofa_fitted(data, factors):
    """Return mofapy2's fitted grid, in fast mode and on blocks scaled to unit variance."""
    rows, cols = range(len(data.row_sets)), range(len(data.col_sets))
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        means = [
            [np.nan_to_num(np.nanmean(data.block(i, j), axis=1, keepdims=True)) for j in cols]
            for i in rows
        ]
        centered = [[data.block(i, j) - means[i][j] for j in cols] for i in rows]
        scales = [[np.nan_to_num(np.nanstd(block), nan=1.0) for block in row] for row in centered]
        model = entry_point()
        model.set_data_options(center_groups=False)
        views = [[(centered[i][j] / scales[i][j]).T for j in cols] for i in rows]
        model.set_data_matrix(views, likelihoods=["gaussian" for _ in rows])
        model.set_model_options(factors=factors)
        model.set_train_options(convergence_mode="fast", seed=1, quiet=True)
        model.build()
        model.run()
    nodes, samples = model.model.nodes, data.axes[1].spans
    scores, loadings = nodes["Z"].getExpectation(), nodes["W"].getExpectation()
    return np.block(
        [
            [loadings[i] @ scores[samples[j]].T * scales[i][j] + means[i][j] for j in cols]
            for i in rows
        ]
    )


def mofa_scores(tables, factors, seed=1):
    """Return mofapy2's scores, samples × factors, ranked by the variance that they explain.

    Tables of zeros and ones get the Bernoulli likelihood, and the others are scaled to equal
    variance. It runs to medium convergence, which is stricter than its default.
    """
    first, *others = (table.columns for table in tables.values())
    samples = first.append(others).unique()
    views = [table.reindex(columns=samples).to_numpy(float).T for table in tables.values()]
    binary = [np.isin(view[~np.isnan(view)], (0, 1)).all() for view in views]
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        model = entry_point()
        model.set_data_options(scale_views=True)
        likelihoods = ["bernoulli" if is_binary else "gaussian" for is_binary in binary]
        model.set_data_matrix([[view.copy()] for view in views], likelihoods=likelihoods)
        model.set_model_options(factors=factors)
        model.set_train_options(convergence_mode="medium", seed=seed, quiet=True)
        model.build()
        model.run()
        explained = model.model.calculate_variance_explained()[0].sum(axis=0)
    scores = model.model.nodes["Z"].getExpectation()
    return pd.DataFrame(scores[:, np.argsort(-explained)], samples)
