import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import linkedmf as lmf
from benchmarks.measure import UCEC_GROUPS, UCEC_SAMPLES, UCEC_TABLES
from linkedmf.cli import job
from linkedmf.cli.main import app
from tests.support import needs

TABLES = ["rna=data/rna.tsv", "data/protein.tsv"]
GROUPS = ["--samples", "data/samples.tsv", "--group-by", "Tissue"]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def load(path, **options):
    return pd.read_csv(path, sep="\t", float_precision="round_trip", **{"index_col": 0} | options)


def check_outputs(source, folder, name):
    """Check the labels, the order and the observed values. Returns the filled table."""
    given = load(source)
    filled = load(folder / f"{name}.tsv")
    marks = load(folder / f"{name}.imputed.tsv")
    pd.testing.assert_index_equal(filled.index, given.index)
    assert list(filled.columns[: given.shape[1]]) == list(given.columns)
    expected = given.reindex(columns=filled.columns)
    assert marks.equals(expected.isna().astype(int))
    assert np.array_equal(filled.mask(marks == 1), expected, equal_nan=True)
    sd = load(folder / f"{name}.sd.tsv")
    assert (sd > 0).astype(int).equals(marks)
    assert np.isfinite(filled).all(axis=None)
    return filled


def test_impute_keeps_the_input_and_matches_python(tmp_path):
    shuffled = load("data/protein.tsv").sample(frac=1, axis=1, random_state=0)
    shuffled.to_csv(source := tmp_path / "shuffled.tsv", sep="\t")
    result = run(
        "impute", TABLES[0], f"protein={source}", *GROUPS, "--out", tmp_path / "new" / "out"
    )
    assert result.exit_code == 0, result.output
    filled = check_outputs(source, tmp_path / "new" / "out", "protein")
    assert list(filled.columns[-4:]) == ["tumor_s0", "tumor_s1", "normal_s0", "normal_s1"]
    tables = {name: lmf.read(f"data/{name}.tsv") for name in ("rna", "protein")}
    data = lmf.LinkedMatrices.vertical(
        tables, groups=lmf.read_samples("data/samples.tsv")["tissue"]
    )
    expected = lmf.impute(data).values["protein", "normal"]
    np.testing.assert_allclose(filled[expected.columns], expected, atol=1e-4)


def test_fit_writes_tables_that_rebuild_the_data(tmp_path):
    result = run("fit", *TABLES, *GROUPS, "--out", tmp_path)
    assert "3 modules, converged" in result.stdout
    loadings, scores, means, noise = (
        load(tmp_path / f"{name}.tsv", index_col=[0, 1])
        for name in ("loadings", "scores", "means", "noise_sd")
    )
    fitted = (loadings.loc["rna"] @ scores.loc["tumor"].T).add(means.loc["rna", "tumor"], axis=0)
    residual = (load("data/rna.tsv")[fitted.columns] - fitted).div(
        noise.loc["rna", "tumor"], axis=0
    )
    assert residual.to_numpy().std() == pytest.approx(0.95, abs=0.05)
    assert load(tmp_path / "summary.tsv").loc["module 0", "rank"].tolist() == [2] * 4
    fit, factors = lmf.load(tmp_path / "fit.h5"), load(tmp_path / "factors.tsv")
    assert list(scores.columns) == list(factors.index) == list(fit.factors.scores.columns)
    shares = lmf.tl.variance_explained(fit).query("row_set == 'protein'")["share"]
    np.testing.assert_allclose(factors["share of protein"], shares)
    sparse = load(tmp_path / "sparse_loadings.tsv", index_col=[0, 1])
    np.testing.assert_allclose(sparse, fit.factors.loadings)


def test_the_limits_reach_the_fit(tmp_path):
    limits = "--tol", 0, "--max-cycles", 2, "--max-rank", 2
    result = run("fit", *TABLES, *limits, "--out", tmp_path)
    assert "NOT converged after 2 cycles" in result.stdout
    assert list(load(tmp_path / "factors.tsv").index) == ["F1", "F2"]
    assert lmf.load(tmp_path / "fit.h5").settings["tol"] == 0
    refused = run("fit", *TABLES, *limits[4:], "--method", "jive", "--out", tmp_path / "jive")
    assert "takes no --max-rank" in refused.stderr


def test_options_reach_the_fit_and_rank_zero_is_written(tmp_path):
    lmf.simulate(50, 20, rank=0).data["all", "all"].add(5).to_csv(tmp_path / "noise.csv")
    for center, components in (("group", 0), ("none", 1)):
        out = tmp_path / center
        run("fit", tmp_path / "noise.csv", "--out", out, "--center", center, "--noise", "block")
        assert load(out / "scores.tsv", index_col=[0, 1]).shape == (20, components)
        assert load(out / "noise_sd.tsv")["all"].nunique() == 1


def test_holdout_writes_its_two_tables(tmp_path):
    result = run("holdout", *TABLES, *GROUPS, "--repeats", 1, "--out", tmp_path)
    assert "Hold-out, with 90% intervals" in result.stdout
    blocks, features = (load(tmp_path / f"holdout_{name}.tsv") for name in ("blocks", "features"))
    assert len(blocks) == 2 * 3 * 4  # methods, kinds, blocks
    assert blocks["error"].mean() < 0.7
    assert set(features["row_set"]) == {"rna", "protein"}


def test_cohorts_are_told_apart_as_they_are_spelled(tmp_path):
    samples = load("data/samples.tsv").replace({"tumor": "1.1", "normal": "1.10"})
    samples.to_csv(tmp_path / "samples.csv")
    run("fit", *TABLES, "--samples", tmp_path / "samples.csv", *GROUPS[2:], "--out", tmp_path)
    assert list(load(tmp_path / "means.tsv").columns) == ["feature", "1.1", "1.10"]


def test_nothing_is_overwritten_unasked_and_an_input_never(tmp_path):
    earlier = tmp_path / "protein.imputed.tsv"
    earlier.write_text("earlier")
    refused = run("impute", *TABLES, "--out", tmp_path)
    assert (refused.exit_code, list(tmp_path.iterdir()), earlier.read_text()) == (
        1,
        [earlier],
        "earlier",
    )
    assert "--overwrite" in refused.stderr
    assert run("impute", *TABLES, "--out", tmp_path, "--overwrite").exit_code == 0
    assert earlier.read_text().startswith("feature\t")

    source = shutil.copy("data/protein.tsv", tmp_path)
    assert "one of the inputs" in run("impute", source, "--out", tmp_path, "--overwrite").stderr
    assert load(source).equals(load("data/protein.tsv"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a=absent.tsv"], "Cannot read absent.tsv"),
        (["../up=data/rna.tsv"], "cannot name a table"),
        (["a=data/rna.tsv", "A=data/protein.tsv"], "Two tables have one name"),
        ([*TABLES, *GROUPS[:2]], "go together"),
        ([*TABLES, *GROUPS[:3], "stage"], "no columns named 'stage'. Its columns are 'tissue'"),
        (["data/samples.tsv"], "has no column of numbers; its columns are 'tissue'"),
        ([*TABLES, "--out", "README.md/results"], "README.md is not a folder"),
    ],
)
def test_an_error_is_one_message_and_writes_nothing(arguments, message, tmp_path):
    result = run("impute", "--out", tmp_path / "out", *arguments)
    assert (result.exit_code, len(result.stderr.splitlines())) == (1, 1)
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_long_work_shows_progress_unless_quiet(tmp_path, monkeypatch):
    monkeypatch.setattr(job, "SECONDS_PER_LINE", 0)
    assert "Descending: cycle" in run("fit", *TABLES, "--out", tmp_path / "a").stderr
    assert run("fit", *TABLES, "--out", tmp_path / "b", "--quiet").stderr == ""


@needs("ucec")
def test_the_endometrial_study(tmp_path):
    groups = ["--samples", UCEC_SAMPLES, "--group-by", UCEC_GROUPS]
    result = run(
        "impute",
        *(f"{name}={path}" for name, path in UCEC_TABLES.items()),
        *groups,
        "--out",
        tmp_path,
    )
    assert result.exit_code == 0, result.output
    assert "'Myometrium_normal' has only 6 samples" in " ".join(result.output.split())
    for name, path in UCEC_TABLES.items():
        filled, given = check_outputs(path, tmp_path, name), load(path)
        assert filled.shape[1] == 153
        assert filled.abs().max(axis=None) < 1.5 * given.abs().max(axis=None)


def test_families_and_variable_features_reach_the_fit(tmp_path):
    lmf.read("data/rna.tsv").rpow(2).rename(columns=str.upper).to_excel(
        tmp_path / "book.xlsx", sheet_name="ms"
    )
    options = "--family", "ms=Intensity", "--variable", "protein=50", "--out", tmp_path
    result = run("fit", "data/protein.tsv", f"{tmp_path / 'book.xlsx'}#ms", *options)
    assert "matched only when spelling was ignored" in result.stderr
    fit = lmf.load(tmp_path / "fit.h5")
    assert (fit.families, fit.data.shape) == ({"protein": "gaussian", "ms": "intensity"}, (250, 70))


def test_an_h5ad_file_that_is_also_the_table_of_samples_is_read_once(tmp_path, monkeypatch):
    rna, samples = lmf.read("data/rna.tsv"), load("data/samples.tsv")
    anndata.AnnData(rna.T, samples.loc[rna.columns]).write_h5ad(path := tmp_path / "rna.h5ad")
    opened, read_h5ad = [], anndata.read_h5ad
    monkeypatch.setattr(anndata, "read_h5ad", lambda path: opened.append(path) or read_h5ad(path))
    result = run("fit", path, "--group-by", "tissue", "--out", tmp_path)
    assert result.exit_code == 0, result.output
    assert opened == [path]
    assert set(load(tmp_path / "means.tsv").columns) == {"feature", "tumor", "normal"}
