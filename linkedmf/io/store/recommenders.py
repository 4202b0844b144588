"""A recommender in a saved file: its interactions as a grid, and its parameters under /extras."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from linkedmf import recommend as rec
from linkedmf.core.errors import InputError
from linkedmf.core.result.solution import Convergence
from linkedmf.io.store.grids import read_axes, read_grid, write_axes, write_grid
from linkedmf.io.store.kinds import Kind, check_constants
from linkedmf.io.store.recommenders_version1 import migrate_design_fit, migrate_recommender
from linkedmf.io.store.tree import Tree
from linkedmf.linalg.kernels import ridge, svd
from linkedmf.recommend.cold_start import ColdStart
from linkedmf.recommend.data.features import Features
from linkedmf.recommend.data.grids import DenseGrid, from_grid, to_grid
from linkedmf.recommend.data.ids import NOUNS
from linkedmf.recommend.fitted import Fitted
from linkedmf.recommend.models import lightfm, pmf
from linkedmf.recommend.models.evb import decomposition, implicit, priors, ratings
from linkedmf.recommend.models.fm import design
from linkedmf.recommend.models.fm import model as fm
from linkedmf.recommend.models.ncf import model as ncf
from linkedmf.recommend.models.ncf.network import Network
from linkedmf.recommend.scorer import Scale, Scorer, with_biases
from linkedmf.recommend.training import pairwise, sampler, spectrum

# The scorer of each method. EVB has another one for ratings.
SCORERS: Mapping[str, type] = {
    "BPR": lightfm.PairwiseScorer,
    "DirectAU": Scorer,
    "EVB": implicit.SpectralScorer,
    "FM": fm.FMScorer,
    "LightFM": lightfm.PairwiseScorer,
    "NCF": ncf.NeuralScorer,
    "PMF": pmf.PMFScorer,
    "Popularity": Scorer,
}
# The entries of each class, as "entry" or "entry=field". The entries' names are the format. When a
# field is renamed, only what follows the "=" may change.
LAYOUTS: Mapping[type, str] = {
    Scorer: "scale",
    pmf.PMFScorer: "scale penalties=ridges history_offsets=offsets",
    lightfm.PairwiseScorer: "scale feature_embeddings=embeddings negative_pool=pool",
    ncf.NeuralScorer: "scale network negative_pool=pool",
    fm.FMScorer: "scale prior context context_parameters latest_user_vectors=latest",
    ratings.PosteriorScorer: "scale prior item_variances noise_variance=noise convergence",
    implicit.SpectralScorer: "scale projection feature_projection=from_features choices "
    "item_singular_vectors=axes item_similarities=similarities",
    rec.FactorizationMachine: "scale bias weights_and_factors=parameters feature_maxima=sizes",
    Scale: "offset unit link shift lowest highest",
    Features: "names=labels values shift divisor=scale known constant",
    ColdStart: "mean=average feature_embeddings=embeddings",
    priors.UserPrior: "intercept coefficients penalties=ridge count_power",
    design.Context: "group_sizes=sizes first_time=start last_time=end",
    Network: "gmf_rank=product layers output",
    Convergence: "converged cycles change",
}
# The entries that are groups, with the class that each is read as.
GROUPS: Mapping[str, type] = {
    "scale": Scale,
    "prior": priors.UserPrior,
    "context": design.Context,
    "network": Network,
    "convergence": Convergence,
    "feature_projection": ColdStart,
}


def constants(method: str) -> dict[str, float]:
    """Return the constants that a loaded model takes from the code, by their names in a file.

    They govern `fold_in` and `decomposition`. Those that give stored arrays their meaning are
    fields of the model instead, so that no prediction depends on the code's.
    """
    sampling = {
        "negative_draws": sampler.MOST_DRAWS,
        "random_multiplier": int(sampler.MULTIPLIER),
        "random_increment": int(sampler.INCREMENT),
    }
    if method in ("PMF", "FM"):
        epochs = (pmf if method == "PMF" else fm).FOLD_EPOCHS
        return sampling | {"fold_in_epochs": epochs, "passes": ridge.PASSES, "zeros": sampler.ZEROS}
    if method == "NCF":
        return sampling | {"fold_in_epochs": ncf.FOLD_EPOCHS, "adagrad_start": ncf.FIRST_SQUARES}
    if method in ("BPR", "LightFM"):
        return sampling | {
            "fold_in_epochs": lightfm.FOLD_EPOCHS,
            "adagrad_start": lightfm.FIRST_SQUARES,
            "warp_draws": pairwise.WARP_DRAWS,
            "least_cell_size": pairwise.LEAST_CELL,
            "least_group_size": pairwise.LEAST_ITEMS,
            "most_groups": pairwise.MOST_GROUPS,
        }
    if method == "EVB":
        return {
            "passes": ridge.CONVERGED_PASSES,
            "count_power": spectrum.COUNT_POWER,
            "refresh_steps": decomposition.REFRESH_STEPS,
            "least_noise_share": decomposition.LEAST_NOISE_SHARE,
            "least_feature_noise": decomposition.LEAST_FEATURE_NOISE,
            "rank_tolerance": decomposition.RANK_TOLERANCE,
            "eigenvalue_tolerance": svd.ROUNDING,
        }
    return {}


def write_recommender(model: rec.Recommender[Any]) -> Tree:
    """Return the tree of a recommender, which need not be fitted."""
    if type(model) is not getattr(rec, method := type(model).__name__, None):
        raise InputError(f"Cannot save a {method}: only the package's models can be loaded again.")
    settings = {field.name: getattr(model, field.name) for field in fields(model)}
    extra: Tree = {"history": getattr(model, "history", None)}
    root = {"method": method, "settings": settings, "extras": {"recommender": extra}}
    if (state := model._state) is None:
        return root
    scorer, grid = state.scorer, state.grid
    extra |= _write(scorer) | {"predicts_ratings": state.rated, "constants": constants(method)}
    extra["dense_grid"] = grid and write_axes(grid.axes) | {"means": grid.means, "sd": grid.sd}
    for side, noun in enumerate(NOUNS):
        biases = scorer.vectors[side][:, 1 - side] if scorer.biases > 1 - side else None
        extra[f"{noun}_vectors"], extra[f"{noun}_biases"] = scorer.factors(side), biases
        extra[f"{noun}_warm"] = state.warm[side]
        extra[f"{noun}_features"] = _write(state.catalog.features[side])
        extra[f"{noun}_cold_start"] = _write(state.cold_starts[side])
    return root | write_grid(to_grid(state.catalog))


def read_recommender(tree: Tree) -> rec.Recommender[Any]:
    """Undo `write_recommender`."""
    method, extra = tree["method"], tree["extras"]["recommender"]
    if method not in SCORERS:
        raise InputError(f"The file is from a newer release: this one has no {method}. Upgrade.")
    model: rec.Recommender[Any] = getattr(rec, method)(**tree["settings"])
    if isinstance(model, rec.IterativeRecommender):
        model.history = extra["history"]
    if "data" not in tree:
        return model
    check_constants(extra["constants"], constants(method), "`fold_in` and `decomposition`")
    factors, biases, warm, features, cold_starts = (
        [extra[f"{noun}_{entry}"] for noun in NOUNS]
        for entry in ("vectors", "biases", "warm", "features", "cold_start")
    )
    count, rated = sum(b is not None for b in biases), extra["predicts_ratings"]
    users, items = (_joined(side, biases[side], factors[side], count) for side in (0, 1))
    kind = ratings.PosteriorScorer if method == "EVB" and rated else SCORERS[method]
    scorer = _read(kind, extra, users=users, items=items, biases=count)
    features = [_read(Features, stored) for stored in features]
    catalog = replace(from_grid(read_grid(tree))[0], features=features)
    if grid := extra["dense_grid"]:
        grid = DenseGrid(read_axes(grid), grid["means"], grid["sd"])
    cold_starts = [_read(ColdStart, stored) for stored in cold_starts]
    model._state = Fitted(catalog, scorer, cold_starts, warm, rated, grid)
    return model


def _joined(side: int, biases: Any, factors: Any, count: int) -> Any:
    """Return one side's vectors as a `Scorer` holds them, after `count` columns for the biases."""
    vectors = with_biases(side, 0 if biases is None else biases, factors)
    return np.ascontiguousarray(np.delete(vectors, slice(count, 2), axis=1))


def _entries(kind: type) -> list[tuple[str, str]]:
    return [(entry.split("=")[0], entry.split("=")[-1]) for entry in LAYOUTS[kind].split()]


def _write(part: Any) -> Any:
    if type(part) not in LAYOUTS:
        return part
    return {entry: _write(getattr(part, field)) for entry, field in _entries(type(part))}


def _read(kind: type | None, stored: Any, **others: Any) -> Any:
    if kind is None or stored is None:
        return stored
    parts = {field: _read(GROUPS.get(entry), stored[entry]) for entry, field in _entries(kind)}
    return kind(**parts, **others)


RECOMMENDER = Kind(rec.Recommender, write_recommender, read_recommender, migrate_recommender)
FACTORIZATION_MACHINE = Kind(
    rec.FactorizationMachine,
    lambda fit: {"extras": {"factorization_machine": _write(fit)}},
    lambda tree: _read(rec.FactorizationMachine, tree["extras"]["factorization_machine"]),
    migrate_design_fit,
)
