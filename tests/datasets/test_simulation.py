import numpy as np
import pytest

import linkedmf as lmf
from data.make_example import example_tables
from tests.support import ranks


def test_modules_have_the_asked_sets_ranks_and_strength():
    modules = [("a", ["x", "y"]), (["a", "b"], "y"), ("b", "x")]
    study = lmf.simulate(
        {"a": 100, "b": 44}, {"x": 9, "y": 16}, modules=modules, rank=[2, 1, 0], strength=3
    )
    assert ranks(study.truth) == {(("a", "b"), ("y",)): 1, (("a",), ("x", "y")): 2}
    values = np.linalg.svd(study.truth.signal(1).to_numpy(), compute_uv=False)
    np.testing.assert_allclose(values[:3], [3 * (10 + 5)] * 2 + [0], atol=1e-9)


def test_noise_and_holes_are_as_asked():
    study = lmf.simulate(1000, 400, noise_spread=0.5, missing=0.2, missing_rows=0.1)
    noise = study.complete.to_numpy() - study.truth.signal().to_numpy()
    np.testing.assert_allclose(noise.std(axis=1), study.truth.noise_sd["all"], rtol=0.15)
    assert np.log(noise.std(axis=1)).std() == pytest.approx(0.5, abs=0.05)
    holes = np.isnan(study.data.to_numpy())
    assert holes.all(axis=1).mean() == pytest.approx(0.1, abs=0.03)
    assert holes[~holes.all(axis=1)].mean() == pytest.approx(0.2, abs=0.01)
    assert np.array_equal(study.data.to_numpy()[~holes], study.complete.to_numpy()[~holes])


@pytest.mark.parametrize(
    "option",
    [{"missing": 1}, {"rank": [1, 2]}, {"rank": 50}, {"strength": 0}, {"row_sizes": [5, 0]}],
)
def test_bad_arguments_are_named(option):
    with pytest.raises(lmf.InputError, match=next(iter(option))):
        lmf.simulate(**option)


def test_the_example_files_are_what_their_script_writes():
    np.testing.assert_allclose(
        lmf.read("data/protein.tsv"), example_tables()["protein.tsv"], atol=0.011
    )
