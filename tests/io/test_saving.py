import datetime
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import linkedmf as lmf
from linkedmf import recommend as rec
from linkedmf.imputation.on_demand import OnDemand
from linkedmf.io.store import tree
from tests.recommend.planted import clicks, clubs_of, ratings
from tests.support import with_holes, without_notes

pytestmark = without_notes
VERSION_1 = Path(__file__).with_name("saved")


def study():
    rng = np.random.default_rng(0)
    logs = np.outer(rng.normal(size=80), rng.normal(size=24)) + rng.normal(0, 0.5, (80, 24))
    low = 2 ** (logs[:50] + np.linspace(8, 16, 50)[:, None])
    tables = {
        "ms": np.where(low > 2**9.5, low, np.nan),
        "rna": rng.poisson(np.exp(2 + logs[50:70])),
        "mut": with_holes(rng, logs[70:] > 0, 0.1),
    }
    return lmf.LinkedMatrices.vertical(tables, groups=["a", "b"] * 12)


def recommender(kind, rated=False, **settings):
    if rated:
        table = ratings(20, 15, share=0.6)[0].assign(time=lambda table: np.arange(len(table)))
        return kind(**settings).fit(rec.interactions(table, rating="rating", time="time"))
    table = clicks(18, 90, 0.1)
    return kind(**settings).fit(
        rec.interactions(table, item_features=clubs_of(table["item"].unique()))
    )


MAKERS = {
    "imputation": lambda: lmf.impute(
        data := study(), fit=lmf.tl.rotate(lmf.ev_bidifac(data, variable={"rna": 15}))
    ),
    "imputer": lambda: lmf.LinkedImputer().fit(
        pd.DataFrame(np.log(study().row_set(0).T[:, :20])).add_prefix("f")
    ),
    "interactions": lambda: rec.interactions(ratings(5, 4)[0], rating="rating"),
    "on-demand": lambda: lmf.Imputation(
        OnDemand(
            lmf.ev_bidifac(
                lmf.LinkedMatrices.vertical(
                    [sparse.csc_array(study().row_set(1)), study().row_set(0)]
                )
            )
        )
    ),
    "holdout": lambda: lmf.holdout(study(), methods=["pmf"], repeats=1),
    "evb": lambda: recommender(rec.EVB),
    "evb-ratings": lambda: recommender(rec.EVB, True),
    "pmf": lambda: recommender(rec.PMF, True, rank=2, constrained=True),
    "pmf-grid": lambda: rec.PMF(rank=2).fit(lmf.LinkedMatrices(np.eye(4))),
    "fm": lambda: recommender(rec.FM, True, rank=2),
    "machine": lambda: rec.FM(rank=2).fit_design(np.eye(3), [1, 2, 4]),
    "bpr": lambda: recommender(rec.BPR, rank=2),
    "lightfm": lambda: recommender(rec.LightFM, rank=2),
    "directau": lambda: recommender(rec.DirectAU, rank=2),
    "ncf": lambda: recommender(rec.NCF, rank=2, layers=(4, 2), epochs=2),
    "popularity": lambda: recommender(rec.Popularity),
}


def behavior(result):
    """The numbers that a user can get from a result."""
    if isinstance(getattr(result, "source", None), OnDemand):
        return [result.values.to_numpy(), result.sd.to_numpy()]
    if isinstance(result, lmf.Imputation):
        fit, new = result.fit, {"ms": study()["ms", "a"]}
        grids = result.values, result.sd, *result.interval(), *result.draw(1), fit.fitted()
        found = [g.to_numpy() for g in (*grids, result.transform(new, col_set="b").values)]
        return [
            *found,
            fit.scores,
            fit.transform(new, col_set="b"),
            fit.summary()["share_of_row_set"],
        ]
    if isinstance(result, lmf.LinkedMatrices):
        return [result.to_numpy()]
    if isinstance(result, lmf.LinkedImputer):
        return [result.transform(pd.DataFrame([[np.nan, *[7.0] * 19]]).add_prefix("f"))]
    if isinstance(result, lmf.Holdout):
        return [result.blocks["error"], result.cells["imputed"]]
    if not isinstance(result, rec.Recommender):
        return [result.predict(np.ones((1, 3)))]
    found = result.recommend(k=2)
    if result.state.grid is None:
        result = result.fold_in(found[:2].assign(rating=3.0))
    return [found["score"], result.fitted().to_numpy()]


def flat(result):
    return np.concatenate([np.ravel(each) for each in behavior(result)])


@pytest.mark.parametrize("name", MAKERS)
def test_a_loaded_result_does_what_the_original_did(name, tmp_path):
    lmf.save(result := MAKERS[name](), tmp_path / "saved.h5")
    loaded = lmf.load(tmp_path / "saved.h5")
    assert repr(loaded) == repr(result)
    np.testing.assert_allclose(flat(loaded), flat(result), 1e-9, 1e-12)


@pytest.mark.parametrize("name", MAKERS)
def test_files_of_version_1_still_open(name):
    """These files must never be written again."""
    with np.load(VERSION_1 / "expected.npz") as expected:
        np.testing.assert_allclose(
            flat(lmf.load(VERSION_1 / f"{name}.h5")), expected[name], 1e-3, 1e-3
        )


LABELS = st.one_of(
    st.text(st.characters(), max_size=80),
    st.integers(),
    st.tuples(st.text(), st.integers()),
    st.binary(),
    st.dates(datetime.date(1900, 1, 1)),
    st.uuids(),
)


@given(st.lists(LABELS, min_size=1, max_size=5, unique=True), LABELS)
def test_labels_come_back_exactly(tmp_path_factory, labels, name):
    table = pd.DataFrame(1.0, pd.Index(labels, tupleize_cols=False), ["é" * 300, "007"])
    lmf.save(
        lmf.LinkedMatrices({(name, 0.5): table}), path := tmp_path_factory.mktemp("saved") / "a.h5"
    )
    found = lmf.load(path)[name, 0.5]
    assert [(type(x), x) for x in found.index] == [(type(x), x) for x in table.index]
    assert list(found.columns) == list(table.columns)


def test_a_damaged_or_newer_or_foreign_file_is_a_clear_error(tmp_path):
    values = np.full((50, 50), 1.25)
    lmf.save(lmf.LinkedMatrices(values), path := tmp_path / "a.h5")
    whole = path.read_bytes()
    for broken in (
        b"",
        whole[:100],
        whole[:-100],
        whole.replace(values[0].tobytes(), bytes(400), 1),
    ):
        path.write_bytes(broken)
        with pytest.raises(lmf.InputError, match="cut short or damaged"):
            lmf.load(path)
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        del file["data"]
    with pytest.raises(lmf.InputError, match="damaged"):
        lmf.load(path)
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 3
    with pytest.raises(lmf.InputError, match=r"version 3 .* Upgrade"):
        lmf.load(path)
    with pytest.raises(lmf.InputError, match="No such file"):
        lmf.load(tmp_path / "absent.h5")


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    lmf.save(lmf.LinkedMatrices(np.eye(2)), path := tmp_path / "a.h5")

    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(tree, "_write_array", full)
    with pytest.raises(OSError, match="No space"):
        lmf.save(lmf.LinkedMatrices(np.eye(3)), path)
    assert lmf.load(path).shape == (2, 2)
    assert list(tmp_path.iterdir()) == [path]
