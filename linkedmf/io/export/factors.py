"""The factors as other programs take them: as a plain table, and as coordinates of the samples."""

import numpy as np
import pandas as pd

from linkedmf.core.result.decomposition import Decomposition
from linkedmf.linalg.arrays import Floats

LEAST_WEIGHT = 1e-9  # so that loadings can be divided by it


def factor_list(fit: Decomposition) -> pd.DataFrame:
    """Return each factor's `share`, and the label of its `carrier`, or "" if it has none."""
    carriers = ["" if found is None else str(found[1]) for found in fit.factors.carrier]
    return fit.factors.share.to_frame().assign(carrier=np.array(carriers, object))


def embedding_weights(fit: Decomposition) -> Floats:
    """Return the sd that each factor's scores get among the coordinates of the samples.

    It is the root of the variance that the factor has when every feature is scaled to unit
    variance, as in a PCA of scaled data. So a rare mutation counts as one feature at most. Each
    factor's most extreme sample is left out of these variances, so no one sample can set them.
    """
    scores = fit.factors.scores.to_numpy()
    loadings = fit.factors.dense_loadings.to_numpy() / fit.model.noise_levels()[0][:, None]
    trimmed = np.where(np.abs(scores) < np.abs(scores).max(axis=0), scores, 0)
    covariance = trimmed.T @ trimmed / len(scores)
    variances = 1 + np.vecdot(loadings @ covariance, loadings)  # the noise, and the signal
    weights = np.sqrt(1 / variances @ loadings**2 * np.diag(covariance))
    return np.asarray(np.maximum(weights, LEAST_WEIGHT))
