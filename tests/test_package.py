import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from typer.testing import CliRunner

import linkedmf as lmf
from benchmarks.calls import CALLS
from linkedmf.cli.main import app

PAGES = [Path("README.md"), *sorted(Path("docs").glob("*.md"))]
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)


COMMANDS = {
    " ".join(command.split()): None
    for page in PAGES
    for block in re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    for command in re.findall(r"^linkedmf (.*)", block.replace("\\\n", ""), re.MULTILINE)
}
HEAVY = {"anndata", "cupy", "h5py", "matplotlib", "numba", "pooch", "rich", "sklearn"}
FUNCTIONS = {
    f"{prefix}{name}": member
    for prefix, space in {
        "": lmf,
        "tl.": lmf.tl,
        "pl.": lmf.pl,
        "recommend.": lmf.recommend,
    }.items()
    for name in space.__all__
    if inspect.isfunction(member := getattr(space, name))
}


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import linkedmf.cli.main", {*HEAVY, "numpy", "pandas", "scipy"}),
        ("import linkedmf as lmf; lmf.ev_bidifac(lmf.simulate().data)", {*HEAVY, "typer"}),
    ],
)
def test_only_what_is_needed_is_imported(code, absent):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = set(subprocess.check_output(command, text=True).split())
    assert "linkedmf" in loaded
    assert not loaded & absent


TWO_PARTS = {"simulate", "recommend.alignment", "recommend.uniformity"}  # of their data


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - TWO_PARTS))
def test_options_are_keyword_only(name):
    for option in inspect.signature(FUNCTIONS[name]).parameters.values():
        assert option.default is option.empty or option.kind >= option.KEYWORD_ONLY


def test_every_function_is_benchmarked():
    assert FUNCTIONS.keys() <= {call.partition("(")[0] for call in CALLS}


def test_a_first_call_says_that_it_compiles_and_a_second_does_not(tmp_path):
    code = (
        "import linkedmf.recommend as rec, scipy.sparse as sparse;"
        "rec.Popularity().fit(rec.interactions(sparse.eye_array(5))).recommend()"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    runs = [
        subprocess.run(
            [sys.executable, "-c", code], env=environment, capture_output=True, check=True
        )
        for _ in range(2)
    ]
    assert [run.stderr.count(b"Compiling") for run in runs] == [1, 0]


@pytest.fixture
def beside_the_data(tmp_path, monkeypatch):
    """Work in a folder that has a copy of `data/`. Returns the checkout."""
    checkout = Path.cwd()
    shutil.copytree("data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    yield checkout
    plt.close("all")


@pytest.mark.parametrize("command", COMMANDS)
def test_the_commands_in_the_docs_run(command, beside_the_data):
    assert CliRunner().invoke(app, command.split()).exit_code == 0
    assert any(Path("results").iterdir())


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8"))], ids=str
)
def test_the_examples_in_the_docs_run(page, beside_the_data):
    names = {}
    exec("\n".join(EXAMPLE.findall((beside_the_data / page).read_text("utf-8"))), names)
    assert any(isinstance(value, lmf.LinkedMatrices) for value in names.values())
