"""Fits and grids in the saved format, read with and without linkedmf.

The files in saved/version-1 and saved/version-2 must never be written again. Those of version 1,
and the numbers in expected.npz beside them, come from release 0.1.
"""

import ast
import datetime
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import linkedmf as lmf
from linkedmf.core.preprocess import depth, families, logistic
from linkedmf.core.result import projection
from linkedmf.io.store import fits, kinds, tree, version1
from tests.support import without_notes

pytestmark = without_notes
SAVED = Path(__file__).with_name("saved")
VERSION_1 = sorted(path.stem for path in SAVED.glob("version-1/*.h5"))
TABLES = ["scores", "loadings", "components", "means", "noise_sd", "informed", "variance_explained"]


def old_fit(name="families"):
    return lmf.load(SAVED / f"version-1/{name}.h5")


def numbers(fit, new):
    tables = fit.scores, fit.loadings, fit.means, fit.informed, fit.summary()["share_of_row_set"]
    computed = fit.fitted().to_numpy(), fit.transform(new)
    return np.concatenate([np.ravel(table) for table in (*tables, *computed)])


def expected(name):
    with np.load(SAVED / "version-1/expected.npz") as stored:
        return stored[name]


def reloaded(result, folder, **options):
    lmf.save(result, folder / "saved.h5", **options)
    return lmf.load(folder / "saved.h5")


def example(language, containing):
    blocks = re.findall(
        rf"```{language}\n(.*?)```", Path("docs/saving.md").read_text("utf-8"), re.S
    )
    return next(block for block in blocks if containing in block)


@pytest.mark.parametrize("name", VERSION_1)
def test_a_fit_of_version_1_gives_the_numbers_of_its_release(name):
    fit = old_fit(name)
    np.testing.assert_allclose(numbers(fit, fit.data), expected(name), 1e-5, 1e-6)


@pytest.mark.parametrize("name", ["families", "odd-labels"])
def test_a_fit_of_version_2_gives_the_same_numbers(name):
    fit = lmf.load(SAVED / f"version-2/{name}.h5")
    np.testing.assert_allclose(numbers(fit, old_fit(name).data), expected(name), 1e-5, 1e-6)


def test_the_migration_imports_none_of_our_classes():
    nodes = ast.walk(ast.parse(Path(version1.__file__).read_text("utf-8")))
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    ours = {name for name in imported if name.startswith("linkedmf")}
    assert ours == {"linkedmf.io.store.labels", "linkedmf.io.store.tree"}


@pytest.mark.parametrize("data", [True, False])
@pytest.mark.parametrize("name", VERSION_1)
def test_stored_tables_come_back_exactly(name, data, tmp_path):
    loaded = reloaded(fit := old_fit(name), tmp_path, data=data)
    for table in TABLES:
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(fit, table), check_exact=True)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary(), check_exact=True)
    pd.testing.assert_frame_equal(loaded.signal().to_frame(), fit.signal().to_frame(), rtol=1e-12)
    np.testing.assert_allclose(numbers(loaded, fit.data), numbers(fit, fit.data), 1e-9, 1e-12)
    assert (repr(loaded), loaded.settings) == (repr(fit), fit.settings)
    assert loaded.solution.solver == fit.solution.solver
    if data:
        pd.testing.assert_frame_equal(loaded.working.to_frame(), fit.working.to_frame())


@pytest.mark.parametrize("method", ["bidifac", "jive", "ajive", "slide", "disco_sca", "bifactor"])
def test_every_method_keeps_its_signal(method, tmp_path):
    fit = getattr(lmf, method)(lmf.simulate([24, 16], 14, rank=1, strength=3).data)
    loaded = reloaded(fit, tmp_path)
    assert fit.modules
    np.testing.assert_allclose(numbers(loaded, fit.data), numbers(fit, fit.data), 1e-9, 1e-12)
    assert loaded.settings == fit.settings


def test_loadings_are_read_and_not_computed_again(tmp_path, monkeypatch):
    lmf.save(fit := old_fit("missing-block"), tmp_path / "fit.h5")
    before = numbers(fit, fit.data)
    monkeypatch.delattr("linkedmf.core.result.module.principal_axes")
    np.testing.assert_allclose(
        numbers(lmf.load(tmp_path / "fit.h5"), fit.data), before, 1e-9, 1e-12
    )


def test_without_data_the_file_has_no_values_and_what_needs_them_says_so(tmp_path):
    loaded = reloaded(fit := old_fit(), tmp_path, data=False)
    raw = (tmp_path / "saved.h5").read_bytes()
    for values in (fit.data.block(0, 0), fit.working.block(2, 0)):
        assert not any(value.tobytes() in raw for value in values.ravel())
    for needs_data in (
        lambda: loaded.data["rna", "a"],
        loaded.data.to_numpy,
        lambda: loaded.working.to_frame(),
        lambda: lmf.impute(loaded.data, fit=loaded),
        lambda: lmf.ev_bidifac(loaded.data),
        lambda: lmf.pl.heatmaps(loaded),
        lambda: lmf.to_mofa(loaded, tmp_path / "mofa.h5"),
        lambda: lmf.save(loaded, tmp_path / "again.h5"),
    ):
        with pytest.raises(lmf.InputError, match="saved with data=False"):
            needs_data()
    assert repr(reloaded(lmf.tl.rotate(loaded), tmp_path, data=False)) == repr(fit)
    with pytest.raises(lmf.InputError, match="LinkedMatrices cannot work without its data"):
        lmf.save(fit.data, tmp_path / "grid.h5", data=False)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("module", "constant"),
    [
        (depth, "MOST_LOG_SCALE"),
        (families, "EMPTY_LIBRARY"),
        (families, "HIGHEST_LOG"),
        (logistic, "MOST_LOGIT"),
        (projection, "ABSOLUTE_RIDGE_FLOOR"),
        (projection, "RELATIVE_RIDGE_FLOOR"),
    ],
)
def test_a_retuned_guard_is_announced(module, constant, version, monkeypatch):
    monkeypatch.setattr(module, constant, 0.125)
    with pytest.warns(lmf.DataWarning, match=r"was saved with \w+ = .* this release has 0\.125"):
        lmf.load(SAVED / f"version-{version}/families.h5")


def test_a_loaded_fit_uses_the_constants_that_it_was_saved_with(tmp_path):
    fit = old_fit()
    frame = fit.data.to_frame()
    frame.iloc[::2] = np.nan
    new = {(r, "a"): frame.loc[r, "a"] for r in fit.data.row_sets}
    penalties = {s: replace(p, relief=0.5) for s, p in fit.model.penalties.items()}
    fit = fit.with_model(penalties=penalties)
    for retuned in (
        fit.with_model(logit_steps=1),
        fit.with_model(logit_damping=0.01),
        fit.with_model(penalties={s: replace(p, margin=0.0) for s, p in penalties.items()}),
    ):
        assert not np.allclose(retuned.transform(new), fit.transform(new))
        np.testing.assert_allclose(
            reloaded(retuned, tmp_path).transform(new), retuned.transform(new)
        )


def test_a_bug_in_a_reader_is_not_reported_as_damage(monkeypatch):
    def broken(_):
        raise KeyError("a slip")

    monkeypatch.setattr(fits, "read_axes", broken)
    with pytest.raises(KeyError, match="a slip"):
        lmf.load(SAVED / "version-2/families.h5")
    with pytest.raises(lmf.InputError, match=r"a slip.* a bug in linkedmf") as raised:
        old_fit()
    assert "damaged" not in str(raised.value)


def test_entries_that_a_later_release_adds_are_ignored_and_its_versions_refused(
    tmp_path, monkeypatch
):
    def write(fit):
        root = fits.write_fit(fit) | {"extension": {"scores": np.eye(2)}, "extras": {"fit": {}}}
        root["convergence"]["objective"] = np.ones(3)
        return root

    fit = old_fit()
    for version in (1, 2):
        with monkeypatch.context() as patch:
            patch.setattr(fits, "FIT", replace(fits.FIT, write=write, version=version))
            lmf.save(fit, tmp_path / f"{version}.h5")
    assert lmf.load(tmp_path / "1.h5").scores.equals(fit.scores)
    with pytest.raises(lmf.InputError, match="newer release: it has version 2 of /extras/fit"):
        lmf.load(tmp_path / "2.h5")
    monkeypatch.delitem(kinds.REGISTRY, "fit")
    with pytest.raises(lmf.InputError, match="newer release: this one has no 'fit'"):
        lmf.load(tmp_path / "1.h5")


def shortened(file):
    file["modules/0/scores"] = file["modules/0"].pop("scores")[1:]


def unwritten(file):
    file.create_dataset("large", (10**6, 10**6), float, chunks=(1, 1))


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda file: file.pop("row_sets/1/noise_sd"), "changed after"),
        (lambda file: file["convergence"].attrs.modify("cycles", 1), "changed after"),
        (
            lambda file: file["modules/0/row_sets"].write_direct(np.full(1, 9), 0, 0),
            "changed after",
        ),
        (shortened, "changed after"),
        (unwritten, "large is incomplete"),
        (lambda file: file.update(other=h5py.ExternalLink("other.h5", "/")), "other is a link"),
        (lambda file: file.update(loop=file["/"]), "several names"),
    ],
)
def test_an_edited_file_is_refused(edit, reason, tmp_path):
    path = shutil.copy(SAVED / "version-2/families.h5", tmp_path)
    with h5py.File(path, "r+") as file:
        edit(file)
    with pytest.raises(lmf.InputError, match=f"damaged.*{reason}"):
        lmf.load(path)


def test_kind_refuses_another_type():
    path = SAVED / "version-2/families.h5"
    assert lmf.load(path, kind=lmf.Decomposition).modules
    with pytest.raises(
        lmf.InputError, match=r"holds a Decomposition, but kind is .*LinkedMatrices"
    ):
        lmf.load(path, kind=lmf.LinkedMatrices)


def through_hdf5(value, path):
    with h5py.File(path, "w") as file:
        tree.write_node(file, nodes := tree.encode({"value": value}))
    with h5py.File(path) as file:
        found = tree.read_node(file)
    assert tree.checksum(found) == tree.checksum(nodes)
    return tree.decode(found)["value"]


@pytest.mark.parametrize(
    "value",
    [None, "", "é\0", True, 2**70, -0.1, (1, "a"), {1: None}, {"a": [[], {}, None]}, {"a/b": 1}],
)
def test_scalars_and_collections_come_back(value, tmp_path):
    assert repr(through_hdf5(value, tmp_path / "a.h5")) == repr(value)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(9, 0, -3, name=("a", 1)),
        pd.Index([], dtype=object),
        pd.Index(["", "é"], dtype="string"),
        pd.Index([1, None], dtype="Int64"),
        pd.Index([1, "1", None, np.inf]),
        pd.date_range("2021-03-27", periods=3, tz="Europe/Paris"),
        pd.date_range("2021-03-27", periods=3, tz=datetime.timezone(datetime.timedelta(hours=2))),
        pd.to_timedelta([1, 2], "ns"),
        pd.MultiIndex.from_tuples([("a", 1), ("b", 2)], names=["set", None]),
    ],
)
def test_a_table_keeps_its_labels_and_dtypes(index, tmp_path):
    table = pd.DataFrame({"x": np.ones(len(index), np.float32), 7: index.to_flat_index()}, index)
    found = through_hdf5(table, tmp_path / "a.h5")
    pd.testing.assert_frame_equal(found, table, check_index_type=True, check_freq=False)


def test_a_sparse_block_with_a_low_rank_offset_comes_back(tmp_path):
    counts = sparse.csc_array(np.nan_to_num(old_fit().data.row_set(1)))
    logs = lmf.ev_bidifac(counts, family="counts").working
    assert logs.blocks[0][0].offset is not None
    np.testing.assert_array_equal(reloaded(logs, tmp_path).to_numpy(), logs.to_numpy())


def test_zarr_stores_of_both_versions_open_and_a_newer_one_is_refused(tmp_path):
    zarr = pytest.importorskip("zarr")
    old = lmf.read_zarr(SAVED / "version-1/grid.zarr")
    np.testing.assert_array_equal(old.to_numpy(), [[1, np.nan, 5], [3, 4, 6], [7, 8, np.nan]])
    samples = [("a", 10), ("a", 20), (2, datetime.date(2020, 1, 2))]
    assert list(old.to_frame().columns) == samples
    lmf.write_zarr(old, path := tmp_path / "grid.zarr")
    for store in (path, SAVED / "version-2/grid.zarr"):
        pd.testing.assert_frame_equal(lmf.read_zarr(store).to_frame(), old.to_frame())
    zarr.open_group(path).attrs["version"] = 3
    with pytest.raises(lmf.InputError, match="newer release"):
        lmf.read_zarr(path)


@pytest.fixture
def documented(tmp_path):
    fit = lmf.ev_bidifac(lmf.simulate({"rna": 30, "prötein": 20}, 20, rank=1, strength=3).data)
    lmf.save(fit, tmp_path / "fit.h5")
    assert len(fit.modules[0].row_sets) == 2
    return fit.modules[0].loadings.droplevel("row_set")


def test_the_manual_reads_loadings_with_h5py(documented, tmp_path, monkeypatch):
    code, found = example("python", "h5py"), {}
    monkeypatch.chdir(tmp_path)
    exec(code, found)
    pd.testing.assert_frame_equal(
        found["loadings"], documented, check_names=False, check_exact=True
    )


def test_the_manual_reads_loadings_in_r(documented, tmp_path):
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", "library(hdf5r)"]).returncode
    ):
        pytest.skip("needs R and hdf5r")
    code = example("r", "hdf5r") + 'write.csv(loadings, "loadings.csv", fileEncoding = "UTF-8")'
    (tmp_path / "read.R").write_text(code)
    subprocess.run(["Rscript", "read.R"], cwd=tmp_path, check=True)
    found = pd.read_csv(tmp_path / "loadings.csv", index_col=0)
    assert list(found.index) == list(documented.index)
    np.testing.assert_allclose(found, documented, 1e-13)


def test_a_fit_keeps_its_objective_and_its_options(tmp_path):
    options = {"center": "global", "noise": "block", "tol": 0.005, "max_cycles": 99, "max_rank": 5}
    data = lmf.simulate([80, 60], [30, 25], rank=1, strength=(4, 6), missing=0.1).data
    fit = lmf.ev_bidifac(data, modules=[([0, 1], [0, 1]), (0, 1)], **options)
    loaded = reloaded(fit, tmp_path)
    assert len(fit.convergence.objective) > 1
    assert loaded.convergence == fit.convergence
    assert loaded.settings == options | {"seed": 0}
    assert loaded.solution.solver == fit.solution.solver
    np.testing.assert_allclose(loaded.transform(data), fit.transform(data), atol=1e-10)
