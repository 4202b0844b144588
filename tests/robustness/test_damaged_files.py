"""A harmless change to a file changes nothing that is read from it.

After any other change, reading raises an `InputError` that names the file, or gives values that the
`csv` module finds there too. A damaged saved file never loads as other numbers.
"""

import csv
import gzip
import json
import re
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import linkedmf as lmf
from linkedmf import recommend as rec
from linkedmf.io.tables.ratings import read_features, read_interactions
from tests.support import without_notes

pytestmark = without_notes
VERSION_1 = Path("tests/io/saved")
TEXTS = {
    "wide": "gene\ta\tb\tc\ng1\t1.5\t2\tNA\ng2\t0\t-3e2\t4\ng3\t1\t2\t3\n",
    "european": 'Title\n\n;a;b\n"g;1";1,5;2\ng2;0,25;\n',
    "r": '"a" "b"\n"1" 1 2\n"2" 3 4\n',
    "long": "gene,sample,value,view\ng1,a,1,x\ng2,a,2,x\ng3,a,3,y\ng3,b,4,y\n",
    "gct": "#1.3\n2\t2\t1\t1\nid\tnote\ta\tb\nkind\tna\tx\ty\ng1\tp\t1\t2\ng2\tq\t3\t4\n",
    "geo": '!Series_title\t"t"\n!Sample_geo_accession\t"a"\t"b"\n'
    '!Sample_characteristics_ch1\t"age: 1"\t"age: 2"\n!series_matrix_table_begin\n'
    '"ID_REF"\t"a"\t"b"\n"g1"\t1\t2\n"g2"\t3\t4\n!series_matrix_table_end\n',
    "maxquant": "Protein IDs\tIntensity a\tIntensity b\tReverse\nP1\t10\t0\t\nP2\t5\t7\t+\n",
    "counts": "# Program\nGeneid\tChr\tLength\ta.bam\tb.bam\ng1\t1\t90\t3\t4\ng2\tX\t80\t0\t1\n",
    "cbioportal": "Hugo_Symbol\tEntrez_Gene_Id\ta\tb\nTP53\t7157\t1\t2\n\t11\t3\t4\n",
    "ratings": "user,item,rating,time\nu,i,4,2020-01-31\nv,i,3.5,2020-02-01\nv,j,1,2021-01-01\n",
    "gmt": "set1\tnote\tg1\tg2\nset2\tnote\tg3\n",
}
# The observed values in each table of measurements, by (feature, sample).
SQUARE = {("g1", "a"): 1, ("g1", "b"): 2, ("g2", "a"): 3, ("g2", "b"): 4}
CELLS = {
    "wide": {("g1", "a"): 1.5, ("g1", "b"): 2, ("g2", "a"): 0, ("g2", "b"): -300, ("g2", "c"): 4}
    | {("g3", "a"): 1, ("g3", "b"): 2, ("g3", "c"): 3},
    "european": {("g;1", "a"): 1.5, ("g;1", "b"): 2, ("g2", "a"): 0.25},
    "r": {("1", "a"): 1, ("1", "b"): 2, ("2", "a"): 3, ("2", "b"): 4},
    "long": {("g1", "a"): 1, ("g2", "a"): 2, ("g3", "a"): 3, ("g3", "b"): 4},
    "gct": SQUARE,
    "geo": SQUARE,
    "maxquant": {("P1", "a"): 10},
    "counts": {("g1", "a"): 3, ("g1", "b"): 4, ("g2", "a"): 0, ("g2", "b"): 1},
    "cbioportal": {("TP53", "a"): 1, ("TP53", "b"): 2, ("11", "a"): 3, ("11", "b"): 4},
}
PIECES = [*'\t,; "\n\r#|\0−é1-', "", "\n\n", "inf", "1e999", "9" * 30, "NA", "a", "\ufeff", "²"]
ROLES = {role: role for role in ("user", "item", "rating", "time")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


def spliced(whole, edits):
    for at, length, piece in edits:
        at %= len(whole) + 1
        whole = whole[:at] + piece + whole[at + length :]
    return whole


def edits(pieces):
    edit = st.tuples(st.integers(0, 10**5), st.sampled_from([0, 1, 1, 3, 12, 10**6]), pieces)
    return st.lists(edit, min_size=1, max_size=4)


def unless_refused(read, path):
    """Return what was read, or None after an error, which must name the file."""
    try:
        return read(path)
    except lmf.InputError as error:
        message = str(error)
    assert path.name in message
    return None


def cells(table):
    """Return the observed (feature, sample) and value of each cell of a table or a grid."""
    if isinstance(table, lmf.LinkedMatrices):
        table = table.to_frame().droplevel(0).droplevel(0, axis=1)
    values = table.to_numpy(object)
    return [
        ((table.index[i], table.columns[j]), values[i, j]) for i, j in np.argwhere(table.notna())
    ]


def number(text):
    try:
        return float(text.replace("−", "-").replace(",", "."))
    except ValueError:
        return None


def parses(text):
    """Yield a text's rows under each separator that it may have."""
    lines = re.sub("\r\n?", "\n", text.removeprefix("\ufeff")).splitlines(keepends=True)
    # Each start is tried, since a stray quote in a title must not hide the table under it.
    for start in range(min(len(lines), 6)):
        for separator in "\t;,| ":
            rows = csv.reader(lines[start:], delimiter=separator)
            yield [[cell.strip() for cell in row] for row in rows]


def holds(rows, label, column, value):
    """Whether a row with this label has the value in this column, or in a long table beside it."""
    for at, row in enumerate(rows):
        for place, cell in enumerate(row if label in row else []):
            if value in (cell, number(cell)):
                # R's header lacks the first cell. Some programs add to a sample's name.
                above = [[""] * (len(other) == len(row) - 1) + other for other in rows[:at]]
                names = [other[place] for other in (*rows[:at], *above) if place < len(other)]
                is_long = "sample" in re.sub(r"\W", "", "".join(rows[0])) and column in row
                if is_long or any(column in name for name in names):
                    return True
    return False


@pytest.mark.parametrize("name", CELLS)
@settings(max_examples=12)
@given(
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\n", "\n\n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.booleans(),
)
def test_a_harmless_change_gives_the_clean_table(name, folder, newline, end, encoding, packed):
    raw = (TEXTS[name][:-1] + end).replace("\n", newline).encode(encoding)
    path = folder / ("table.txt.gz" if packed else "table.txt")
    path.write_bytes(gzip.compress(raw) if packed else raw)
    assert dict(cells(lmf.read(path))) == CELLS[name]


@pytest.mark.parametrize("name", ["wide", "long", "gct", "geo", "counts", "cbioportal"])
@pytest.mark.parametrize(
    ("written", "value"),
    [
        *{"7.5": 7.5, " 75e-1 ": 7.5, '"7.5"': 7.5, "−7": -7, "": np.nan, "n.d.": np.nan}.items(),
        *(
            (junk, None)
            for junk in ("4x", "4.5.6", "<LOD", "4²", '"1,234"', "4\t,5", "4\n5", "4\0")
        ),
    ],
)
def test_one_changed_cell_is_read_as_it_is_written_or_refused(name, written, value, tmp_path):
    before, _, after = TEXTS[name].rpartition("4")
    (path := tmp_path / "table.txt").write_text(before + written + after, "utf-8")
    found = unless_refused(lmf.read, path)
    if value is None:
        assert found is None
    else:
        expected = {at: value if old == 4 else old for at, old in CELLS[name].items()}
        assert dict(cells(found)) == {at: new for at, new in expected.items() if not np.isnan(new)}


@pytest.mark.parametrize("name", CELLS)
@given(edits(st.sampled_from(PIECES)))
def test_what_is_read_from_damaged_text_is_in_it(name, folder, changes):
    (path := folder / "table.txt").write_bytes((text := spliced(TEXTS[name], changes)).encode())
    readings = list(parses(text))
    table, samples = unless_refused(lmf.read, path), unless_refused(lmf.read_samples, path)
    # GCT and GEO hold their samples in columns, which the tests of the formats check.
    for found in (table, None if name in ("gct", "geo") else samples):
        if found is not None:
            assert any(all(holds(r, *at, value) for at, value in cells(found)) for r in readings)
    merged = unless_refused(partial(lmf.read, aggregate="max"), path)
    if table is not None:
        largest = dict(sorted(cells(table), key=lambda cell: cell[1]))
        assert dict(sorted(cells(merged), key=lambda cell: cell[1])) == largest


@given(edits(st.sampled_from(PIECES)))
def test_damaged_ratings(folder, changes):
    # The sound rows at the end keep the table recognisable, so that fewer files are refused whole.
    header, rows = TEXTS["ratings"].split("\n", 1)
    text = f"{header}\n{spliced(rows, changes)}\n{rows * 3}"
    (path := folder / "ratings.csv").write_bytes(text.encode())
    if (table := unless_refused(partial(read_interactions, columns=ROLES), path)) is not None:
        pairs = table[["user", "item"]].to_numpy().tolist()
        listed = ([r[:2] for r in rows if any(r) and r[0][:1] != "#"] for rows in parses(text))
        pairs = [pair for pair in pairs if pair[0][0] != "#"]  # these may be comments
        assert any(rows[1:] == pairs for rows in listed)
    if (features := unless_refused(read_features, path)) is not None:
        for _, value in cells(features):
            assert not isinstance(value, list) or all(
                tag in text.replace("\r", "\n") for tag in value
            )


@given(edits(st.sampled_from(PIECES)))
def test_damaged_gene_sets(folder, changes):
    (path := folder / "sets.gmt").write_bytes((text := spliced(TEXTS["gmt"], changes)).encode())
    if (sets := unless_refused(lmf.tl.read_gmt, path)) is not None:
        lines = (line for line in re.split("[\r\n]", text.removeprefix("\ufeff")) if line.strip())
        rows = [
            [c.strip().strip('"') for c in line.split("\t")] for line in lines if line[0] != "#"
        ]
        assert sets == {name: list(filter(None, genes)) for name, _, *genes in rows}


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "tsv.gz"])
@given(st.just([]) | edits(st.binary(max_size=3)))
def test_a_damaged_packed_table_is_refused_or_unharmed(suffix, folder, changes):
    table, path = pd.DataFrame({"a": [1.0, 2], "b": [3, 4]}, ["x", "y"]), folder / f"table.{suffix}"
    if not (clean := folder / f"clean.{suffix}").exists():
        to_tsv = partial(table.to_csv, sep="\t", compression={"method": "gzip", "mtime": 0})
        {"xlsx": table.to_excel, "parquet": table.to_parquet, "tsv.gz": to_tsv}[suffix](clean)
    path.write_bytes(spliced(clean.read_bytes(), changes))
    found = unless_refused(lmf.read, path) if changes else lmf.read(path)
    if found is not None:
        # Zip and gzip have checksums. Parquet has none, so it is held to what pandas reads.
        expected = pd.read_parquet(path) if suffix == "parquet" else table
        assert [value for _, value in cells(found)] == [value for _, value in cells(expected)]
        assert suffix == "parquet" or cells(found) == cells(table)


def contents(result):
    """Return the labelled numbers of a loaded grid, fit or recommender."""
    if isinstance(result, lmf.LinkedMatrices):
        return [result.to_frame()]
    if isinstance(result, lmf.Decomposition):
        return [
            *contents(result.data),
            result.loadings,
            result.scores,
            result.means,
            result.noise_sd,
        ]
    return [result.recommend(k=2)]


@pytest.fixture(scope="module")
def saved(folder):
    """Files of today's format, which need no solver, and one of version 1."""
    study = lmf.simulate([100, 50], [30, 20], rank=1, missing=0.1)  # mostly values, not metadata
    ratings = rec.interactions(pd.read_csv("data/ratings.csv")[:300], rating="stars")
    results = {"grid": study.data, "fit": study.truth, "recommender": rec.Popularity().fit(ratings)}
    for name, result in results.items():
        lmf.save(result, folder / f"{name}.h5")
    paths = {name: folder / f"{name}.h5" for name in results} | {"version 1": VERSION_1 / "pmf.h5"}
    return {name: (path.read_bytes(), contents(lmf.load(path))) for name, path in paths.items()}


@pytest.mark.parametrize("name", ["grid", "fit", "recommender", "version 1"])
@pytest.mark.parametrize("damage", ["a changed byte", "cut short"])
def test_a_damaged_saved_file_is_refused_or_unharmed(name, damage, saved, tmp_path):
    (whole, expected), rng, refused = saved[name], np.random.default_rng(0), 0
    for at in rng.integers(len(whole), size=60 if damage == "a changed byte" else 5):
        raw = bytearray(whole)
        raw[at] ^= 1 << int(rng.integers(8))
        (path := tmp_path / "saved.h5").write_bytes(whole[:at] if damage == "cut short" else raw)
        if (found := unless_refused(lmf.load, path)) is None:
            refused += 1
            continue
        for table, clean in zip(contents(found), expected, strict=True):
            pd.testing.assert_frame_equal(table, clean, check_exact=True)
    assert refused >= 5  # or the damage missed everything that is read


def leaves(tree):
    for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(branch, dict | list):
            yield from leaves(branch)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("imputation", lmf.Imputation), ("evb", rec.EVB), ("imputer", lmf.LinkedImputer)],
)
@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([None, -1, 10**13, "os.system", [], {"array": 0}]))
def test_a_changed_manifest_of_version_1_builds_no_other_type(name, kind, folder, at, value):
    (path := folder / "result.h5").write_bytes((VERSION_1 / f"{name}.h5").read_bytes())
    with h5py.File(path, "r+") as file:
        places = list(leaves(tree := json.loads(file.pop("manifest")[()].tobytes())))
        parent, key = places[at % len(places)]
        parent[key] = value
        file["manifest"] = np.frombuffer(json.dumps(tree).encode(), np.uint8)
    found = unless_refused(lmf.load, path)
    assert found is None or isinstance(found, kind)
