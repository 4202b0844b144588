import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

import linkedmf as lmf
from linkedmf.cli import writing

labels = st.lists(
    st.text('aé漢0=#,;"\t ', min_size=1).map(str.strip).filter(bool),
    min_size=2,
    max_size=4,
    unique=True,
)


@given(labels, labels, st.floats(allow_infinity=False))
def test_labels_and_values_survive_a_round_trip(tmp_path_factory, features, samples, value):
    table = pd.DataFrame(np.pi, features, samples)
    table.iloc[0, 0] = value
    folder = tmp_path_factory.mktemp("out")
    writing.Destination(folder, False, ["table.tsv"]).write([table])
    pd.testing.assert_frame_equal(lmf.read(folder / "table.tsv"), table, check_exact=True)


def test_a_long_table_is_written_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "CELLS_AT_ONCE", 4)
    table = pd.DataFrame(np.arange(10.0).reshape(5, 2), list("abcde"), ["x", "y"]).rename_axis("id")
    writing.Destination(tmp_path, False, ["table.tsv"]).write([table])
    assert (
        tmp_path / "table.tsv"
    ).read_text() == "id\tx\ty\na\t0\t1\nb\t2\t3\nc\t4\t5\nd\t6\t7\ne\t8\t9\n"
