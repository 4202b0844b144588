"""Settings for all tests, the examples in docstrings included."""

from pathlib import Path

import matplotlib as mpl
import pytest
from hypothesis import settings

import linkedmf as lmf
from benchmarks.measure import SHARED_DATA
from linkedmf.core.devices import device_namespace

mpl.use("agg")
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        try:
            device_namespace("cuda")
        except lmf.DeviceError:
            pytest.skip("needs an NVIDIA GPU and CuPy")


@pytest.fixture
def public_data(monkeypatch):
    monkeypatch.setenv("LINKEDMF_DATA", str(SHARED_DATA))
