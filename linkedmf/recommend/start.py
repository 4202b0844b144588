"""Where the models that rank start from."""

import numpy as np

from linkedmf.evb.scaled import Scaled
from linkedmf.linalg.arrays import Singles
from linkedmf.linalg.factors import directions
from linkedmf.linalg.kernels.products import singles
from linkedmf.linalg.kernels.svd import random_start
from linkedmf.recommend.catalog import Catalog

STEPS = 2
JITTER = 0.03  # gives a use to the coordinates that the spectrum leaves empty


def spectral(catalog: Catalog, rank: int, length: float, rng: np.random.Generator) -> list[Singles]:
    """Return vectors of one length for the users and the items, along the leading components.

    From there a fit needs a fraction of the epochs that it needs from a random start.
    """
    pairs = catalog.positives.pairs
    spectrum = Scaled.of(pairs, random_start(pairs, rank, rng), STEPS).spectrum
    vectors = []
    for own in (spectrum.scores, spectrum.axes * singles(np.sqrt(spectrum.squares))):
        noise = rng.standard_normal((len(own), rank), np.float32) * np.float32(JITTER / rank**0.5)
        noise[:, : own.shape[1]] += directions(own)[0]
        vectors.append(noise * np.float32(length))
    return vectors
