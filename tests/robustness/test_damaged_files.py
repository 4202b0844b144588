"""Whatever is done to a file, reading it gives a result or an `InputError`."""

import gzip
import json
from contextlib import suppress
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
TEXTS = {
    "wide": "gene\ta\tb\tc\ng1\t1.5\t2\tNA\ng2\t0\t-3e2\t4\ng3\t1\t2\t3\n",
    "european": 'Title\n\n;a;b\n"g;1";1,5;2\ng2;0,25;\n',
    "r": '"a" "b"\n"1" 1 2\n"2" 3 4\n',
    "long": "gene,sample,value,view\ng1,a,1,x\ng2,a,2,x\ng1,b,3,y\ng1,a,4,y\n",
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
PIECES = [*'\t,; "\n\r#|\0−é1-', "", "\n\n", "inf", "1e999", "9" * 30, "NA", "a", "\ufeff", "²"]
READERS = [
    lmf.read,
    lambda path: lmf.read(path, aggregate="mean"),
    lmf.read_samples,
    lmf.tl.read_gmt,
    read_features,
    lambda path: rec.interactions(
        read_interactions(path, {role: role for role in ("user", "item", "rating", "time")}),
        rating="rating",
        time="time",
    ),
]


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


def read_or_refused(path, readers):
    for read in readers:
        with suppress(lmf.InputError):
            assert read(path) is not None


@pytest.mark.parametrize("name", TEXTS)
@given(edits(st.sampled_from(PIECES)))
def test_text(name, folder, changes):
    (path := folder / "table.txt").write_bytes(spliced(TEXTS[name], changes).encode())
    read_or_refused(path, READERS)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "tsv.gz"])
@given(edits(st.binary(max_size=3)))
def test_packed_tables(suffix, folder, changes):
    table, path = pd.DataFrame({"a": [1.0, 2], "b": [3, 4]}, ["x", "y"]), folder / f"table.{suffix}"
    if suffix == "tsv.gz":
        path.write_bytes(gzip.compress(TEXTS["wide"].encode(), mtime=0))
    else:
        (table.to_excel if suffix == "xlsx" else table.to_parquet)(path)
    path.write_bytes(spliced(path.read_bytes(), changes))
    read_or_refused(path, READERS[:3])


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(1, 255)), min_size=1, max_size=3))
def test_a_saved_file_with_changed_bytes_is_refused_or_unharmed(folder, flips):
    raw = bytearray((source := Path("tests/io/saved/pmf.h5")).read_bytes())
    for at, bits in flips:
        raw[at % len(raw)] ^= bits
    (path := folder / "model.h5").write_bytes(raw)
    with suppress(lmf.InputError):
        pd.testing.assert_frame_equal(
            lmf.load(path).recommend(k=2), lmf.load(source).recommend(k=2)
        )


def leaves(tree):
    for key, own in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(own, dict | list):
            yield from leaves(own)


@pytest.mark.parametrize("name", ["imputation", "evb", "imputer"])
@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([None, -1, 10**13, "os.system", [], {"array": 0}]))
def test_a_changed_manifest_builds_only_our_own_types(name, folder, at, value):
    (path := folder / "result.h5").write_bytes(Path(f"tests/io/saved/{name}.h5").read_bytes())
    with h5py.File(path, "r+") as file:
        places = list(leaves(tree := json.loads(file.pop("manifest")[()].tobytes())))
        parent, key = places[at % len(places)]
        parent[key] = value
        file["manifest"] = np.frombuffer(json.dumps(tree).encode(), np.uint8)
    with suppress(lmf.InputError):
        assert type(lmf.load(path)).__module__.startswith("linkedmf.")
