import anndata
import mudata
import numpy as np
import openpyxl
import pandas as pd
import pytest

import linkedmf as lmf
from benchmarks.measure import SHARED_DATA
from tests.support import needs, without_notes

pytestmark = [without_notes, pytest.mark.filterwarnings("ignore::FutureWarning")]
TABLE = pd.DataFrame([[1.5, np.nan], [0.1, 2], [3, 4]], ["007", "NA", "g"], ["s1", "s 2"])
ROWS = "007\t{0}1.5\t\nNA\t{0}0.1\t2\ng\t{0}3\t4\n"
LONG = TABLE.reset_index(names="Gene").melt("Gene", var_name="Sample ID", value_name="signal")
TEXTS = {
    "gct 1.2": "#1.2\n3\t2\nName\tDescription\ts1\ts 2\n" + ROWS.format("17\t"),
    "gct 1.3": "#1.3\n3\t2\t1\t1\nid\tcode\ts1\ts 2\ndose\tna\t5\t6\n" + ROWS.format("17\t"),
    "geo": '!Series_title\t"x"\n!Sample_geo_accession\t"s1"\t"s 2"\n'
    '!Sample_characteristics_ch1\t"dose: 5"\t"dose: 6"\n'
    '!series_matrix_table_begin\n"ID_REF"\t"s1"\t"s 2"\n'
    + ROWS.format("")
    + "!series_matrix_table_end\n",
    "featurecounts": "# "
    "Program:featureCounts\nGeneid\tChr\tStart\tEnd\tStrand\tLength\t/a/s1.bam\tC:\\b\\s 2.bam\n"
    + ROWS.format("1\t5\t9\t+\t4\t"),
    "cbioportal": "Hugo_Symbol\tEntrez_Gene_Id\ts1\ts 2\n"
    + ROWS.format("007\t").replace("007\t007", "\t007"),
    "annotated": "id\tpathway\tChromosome\ts1\ts 2\n" + ROWS.format("growth\t2\t"),
    "maxquant": "Protein IDs\tIntensity\tIntensity s1\tLFQ intensity s1\tLFQ intensity s "
    "2\tReverse\tPotential contaminant\n"
    + ROWS.format("9\t9\t").replace("1.5\t", "1.5\t0").replace("\n", "\t\t\n")
    + "x\t1\t1\t1\t1\t+\t\ny\t1\t1\t1\t1\t\t+\n",
    "write.csv": TABLE.reset_index(names="gene").set_axis([1, 2, 3]).to_csv(),
    "long": LONG.to_csv(index=False, sep=";", decimal=","),
    "long from r": LONG.iloc[:, [1, 0, 2]].to_csv(na_rep="NA", sep=" ", index_label=False),
}


def same(found, expected=TABLE):
    pd.testing.assert_frame_equal(
        found, expected, check_names=False, check_index_type=False, check_column_type=False
    )


@pytest.mark.parametrize("name", TEXTS)
def test_each_text_format_gives_the_same_table(name, tmp_path):
    (path := tmp_path / "table.txt").write_text(TEXTS[name], newline="\r\n")
    same(lmf.read(path))
    if name in ("gct 1.3", "geo"):
        assert lmf.read_samples(path)["dose"].to_dict() == {"s1": 5, "s 2": 6}


def test_a_workbook_with_a_title_and_several_sheets(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["Results"],
        [],
        ["id", "symbol", *TABLE],
        *([k, "x", *(None if v != v else v for v in row)] for k, row in TABLE.iterrows()),
    ):
        book.active.append(row)
    book.create_sheet("notes").append(["Measured in March"])
    book.save(path := tmp_path / "table.xlsx")
    same(lmf.read(path))
    book.copy_worksheet(book.active).title = "again"
    book.save(path)
    same(lmf.read(path, part="again"))
    with pytest.raises(lmf.InputError, match="sheets 'Sheet', 'again'"):
        lmf.read(path)


@pytest.mark.parametrize(
    "stored", [TABLE, TABLE.assign(kind="x").reset_index(), LONG], ids=["index", "column", "long"]
)
def test_parquet(stored, tmp_path):
    stored.to_parquet(path := tmp_path / "table.parquet")
    same(lmf.read(path))


def test_files_with_several_platforms(tmp_path):
    adata = anndata.AnnData(TABLE.T, layers={"twice": 2 * TABLE.T.to_numpy()})
    adata.write_h5ad(tmp_path / "one.h5ad")
    same(lmf.read(tmp_path / "one.h5ad", layer="twice"), 2 * TABLE)
    mudata.MuData({"a": adata, "b": anndata.AnnData(3 * TABLE.T.add_prefix("b"))}).write(
        tmp_path / "two.h5mu"
    )
    pd.concat([LONG.assign(view="a"), LONG.assign(view="b")]).to_csv(
        tmp_path / "two.csv", index=False
    )
    for name in ("two.h5mu", "two.csv"):
        assert lmf.read(tmp_path / name).row_sets == ("a", "b")
        same(lmf.read(tmp_path / name, part="a"))


@pytest.mark.parametrize(("how", "merged"), [("mean", 2.5), ("sum", 5), ("max", 3.5)])
def test_repeats_are_named_or_merged(how, merged, tmp_path):
    pd.concat([TABLE, TABLE[:1] + 2]).to_csv(wide := tmp_path / "wide.csv")
    pd.concat([LONG, LONG[:1].assign(signal=3.5)]).assign(view="rna").to_csv(
        long := tmp_path / "long.csv", index=False
    )
    with pytest.raises(lmf.InputError, match=r"'rna' of .* repeated: \('007', 's1'\).*aggregate"):
        lmf.read(long)
    with pytest.raises(lmf.InputError, match=r"repeated: '007'.*aggregate"):
        lmf.ev_bidifac(lmf.read(wide))
    for path in (wide, long):
        same(lmf.read(path, aggregate=how), TABLE.replace(1.5, merged))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.gct",
            TEXTS["gct 1.2"].replace("3\t2", "4\t2"),
            "declares 4 features on line 2, but has 3",
        ),
        ("a.tsv", "ENSG1\t10\t25\nENSG2\t3\t4\nENSG3\t1\t0\n", "Add a header"),
        ("a.txt", TEXTS["geo"][:-30], "cut short"),
        (
            "a.csv",
            LONG.set_axis(list("abc"), axis=1).to_csv(index=False),
            "looks like a long table",
        ),
        ("a.csv", "id,a,b\ng,<LOD,1\nh,<LOD,2\n", "'<LOD' at feature 'g'"),
        *(
            (f"a.{suffix}", "id,a\ng,1\n", "Cannot read")
            for suffix in ("xlsx", "parquet", "h5ad", "h5mu")
        ),
    ],
)
def test_a_bad_file_names_its_cause(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(lmf.InputError, match=message):
        lmf.read(tmp_path / name)


@pytest.mark.filterwarnings("default::linkedmf.DataWarning")
def test_ids_that_differ_only_in_spelling_are_linked():
    one = pd.DataFrame([[1, 2, 3, 4]], columns=["TCGA-A1", "7b", "same", "CD4+"])
    other = pd.DataFrame([[20, 10, 30, 50]], columns=["X7b", "tcga.a1", "same", "CD4-"])
    groups = {"TCGA_A1": "x", "7b": "x", "same": "x", "CD4+": "x", "CD4-": "x"}
    with pytest.warns(lmf.DataWarning, match="matched only when spelling was ignored"):
        data = lmf.LinkedMatrices.vertical([one, other], groups=groups)
    np.testing.assert_array_equal(data.to_numpy(), [[1, 2, 3, 4, np.nan], [10, 20, 30, np.nan, 50]])


def test_cbioportals_table_of_samples(tmp_path):
    head = (
        "#Patient\tSample\tAge\n" * 2
        + "#STRING\tSTRING\tNUMBER\n#1\t1\t1\nPATIENT_ID\tSAMPLE_ID\tAGE\n"
    )
    (path := tmp_path / "clinical.txt").write_text(
        head + "p1\ts1\t50\np1\ts2\t[Not Available]\n" + "p2\ts3\t60\n"
    )
    assert lmf.read_samples(path)["AGE"].dropna().to_dict() == {"s1": 50, "s3": 60}


def test_maxquant_keeps_each_experiment_and_no_total(tmp_path):
    names = ["Intensity", "Intensity H", "Intensity H wt", "Intensity Country1"]
    (path := tmp_path / "proteinGroups.txt").write_text(
        "\t".join(["Protein IDs", *names]) + "\np\t1\t2\t3\t4\n"
    )
    assert lmf.read(path).loc["p"].to_dict() == {"H wt": 3, "Country1": 4}


@needs("tables")
@pytest.mark.parametrize(
    ("name", "shape", "family"),
    [
        ("GSE19161_series_matrix.txt.gz", (658, 61), "gaussian"),
        ("test_p100.gct", (96, 96), "gaussian"),
        ("data_expression_median.txt", (6, 526), "gaussian"),
        ("featureCounts.txt", (1378, 6), "counts"),
        ("luad_normal_si.txt", (2197, 46), "counts"),
        ("proteinGroups.txt", None, "intensity"),
    ],
)
def test_real_files_are_read_and_fitted(name, shape, family):
    table = lmf.read(SHARED_DATA / "tables" / name)
    if shape is None:
        raw = pd.read_csv(SHARED_DATA / "tables" / name, sep="\t", index_col=0, low_memory=False)
        raw = raw[
            raw[["Reverse", "Potential contaminant", "Only identified by site"]].isna().all(axis=1)
        ]
        np.testing.assert_array_equal(table, raw.filter(like="LFQ").replace(0, np.nan))
    assert table.shape == (shape or (len(raw), 9))
    assert lmf.ev_bidifac(table).families == {"all": family}


@pytest.mark.parametrize(
    ("last", "kept"), [("Total\t4\t6", False), ("Total\t1\t1", True), ("__no_feature\t9\t9", False)]
)
def test_rows_that_sum_up_are_not_features(last, kept, tmp_path):
    (path := tmp_path / "a.tsv").write_text(f"gene\ta\tb\ng\t1\t2\nh\t3\t4\n{last}\n")
    assert lmf.read(path).index.tolist() == ["g", "h", *["Total"] * kept]


def test_feature_counts_with_a_trailing_tab_and_capitals(tmp_path):
    (path := tmp_path / "a.tsv").write_text(
        "GENEID\tCHR\tx/A.BAM\tx/B.BAM\t\ng\t1\t2\t3\t\nh\t1\t4\t5\t\n"
    )
    assert lmf.read(path).columns.tolist() == ["A", "B"]
