import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import linkedmf as lmf

PAGES = [Path("README.md"), *sorted(Path("docs").glob("*.md"))]
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)


def test_importing_loads_nothing_heavy():
    listed = subprocess.run(
        [sys.executable, "-c", "import sys, linkedmf; print(*sys.modules)"],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = set(listed.stdout.split())
    assert "pandas" in loaded
    assert not loaded & {
        "anndata",
        "charset_normalizer",
        "cupy",
        "h5py",
        "matplotlib",
        "pooch",
        "numba",
        "rich",
        "scipy",
        "sklearn",
        "typer",
    }


@pytest.mark.parametrize(
    "name", ["ev_bidifac", "holdout", "impute", "pool", "read", "read_samples"]
)
def test_data_comes_first_and_options_are_keyword_only(name):
    _, *options = inspect.signature(getattr(lmf, name)).parameters.values()
    assert all(option.kind >= option.KEYWORD_ONLY for option in options)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8"))], ids=str
)
def test_the_examples_in_the_docs_run(page):
    names = {}
    exec("\n".join(EXAMPLE.findall(page.read_text("utf-8"))), names)
    assert any(isinstance(value, lmf.LinkedMatrices) for value in names.values())
