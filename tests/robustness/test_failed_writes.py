"""An interrupt, a full disk or a kill during a write leaves earlier results intact."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import linkedmf as lmf
from linkedmf.cli.main import app

FIT = ["fit", "data/rna.tsv", "--quiet", "--overwrite", "--out"]
# Each strikes when the tables are written, and fit.h5 is not.
SIGNAL = (
    "import linkedmf, signal; signal.signal(2, signal.default_int_handler);"
    "linkedmf.save = lambda *_: signal.raise_signal({})"
)
FULL = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
@pytest.mark.parametrize(
    ("trouble", "status", "message"),
    [(SIGNAL.format(2), 130, "Interrupted."), (SIGNAL.format(9), -9, ""), (FULL, 1, "too large")],
    ids=["interrupt", "kill", "full disk"],
)
def test_a_command(trouble, status, message, tmp_path):
    assert CliRunner().invoke(app, [*FIT, str(tmp_path), "--variable", "50"]).exit_code == 0
    before = contents(tmp_path)
    code = f"{trouble}; from linkedmf.cli.main import app; app()"
    done = subprocess.run(
        [sys.executable, "-c", code, *FIT, tmp_path], capture_output=True, text=True
    )
    assert done.returncode == status
    assert message in done.stderr
    assert done.stderr.count("\n") <= 1, done.stderr
    assert contents(tmp_path) == before


def test_a_store_that_is_interrupted_as_it_takes_its_place(tmp_path, monkeypatch):
    def interrupted(source, target):
        if source.is_dir():
            raise KeyboardInterrupt
        return source.rename(target)

    lmf.write_zarr(np.eye(3), path := tmp_path / "grid.zarr")
    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        lmf.write_zarr(np.eye(4), path, overwrite=True)
    np.testing.assert_array_equal(lmf.read_zarr(path).to_numpy(), np.eye(3))
    assert list(tmp_path.iterdir()) == [path]


def test_a_fault_of_ours_is_one_line_too(tmp_path, monkeypatch):
    monkeypatch.setattr("linkedmf.cli.commands._decompose", lambda *_: 1 / 0)
    result = CliRunner().invoke(app, [*FIT, str(tmp_path)])
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "ZeroDivisionError at test_failed_writes.py" in result.stderr
