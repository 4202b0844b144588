import pytest

import linkedmf as lmf

PLANTED = [(["rna", "protein"], ["a", "b"]), ("rna", ["a", "b"]), (["rna", "protein"], "a")]


@pytest.fixture(scope="package")
def study():
    sets = {"rna": 300, "protein": 150}, {"a": 70, "b": 50}
    return lmf.simulate(*sets, modules=PLANTED, rank=[2, 1, 1], strength=(3, 6), missing=0.05)


@pytest.fixture(scope="package")
def fit(study):
    return lmf.ev_bidifac(study.data)
