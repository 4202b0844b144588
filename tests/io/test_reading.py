import gzip

import numpy as np
import pandas as pd
import pytest

import linkedmf as lmf
from benchmarks.measure import SHARED_DATA
from tests.support import needs

CLEAN = "id,001,Müller,s 3\n007,1.5,NA,-2\nNA,0.25,3e-05,\ng3,4,5.125,6\n"
TABS = CLEAN.replace(",", "\t")
EXPECTED = pd.DataFrame(
    [[1.5, np.nan, -2], [0.25, 3e-5, np.nan], [4, 5.125, 6]],
    ["007", "NA", "g3"],
    ["001", "Müller", "s 3"],
)
SAVED = {
    "clean": CLEAN,
    "tabs": TABS,
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": TABS.encode("utf-16"),
    "title": "Study 12, second release\n\n" + CLEAN,
    "title with tabs below": "Study 12, second release, all, final\n" + TABS,
    "padded title": "Study 12,,,\nExported,2020-01-01,,\n,,,\n" + CLEAN,
    "comments": "# made by a script\n" + CLEAN + "# end\n",
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "no name over the labels": CLEAN.removeprefix("id"),
    "written by R": TABS.removeprefix("id\t"),
    "quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "other words for missing": CLEAN.replace(",NA,", ",n.d.,").replace(",\n", ",#N/A\n"),
    "typeset minus": CLEAN.replace("-2", "−2"),
    "separator after each row": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "separator after the header": CLEAN.replace("\n", ",\n", 1),
    "comment as wide as the table": "# a, b, c, d\n" + CLEAN,
    "header that starts with #": "#" + CLEAN,
    "numeric annotation": CLEAN.replace("id,", "id,Entrez_Gene_Id,")
    .replace("007,", "007,7,")
    .replace("\nNA,", "\nNA,8,")
    .replace("g3,", "g3,9,"),
    "no last newline": CLEAN.strip(),
}


def saved(folder, content, name="table.txt"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them_read_alike(form, tmp_path):
    found = lmf.read(saved(tmp_path, SAVED[form]))
    pd.testing.assert_frame_equal(found, EXPECTED, check_names=False, check_exact=True)


def test_a_short_file_in_utf_8_is_not_taken_for_another_encoding(tmp_path):
    found = lmf.read(saved(tmp_path, "id,a\nTNF-α,−2\nβ-actin,1\n"))
    assert found["a"].to_dict() == {"TNF-α": -2, "β-actin": 1}


def test_gzip(tmp_path):
    found = lmf.read(saved(tmp_path, gzip.compress(TABS.encode()), "table.cct.GZ"))
    pd.testing.assert_frame_equal(found, EXPECTED.rename_axis("id"))


@pytest.mark.parametrize("shape", [(1, 1), (300, 1), (1, 300), (3, 30_000)])
def test_numbers_are_read_exactly_in_any_shape(shape, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).standard_normal(shape) ** 9).add_prefix("s")
    assert np.array_equal(lmf.read(saved(tmp_path, table.to_csv())), table)


def test_repeated_labels_are_kept_for_the_grid_to_name(tmp_path):
    assert list(lmf.read(saved(tmp_path, "id,a,a\ng,1,2\n")).columns) == ["a", "a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("5.125", "<LOD"), "'<LOD' at feature 'g3', sample 'Müller' is not a number"),
        (CLEAN + "\ng4,1\n", "line 6 has 2 cells where the table has 4"),
        (CLEAN + ",1,2,3\n", "row 4 of the table has values but no label"),
        (CLEAN.replace("s 3", ""), "column 4 of the table has values but no label"),
        ("id;a;b\ng;1,234;2\n", "comma in '1,234' at feature 'g', sample 'a' could mark"),
        ("id;a;b\ng;1,5;2.5\n", "could mark decimals or thousands"),
        ("g1,0.5,-1.2,3.1\ng2,1,2,3\n", "Add a header"),
        ("a,b\n0.5,1\n-1.2,2\n3.1,3\n", "Add a column of labels"),
        ('id,a,b\n"g1,1,2\ng2,3,4\ng3",5,6\n', "a stray quote runs rows together"),
        ("id,a,b,c\ng1,1,2\ng2,3,4\n", "line 2 has 3 cells where the table has 4"),
        ("id,a,b\n", "is not a table"),
        ("", "is not a table"),
        (b"PK\x03\x04\x14\x00\x00\x00\x08\x00\x81\x8d", "not a text file"),
    ],
)
def test_errors_name_the_file_and_the_place(content, message, tmp_path):
    with pytest.raises(lmf.InputError, match=message) as caught:
        lmf.read(saved(tmp_path, content))
    assert "table.txt" in str(caught.value)


def test_files_that_cannot_be_opened(tmp_path):
    with pytest.raises(lmf.InputError, match=r"absent\.csv: No such file"):
        lmf.read(tmp_path / "absent.csv")
    with pytest.raises(lmf.InputError, match=r"cut\.gz: Compressed file ended"):
        lmf.read(saved(tmp_path, gzip.compress(CLEAN.encode())[:-12], "cut.gz"))


def test_a_table_of_samples_keeps_codes_and_words_as_text(tmp_path):
    text = 'id;drug;age;site;note\n01;None;61,5;007;"a;\nb \u2013 c"\nNA;n/a;;012;\n'
    table = lmf.read_samples(saved(tmp_path, text.encode("cp1252")))
    assert list(table.index) == ["01", "NA"]
    assert table.loc["01"].tolist() == ["None", 61.5, "007", "a;\nb \u2013 c"]
    assert table.loc["NA"].isna().tolist() == [True, True, False, True]


@pytest.mark.parametrize(
    "text",
    [
        "tissue\ns1\tt\ns2\tn\n",
        "id,tissue,drugs\ns1,t,a;b\ns2,n,a;c\n",
        "#Sample\tTissue\n#STRING\tSTRING\nid\ttissue\ns1\tt\ns2\tn\n",
        "Our study\nid,tissue\ns1,t\ns2,n\n",
    ],
)
def test_the_header_of_a_table_of_words_is_found(text, tmp_path):
    assert lmf.read_samples(saved(tmp_path, text))["tissue"].to_dict() == {"s1": "t", "s2": "n"}


@needs("ucec")
def test_real_tables_agree_with_pandas():
    folder = SHARED_DATA / "ucec"
    expected = pd.read_csv(
        folder / "miRNA.cct.gz", sep="\t", index_col=0, float_precision="round_trip"
    )
    pd.testing.assert_frame_equal(
        lmf.read(folder / "miRNA.cct.gz"), expected.astype(float), check_exact=True
    )
    clinical = lmf.read_samples(folder / "clinical.txt")
    assert clinical.shape == (153, 178)
    assert clinical["Age"].dtype == float
    assert clinical["Proteomics_Tumor_Normal"].value_counts().tolist() == [104, 25, 18, 6]
