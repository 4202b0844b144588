import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import linkedmf as lmf
from tests.cli.test_commands import run

MARKUP, FORMULA = '<img src=x onerror="document.title=1"></td>{{ 7*7 }}$\\x$蛋白', "=SUM(1,2)"
# The page forbids scripts, so this one frames it and looks in.
PROBE = """<iframe src="report.html" width="1000"></iframe><pre></pre><script>
onload = () => { const page = frames[0].document, all = [...page.querySelectorAll("*")];
document.querySelector("pre").textContent = JSON.stringify({
  title: page.title, text: page.body.innerText, tags: all.map(e => e.localName),
  sources: all.map(e => (e.getAttribute("src") || e.getAttribute("href") || "data:").slice(0, 5)),
  widths: [...page.images].map(i => i.naturalWidth),
  overflow: page.documentElement.scrollWidth > 1000,
})}</script>"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("report"), Path(__file__).parents[2] / "data"
    rna, samples = lmf.read(data / "rna.tsv"), lmf.read_samples(data / "samples.tsv")
    rna.rename(lambda name: f"{FORMULA}{name}").to_csv(folder / "rna.csv")
    samples[MARKUP] = np.where(rna.iloc[0] > 8, MARKUP, FORMULA)
    samples["days"], samples["died"] = np.exp(rna.iloc[1] - 8), "TRUE"
    samples.replace("tumor", MARKUP).to_csv(folder / "samples.csv")
    tables = folder / "rna.csv", data / "protein.tsv", "--samples", folder / "samples.csv"
    result = run(
        "report",
        *tables,
        "--group-by",
        "tissue",
        "--survival",
        "days",
        "died",
        "--holdout",
        "--out",
        folder,
    )
    assert result.exit_code == 0, result.output
    return folder


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_a_browser_shows_every_figure_and_labels_stay_text(folder):
    (folder / "probe.html").write_text(PROBE)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={folder / 'profile'}",
    ]
    shown = subprocess.run(
        [*command, (folder / "probe.html").as_uri()],
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    ).stdout
    page = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", shown, re.DOTALL)[1]))
    assert page["title"] == "linkedmf report"
    assert len(page["widths"]) == 5 + 3 + 3 + 2
    assert min(page["widths"]) > 300
    assert set(page["sources"]) == {"data:"}
    assert "script" not in page["tags"]
    assert not page["overflow"]
    for text in (
        MARKUP,
        "permutation",
        "cox",
        "We decomposed 2 platforms (rna, 200 features; protein, 120",
    ):
        assert text in page["text"]


def test_labels_stay_text_in_the_workbook(folder):
    book = openpyxl.load_workbook(folder / "tables.xlsx")
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {cell.data_type for cell in cells if str(cell.value).startswith(FORMULA)} == {"s"}
    fit = lmf.load(folder / "fit.h5")
    assert book["variance"]["C2"].value == pytest.approx(
        lmf.tl.variance_explained(fit, by="module")["share"][0]
    )
    assert book["factors"]["B2"].value == pytest.approx(fit.factors.share["F1"])


def test_the_methods_name_only_what_was_done(tmp_path):
    data = lmf.simulate({"rna": 100, "protein": 80}, 50, rank=1).data
    dose = data["rna", "all"].iloc[0].rename("dose")
    pages = []
    for options in ({}, {"noise": "block", "center": False}):
        lmf.report(lmf.ev_bidifac(data, **options), tmp_path / "a.html", covariates=dose)
        pages.append((tmp_path / "a.html").read_text("utf-8").partition('id="methods"')[2])
    for text in ("a variant of EV-BIDIFAC", "canonical correlations"):
        assert [text in page for page in pages] == [True, False]
    texts = "linear regression", "Cox", "specific to", "limited to"
    assert [text for text in texts if text in pages[0]] == ["linear regression"]


def test_a_fit_of_rank_zero_has_a_report(tmp_path):
    lmf.report(lmf.ev_bidifac(np.random.default_rng(0).normal(size=(50, 20))), tmp_path / "a.html")
    assert "The fit has 0 modules" in (tmp_path / "a.html").read_text("utf-8")
