import hashlib

import pooch
import pytest

import linkedmf as lmf
from linkedmf.datasets import files
from tests.support import needs


@pytest.mark.usefixtures("public_data")
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        pytest.param(name, shape, marks=needs(name))
        for name, shape in {
            "ucec": (32664, 153),
            "brca": (1642, 348),
            "cll": (379, 200),
            "citeseq": (500, 19570),
            "beauty": (12101, 22363 + 637),
        }.items()
    ],
)
def test_each_study_loads_with_its_credit(name, shape):
    study = getattr(lmf.datasets, name)()
    assert study.data.shape == shape
    assert len(study.samples) in (*shape, 22363)
    assert "Credit: " in repr(study)


def test_a_local_folder_is_checked_and_never_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("LINKEDMF_DATA", str(tmp_path))
    with pytest.raises(lmf.InputError, match=r"is absent. Get it from https"):
        lmf.datasets.cll()
    (path := tmp_path / "cll" / "cll_drugs.csv").parent.mkdir()
    path.write_text("mine")
    with pytest.raises(lmf.InputError, match="wrong checksum"):
        lmf.datasets.cll()
    assert path.read_text() == "mine"


def test_a_file_is_downloaded_once_and_checked(tmp_path, monkeypatch):
    checksum, asked = hashlib.sha256(b"right").hexdigest(), []
    (sources := tmp_path / "sources.tsv").write_text(
        f"file\turl\tsha256\na/b\thttps://right\t{checksum}\na/c\thttps://wrong\t{checksum}\n"
    )

    def download(url, output, _):
        asked.append(url)
        (tmp_path / output).write_text(url.removeprefix("https://"))

    monkeypatch.delenv("LINKEDMF_DATA", raising=False)
    monkeypatch.setattr(files, "SOURCES", sources)
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / name)
    monkeypatch.setattr(pooch.core, "choose_downloader", lambda *_, **__: download)
    assert [lmf.datasets.fetch("a/b").read_text() for _ in range(2)] == ["right"] * 2
    assert asked == ["https://right"]
    with pytest.raises(lmf.InputError, match="does not match"):
        lmf.datasets.fetch("a/c")
