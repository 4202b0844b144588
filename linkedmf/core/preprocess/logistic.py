"""Binary values as Gaussian pseudo-data on the logit scale."""

import numpy as np
from scipy.special import expit

from linkedmf.linalg.arrays import Floats

# A feature's curvature p(1 − p) is at least its value at this p, which keeps Newton steps short.
RAREST = 0.02
MOST_LOGIT = 30.0  # logits are clipped here, so that no probability rounds to 0 or 1


def probabilities(logits: Floats) -> Floats:
    """Return the probabilities that have these logits."""
    return np.asarray(expit(np.clip(logits, -MOST_LOGIT, MOST_LOGIT)))


def curvatures(values: Floats, logits: Floats) -> Floats:
    """Return each feature's mean of p(1 − p), over its observed values."""
    p, seen = probabilities(logits), ~np.isnan(values)
    means = np.sum(seen * p * (1 - p), axis=1) / np.maximum(seen.sum(axis=1), 1)
    return np.asarray(np.maximum(means, RAREST * (1 - RAREST)))


def pseudo_data(values: Floats, logits: Floats, curvature: Floats) -> Floats:
    """Return the data whose squared error matches the logistic loss in slope and mean curvature."""
    return np.asarray(logits + (values - probabilities(logits)) / curvature[:, None])
