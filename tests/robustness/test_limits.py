"""Small files that claim more than any memory are refused, under a cap on memory and time."""

import gzip
import subprocess
import sys
import zipfile

import anndata
import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest

import linkedmf as lmf

CAPPED = """
import os, resource
os.environ.update(OMP_NUM_THREADS='1', OPENBLAS_NUM_THREADS='1')  # each thread reserves memory
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from linkedmf.cli.main import app
app()
"""


def packed_zeros(path):
    path.write_bytes(gzip.compress(b"0\t" * 2**23) * 400)


def huge_text(path):
    with path.open("wb") as file:
        file.truncate(10**10)


def wide(path):
    path.write_text("id" + "\ta" * 10**6 + "\ng" + "\t1" * 10**6)


def diagonal(path):
    path.write_text("gene,sample,value\n" + "".join(f"g{n},s{n},1\n" for n in range(400_000)))


def far_cell(path):
    book = openpyxl.Workbook()
    book.active["XFD1"] = book.active["A1048576"] = 1
    book.save(path)


def packed_sheet(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", b" " * 2**28)


def empty_chunks(path):
    anndata.AnnData(np.ones((2, 2))).write_h5ad(path)
    with h5py.File(path, "r+") as file:
        del file["X"]
        file.create_dataset("X", (10**7, 10**6), float, chunks=True)


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize(
    ("write", "name", "message"),
    [
        (packed_zeros, "a.tsv.gz", "unpacks to over 300 times"),
        (huge_text, "a.tsv", "over 8 GB of text"),
        (wide, "a.tsv", "over 500,000 columns"),
        (diagonal, "a.csv", "400,000 × 400,000 table"),
        (far_cell, "a.xlsx", "stray cell"),
        (packed_sheet, "a.xlsx", "unpacks to over 300 times"),
        (empty_chunks, "a.h5ad", "80,000.0 GB"),
    ],
)
def test_a_file_past_a_limit(write, name, message, tmp_path):
    write(path := tmp_path / name)
    command = [sys.executable, "-c", CAPPED, "fit", path, "--out", tmp_path, "--quiet"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert message in done.stderr
    assert name in done.stderr


def test_a_column_set_for_each_sample_is_refused():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 3000)))
    with pytest.raises(lmf.InputError, match="3,000 column sets"):
        lmf.LinkedMatrices.vertical([table], groups=table.columns)
