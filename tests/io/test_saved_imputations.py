import ast
import importlib
import pkgutil
import warnings
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import linkedmf as lmf
import linkedmf.imputation
from linkedmf.imputation import imputer
from linkedmf.imputation.stack import predictors
from linkedmf.io.store.imputation import learned, version1
from tests.support import with_holes, without_notes

pytestmark = without_notes
# Written by release 0.1, with what it computed from them. They must never be written again.
VERSION_1 = Path(__file__).with_name("saved") / "imputations"


def mixed():
    """Censored intensities, counts that some samples lack, and binary values."""
    rng = np.random.default_rng(0)
    logs = np.outer(rng.normal(size=80), rng.normal(size=24)) + rng.normal(0, 0.5, (80, 24))
    low = 2 ** (logs[:50] + np.linspace(8, 16, 50)[:, None])
    tables = {
        "ms": np.where(low > 2**9.5, low, np.nan),
        "rna": np.where(np.arange(24) < 2, np.nan, rng.poisson(np.exp(2 + logs[50:70]))),
        "mut": with_holes(rng, logs[70:] > 0, 0.1),
    }
    return lmf.LinkedMatrices.vertical(tables, groups=["a", "b"] * 12)


def gaussian(**holes):
    return lmf.simulate({"ms": 24, "rna": 16}, {"a": 10, "b": 8, "c": 8}, rank=1, **holes).data


def lacking_a_block():
    data = gaussian(missing=0.1, missing_rows=0.1)
    keys = [(r, c) for r in data.row_sets for c in data.col_sets if (r, c) != ("rna", "b")]
    return lmf.LinkedMatrices({key: data[key] for key in keys})


def new_samples(result):
    return {"ms": result.fit.data["ms", "a"].iloc[:, :3].rename(columns="new {}".format)}


def of_new_samples():
    result = lmf.impute(mixed())
    return result.transform(new_samples(result), col_set="b")


MAKERS = {
    "new-samples": of_new_samples,
    "missing-block": lambda: lmf.impute(lacking_a_block(), seed=2),
    "model-alone": lambda: lmf.impute(gaussian(missing=0.1), method="ev_bidifac"),
    "no-holes": lambda: lmf.impute(gaussian()),
}


def stored(result):
    """What must come back exactly, whatever becomes of the imputer."""
    grids = result.values, result.sd, result.was_missing, result.only_mean, *result.interval(0.8)
    found = [grid.to_numpy().ravel() for grid in grids]
    if result.was_missing.to_numpy().any():
        found += [result.weights["weight"], result.validation["error"]]
    return np.concatenate([*found, list(result.detection_limits.values())])


def computed(result):
    new = result.transform(new_samples(result), col_set="a")
    return np.concatenate([g.to_numpy().ravel() for g in (new.values, new.sd, *result.draw(1))])


def reloaded(result, path):
    lmf.save(result, path)
    with warnings.catch_warnings(action="error"):
        return lmf.load(path)


@pytest.mark.parametrize("name", MAKERS)
def test_tables_come_back_exactly_and_the_imputer_works_as_before(name, tmp_path):
    loaded = reloaded(result := MAKERS[name](), tmp_path / "a.h5")
    np.testing.assert_array_equal(stored(loaded), stored(result))
    np.testing.assert_allclose(computed(loaded), computed(result), 1e-6, 1e-9)
    pd.testing.assert_frame_equal(loaded.values.to_frame(), result.values.to_frame())
    assert repr(loaded) == repr(result)


@pytest.mark.parametrize("name", MAKERS)
def test_files_of_version_1_open_whole_and_save_again(name, tmp_path):
    with np.load(VERSION_1 / "expected.npz") as expected:
        result = reloaded(lmf.load(VERSION_1 / f"{name}.h5"), tmp_path / "a.h5")
        np.testing.assert_allclose(stored(result), expected[f"{name} stored"], 1e-12)
        assert repr(result) == expected[f"{name} printed"]
        if name == "no-holes" or imputer.VERSION > 1:  # the weights are learned afresh
            assert np.isfinite(computed(result)).all()
        else:
            # If this fails, a formula has changed the meaning of stored weights: raise VERSION.
            np.testing.assert_allclose(computed(result), expected[f"{name} computed"], 1e-6, 1e-9)
            assert result.weights["predictor"].tolist() == expected[f"{name} predictors"].tolist()


@pytest.mark.parametrize(
    ("module", "constant", "value", "name"),
    [
        (predictors, "ENTRY_RIDGES", (0.01, 0.05, 9.0), "entry_regression_ridges"),
        (imputer, "VERSION", imputer.VERSION + 1, "algorithm_version"),
    ],
)
def test_a_changed_imputer_keeps_its_tables_and_learns_again(
    module, constant, value, name, tmp_path, monkeypatch
):
    lmf.save(result := lmf.impute(data := mixed()), path := tmp_path / "a.h5")
    before, printed = stored(result), repr(result)
    monkeypatch.setattr(module, constant, value)
    with pytest.warns(lmf.DataWarning, match=f"differs .* '{name}'.* learns its weights again"):
        loaded = lmf.load(path)
    assert loaded.source.imputer.calibration is None
    again = reloaded(loaded, tmp_path / "b.h5")
    fresh = lmf.impute(data, fit=result.fit)
    expected = fresh.transform(new := new_samples(result), col_set="a")
    assert expected.detection_limits
    for each in (loaded, again):
        found = each.transform(new, col_set="a")
        np.testing.assert_allclose(stored(found), stored(expected), 1e-5, 1e-7)
        np.testing.assert_array_equal(stored(each), before)
        assert repr(each) == printed


def test_a_file_of_version_1_notices_a_retuned_constant(monkeypatch):
    monkeypatch.setattr(predictors, "ENTRY_RIDGES", (0.01, 0.05))
    with pytest.warns(lmf.DataWarning, match="entry_regression_ridges"):
        result = lmf.load(VERSION_1 / "missing-block.h5")
    assert "ridge 0.2" in set(result.weights["predictor"])
    assert "ridge 0.01" in set(result.transform(result.fit.data).weights["predictor"])


def test_an_unchanged_imputer_uses_its_stored_weights(tmp_path, monkeypatch):
    loaded = reloaded(result := lmf.impute(mixed()), tmp_path / "a.h5")
    for learner in ("calibrate", "learn_censoring"):
        monkeypatch.delattr(imputer, learner)
    np.testing.assert_allclose(computed(loaded), computed(result), 1e-6, 1e-9)


def test_every_constant_of_the_imputer_is_recorded(monkeypatch):
    no_effect = {"BYTES_PER_CELL", "CELLS_AT_ONCE", "LINES_AT_ONCE", "MOST_HELD_OUT", "METHODS"}
    recorded, checked = repr(learned.constants()), []
    for found in pkgutil.walk_packages(linkedmf.imputation.__path__, "linkedmf.imputation."):
        module = importlib.import_module(found.name)
        nodes = ast.walk(ast.parse(Path(module.__file__).read_text()))
        for name in {n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}:
            value = getattr(module, name, "")
            if name.isupper() and name not in no_effect and not isinstance(value, str):
                with monkeypatch.context() as patch:
                    patch.setattr(module, name, -1)
                    assert repr(learned.constants()) != recorded, f"Record {found.name}.{name}."
                checked.append(name)
    assert len(checked) == len(learned.constants())


def test_the_tables_can_be_read_with_h5py_alone(tmp_path):
    lmf.save(result := lmf.impute(mixed()), tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        for name in ("values", "sd", "was_missing"):
            found = file[f"extras/imputation/{name}"][:]
            np.testing.assert_array_equal(found, getattr(result, name).to_numpy())
        ridges = file["extras/imputation/imputer/constants/entry_regression_ridges"][:]
        assert tuple(ridges) == predictors.ENTRY_RIDGES


def test_an_imputation_on_demand_comes_back_on_demand(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("linkedmf.imputation.impute.MOST_HELD_OUT", 0)
        result = lmf.impute(mixed(), method="ev_bidifac")
    loaded = reloaded(result, tmp_path / "a.h5")
    assert "on demand" in repr(loaded.values)
    for found, expected in zip(
        *((r.values, r.sd, *r.interval()) for r in (loaded, result)), strict=True
    ):
        np.testing.assert_allclose(found.to_numpy(), expected.to_numpy(), 1e-12)


@pytest.mark.parametrize("container", [list, tuple, np.array, pd.Series])
def test_a_scikit_learn_imputer_keeps_its_settings_and_its_columns(container, tmp_path):
    table = pd.DataFrame(gaussian(missing=0.1).to_numpy().T).add_prefix("f")
    sets = container(["b", "a"] * 20)
    sets = sets.set_axis(table.columns) if container is pd.Series else sets
    estimator = lmf.LinkedImputer(row_sets=sets, censoring=False, seed=3)
    unfitted = reloaded(estimator, tmp_path / "a.h5")
    assert not hasattr(unfitted, "imputation_")
    assert type(unfitted.row_sets) is type(sets)
    assert (list(unfitted.row_sets), unfitted.censoring, unfitted.seed) == (list(sets), False, 3)
    loaded = reloaded(estimator.fit(table[:20]), tmp_path / "a.h5")
    np.testing.assert_allclose(loaded.transform(table), estimator.transform(table), 1e-9)
    with pytest.raises(ValueError, match="feature names"):
        loaded.transform(table.iloc[:, ::-1])


def test_a_holdout_comes_back_exactly(tmp_path):
    result = lmf.holdout(gaussian(), methods=["ev_bidifac", "knn"], repeats=1, level=0.8)
    loaded = reloaded(result, tmp_path / "a.h5")
    for name in ("blocks", "features", "cells"):
        pd.testing.assert_frame_equal(
            getattr(loaded, name), getattr(result, name), check_exact=True
        )
    assert loaded.level == 0.8


def test_the_migration_imports_none_of_our_classes():
    nodes = ast.walk(ast.parse(Path(version1.__file__).read_text()))
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    ours = {name for name in imported if name.startswith("linkedmf")}
    assert ours == {"linkedmf.io.store.tree", "linkedmf.io.store.version1"}
