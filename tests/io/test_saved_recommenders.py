"""Recommenders in saved files. test_saving.py opens the reference files of version 1."""

import ast
import inspect
import sys
import warnings
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import linkedmf as lmf
from linkedmf import recommend as rec
from linkedmf.io.store import recommenders, recommenders_version1
from linkedmf.recommend.models import pmf
from tests.recommend.planted import clubs_of, ratings

SHORT = {"rank": 3, "epochs": 2}
MODELS = {
    "evb": (rec.EVB, {}, False),
    "evb-ratings": (rec.EVB, {}, True),
    "pmf": (rec.PMF, SHORT | {"constrained": True, "logistic": True}, True),
    "pmf-implicit": (rec.PMF, SHORT, False),
    "fm": (rec.FM, SHORT | {"groups": ["last", "time", "history"]}, True),
    "bpr": (rec.BPR, SHORT, False),
    "lightfm": (rec.LightFM, SHORT, False),
    "directau": (rec.DirectAU, SHORT, False),
    "ncf": (rec.NCF, SHORT | {"layers": (4, 3, 2)}, False),
    "popularity": (rec.Popularity, {}, False),
}
TABLE = ratings(60, 40, share=0.6)[0].assign(day=lambda table: np.arange(len(table)) % 50)


def fitted(name):
    """Users 60 and 61, and items 40 and 41, have features but no interactions."""
    kind, settings, rated = MODELS[name]
    features = {"user_features": clubs_of(range(62)), "item_features": clubs_of(range(42))}
    data = rec.interactions(TABLE, rating="rating" if rated else None, time="day", **features)
    return kind(**settings).fit(data)


def predictions(model):
    with pytest.warns(lmf.DataWarning, match="never seen 1 user"):
        scores = model.predict([0, 60, 99], [41, 1, 2], times=20)
    return [scores, model.fitted().to_numpy(), model.recommend(k=3)["score"]]


def behavior(model):
    history = TABLE[TABLE["user"] < 10][::8].assign(user=lambda table: table["user"] + 70)
    wider = model.fold_in(history, user_features=clubs_of([70, 85]), item_features=clubs_of([50]))
    found = [*predictions(model), *predictions(wider), model.similar_items(k=2)["score"]]
    if isinstance(model, rec.EVB):
        found.append(wider.decomposition.fitted()["items", "users"])
    return np.concatenate([np.ravel(part) for part in found])


def reloaded(result, folder):
    lmf.save(result, folder / "saved.h5")
    return lmf.load(folder / "saved.h5")


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_is_the_original(name, tmp_path):
    loaded = reloaded(model := fitted(name), tmp_path)
    assert repr(loaded) == repr(model)
    np.testing.assert_array_equal(behavior(loaded), behavior(model))
    if isinstance(model, rec.IterativeRecommender):
        assert len(model.history) == 2
        pd.testing.assert_frame_equal(loaded.history, model.history)


@pytest.mark.parametrize("name", MODELS)
def test_an_unfitted_model_keeps_its_settings(name, tmp_path):
    kind, settings, _ = MODELS[name]
    loaded = reloaded(kind(seed=7, **settings), tmp_path)
    assert repr(loaded) == repr(kind(seed=7, **settings))
    with pytest.raises(lmf.InputError, match="not fitted"):
        loaded.recommend()


def test_the_item_similarities_of_very_sparse_data_come_back(tmp_path):
    model = rec.EVB().fit(
        rec.interactions(sparse.random_array((400, 300), density=0.008, rng=0) > 0)
    )
    assert model.decomposition.settings["tail"] > 0
    pd.testing.assert_frame_equal(reloaded(model, tmp_path).recommend(), model.recommend())


def test_h5py_alone_gives_the_predictions(tmp_path):
    lmf.save(model := fitted("pmf-implicit"), tmp_path / "saved.h5")
    with h5py.File(tmp_path / "saved.h5") as file:
        stored, scale = file["extras/recommender"], dict(file["extras/recommender/scale"].attrs)
        raw = stored["item_vectors"][()] @ stored["user_vectors"][()].T
        raw += stored["item_biases"][()][:, None] + stored["user_biases"][()]
        assert list(file["row_sets/0/features"]) == list(model.item_vectors.index)
    scores = np.clip(scale["offset"] + scale["unit"] * raw, scale["lowest"], scale["highest"])
    np.testing.assert_allclose(scores, model.fitted().to_numpy(), atol=1e-5)


@cache
def statements(module):
    return ast.parse(inspect.getsource(module)).body


def defined_constants():
    """Yield the module and the name of each number that the recommenders' code defines."""
    layout = {"USER", "ITEM", "BIASES", "BPR", "WARP", "LOGISTIC", "LABELLED"}
    for module in recommender_modules():
        for node in statements(module):
            for target in node.targets if isinstance(node, ast.Assign) else ():
                for name in {getattr(part, "id", "") for part in ast.walk(target)} - layout:
                    if type(vars(module).get(name)) in (int, float):
                        yield module, name


def recommender_modules():
    homes = "linkedmf.recommend.", "linkedmf.linalg.kernels.ridge", "linkedmf.linalg.kernels.svd"
    return [module for name, module in list(sys.modules.items()) if name.startswith(homes)]


def retune(monkeypatch, module, name):
    """Double a constant where it is defined, and wherever it is imported."""
    for other in recommender_modules():
        imports = [n for n in statements(other) if hasattr(n, "module")]
        if any(n.module == module.__name__ and name in [a.name for a in n.names] for n in imports):
            monkeypatch.setattr(other, name, 2 * getattr(module, name))
    monkeypatch.setattr(module, name, 2 * getattr(module, name))


def test_no_retuned_constant_changes_a_loaded_model_in_silence(tmp_path):
    models = {name: fitted(name) for name in MODELS}
    # This also compiles every kernel, so none can be cached with a retuned constant.
    expected = {name: behavior(model) for name, model in models.items()}
    constants = list(defined_constants())
    assert len(constants) > 80
    for name, model in models.items():
        lmf.save(model, tmp_path / "saved.h5")
        recorded = recommenders.constants(method := type(model).__name__)
        with pytest.MonkeyPatch.context() as monkeypatch:
            for module, constant in constants:
                with pytest.MonkeyPatch.context() as trial:
                    trial.setattr(module, constant, -1)
                    announced = recommenders.constants(method) != recorded
                if not announced:
                    retune(monkeypatch, module, constant)
            found = behavior(lmf.load(tmp_path / "saved.h5"))
        np.testing.assert_allclose(found, expected[name], atol=1e-6, err_msg=name)


def test_a_retuned_constant_of_fold_in_is_named_and_changes_no_prediction(tmp_path, monkeypatch):
    lmf.save(model := fitted("pmf"), tmp_path / "saved.h5")
    monkeypatch.setattr(pmf, "FOLD_EPOCHS", 7)
    for path in (Path(__file__).with_name("saved") / "pmf.h5", tmp_path / "saved.h5"):
        with pytest.warns(lmf.DataWarning, match="fold_in_epochs = 50, and this release has 7"):
            loaded = lmf.load(path)
    np.testing.assert_array_equal(loaded.fitted().to_numpy(), model.fitted().to_numpy())


@pytest.mark.parametrize("method", recommenders.SCORERS)
def test_the_migration_supplies_every_constant_that_is_recorded(method):
    supplied = recommenders_version1.CONSTANTS.get(method, {})
    assert supplied.keys() == recommenders.constants(method).keys()


@pytest.mark.parametrize("name", ["evb", "evb-ratings", "fm", "lightfm", "ncf", "pmf-grid"])
def test_a_model_of_version_1_can_be_saved_again(name, tmp_path):
    with warnings.catch_warnings(action="error"):
        old = lmf.load(Path(__file__).with_name("saved") / f"{name}.h5")
    pd.testing.assert_frame_equal(reloaded(old, tmp_path).recommend(), old.recommend())


def test_a_subclass_is_refused(tmp_path):
    class Mine(rec.Popularity):
        pass

    with pytest.raises(lmf.InputError, match="Cannot save a Mine"):
        lmf.save(Mine(), tmp_path / "saved.h5")
