import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import linkedmf as lmf
from linkedmf import recommend as rec
from tests.recommend.planted import clicks, ratings
from tests.support import without_notes

ROWS = st.lists(
    st.tuples(*(st.integers(0, most) for most in (4, 4, 5, 3))), min_size=1, max_size=30
)
TABLE = pd.DataFrame({"user": ["b", "a", "a"], "item": [40, 10, 40], "stars": [1.0, 0.0, 5.0]})


def frame(rows):
    return pd.DataFrame(rows, columns=["user", "item", "rating", "time"])


def pairs(data):
    return set(data["items", "users"].stack().dropna().index)


def test_ids_are_labels_and_an_absent_rating_is_unknown():
    data = rec.interactions(TABLE, rating="stars")
    block = data["items", "users"]
    assert (list(block.index), list(block.columns)) == ([10, 40], ["a", "b"])
    np.testing.assert_array_equal(block, [[0, np.nan], [5, 1]])
    np.testing.assert_array_equal(rec.interactions(TABLE).to_numpy(), [[1, 0], [1, 1]])
    assert "2 × 2, 3 stored" in repr(data)


@without_notes
@given(ROWS, st.booleans())
def test_repeats_keep_the_latest_rating_or_else_the_mean(rows, timed):
    table = frame(rows)
    found = rec.interactions(table, rating="rating", time="time" if timed else None)
    if timed:
        table = table[table["time"] == table.groupby(["user", "item"])["time"].transform("max")]
    np.testing.assert_allclose(found.to_numpy(), table.pivot_table("rating", "item", "user"))


def test_repeats_are_counted_and_a_click_stays_one():
    with pytest.warns(lmf.DataWarning, match="Merged 3 rows"):
        assert rec.interactions(pd.concat([TABLE, TABLE])).to_numpy().max() == 1
    with pytest.warns(lmf.DataWarning, match="Merged 1 row "):
        assert rec.interactions(sparse.coo_array(([1, 1], ([0, 0], [0, 0])))).to_numpy() == 1


@pytest.mark.parametrize(
    "form", [sparse.csr_array, sparse.csc_matrix, sparse.lil_array, sparse.dok_matrix]
)
def test_a_sparse_matrix_is_users_by_items(form):
    values = np.array([[0, 4, 0], [2, 0, 0]])
    np.testing.assert_array_equal(
        rec.interactions(form(values)).to_numpy(), np.where(values, values, np.nan).T
    )
    np.testing.assert_array_equal(rec.interactions(form(values > 0)).to_numpy(), values.T > 0)


def test_features_are_linked_blocks():
    users = pd.DataFrame({"age": [30, None], "job": ["x", "y"]}, ["c", "a"])
    data = rec.interactions(
        TABLE,
        user_features=users,
        item_features=pd.DataFrame({"item": [40, 10], "tags": [["p", "q", "q"], []]}),
    )
    assert (data.row_sets, data.col_sets) == (
        ("items", "user_features"),
        ("users", "item_features"),
    )
    expected = pd.DataFrame(
        {"a": [np.nan, 0, 1], "b": 0.0, "c": [30.0, 1, 0]}, ["age", "job=x", "job=y"]
    )
    pd.testing.assert_frame_equal(data["user_features", "users"], expected, check_names=False)
    assert data["items", "item_features"].to_dict("list") == {"tags=p": [0, 1], "tags=q": [0, 1]}


@pytest.mark.parametrize(
    "times",
    [
        ["2024-03-01", "2024-02-13T05:00", "2024-02-01"],
        ["01/03/2024", "13/02/2024", "01/02/2024"],
        ["03/01/2024", "02/13/2024", "02/01/2024"],
        ["May 3, 2024", "Jan 5, 2024", "February 1, 2024"],
        ["1/2/25 1:00 PM", "12/31/24 1:00 PM", "1/2/24"],
        pd.PeriodIndex(["2024-03", "2024-02", "2024-01"], freq="M"),
        ["1 Mar 2024", "13 Feb 2024", "1 Feb 2024"],
        pd.to_datetime(["2024-03-01", "2024-02-13", "2024-02-01"]),
        pd.Categorical(["30", "4", "2"]),
    ],
)
@without_notes
def test_times_are_read_in_any_spelling(times):
    table = pd.DataFrame({"user": 1, "item": 1, "rating": [7, 8, 9], "time": times})
    assert rec.interactions(table, rating="rating", time="time").to_numpy() == 7


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE, {"rating": "Stars"}, "no columns named 'Stars'.*'stars'"),
        (TABLE.assign(user=["a", None, "b"]), {}, "user in row 2 has no id"),
        (
            TABLE.assign(stars=[1, "good", 2]),
            {"rating": "stars"},
            "'good' \\(row 1\\) is not a rating",
        ),
        (TABLE.assign(stars=[1, 2, np.inf]), {"rating": "stars"}, "inf \\(row 2\\)"),
        (TABLE.assign(t="01/02/2024"), {"time": "t"}, "day or the month first"),
        (TABLE.assign(t=["2024-01-01", "soon", None]), {"time": "t"}, "'soon' \\(row 1\\)"),
        (TABLE.assign(t=["13/01/2024", "01/13/2024", "1/1/24"]), {"time": "t"}, "month first, and"),
        (TABLE.assign(t=pd.to_timedelta([1, 2, None])), {"time": "t"}, "NaT"),
        (TABLE.assign(item=[10, "10", 2]), {}, "differ only in type"),
        (
            TABLE.assign(item=[1, 2, 3]),
            {"item_features": pd.DataFrame({"film": [1, 2, 3]})},
            "column 'film'",
        ),
        (TABLE[:0], {}, "no interactions"),
        (np.eye(2), {}, "got ndarray"),
        (sparse.csr_array([[1, np.nan]]), {}, "user 0 and item 1"),
        (
            TABLE,
            {"item_features": pd.DataFrame({"x": [1]}, ["10"])},
            "no item '10', but there is 10",
        ),
        (TABLE, {"user_features": pd.DataFrame({"id": ["a"]})}, "column of ids"),
        (
            TABLE,
            {"user_features": pd.DataFrame({"x": [1, 2]}, ["a", "a"])},
            "ids are repeated: 'a'",
        ),
        (TABLE, {"user_features": pd.DataFrame({"x": [np.inf]}, ["a"])}, "'x' of 'a' is infinite"),
    ],
)
def test_bad_input_names_its_cause(table, options, message):
    with pytest.raises(lmf.InputError, match=message):
        rec.interactions(table, **options)


def test_features_are_joined_by_the_column_of_ids_and_large_ids_stay_exact():
    ids = [2**60 + 1, 2**60 + 2, 2**60 + 3]
    table = pd.DataFrame({"user": 0, "film": np.array(ids, np.uint64)})
    data = rec.interactions(
        table, item="film", item_features=pd.DataFrame({"film": ids[::-1], "x": [3, 2, 1]})
    )
    assert data["items", "item_features"]["x"].to_dict() == dict(zip(ids, [1, 2, 3], strict=True))


def test_the_omics_fit_takes_small_interactions_and_refuses_large_ones():
    table, *_ = ratings(share=0.8)
    assert lmf.ev_bidifac(rec.interactions(table, rating="rating")).modules[0].rank == 3
    huge = pd.DataFrame({"user": range(10**6), "item": range(10**6), "rating": 1.0})
    with pytest.raises(lmf.InputError, match=r"8,000.0 GB.*linkedmf.recommend"):
        lmf.ev_bidifac(rec.interactions(huge, rating="rating"))


@without_notes
@given(ROWS, st.sampled_from(["random", "user", "last", "time"]), st.integers(0, 9))
def test_a_split_divides_the_pairs(rows, by, seed):
    table = frame([*rows, *((7, item, 1, 4 * item - 1) for item in range(40))])
    data = rec.interactions(table, rating="rating", time="time")
    train, test = map(pairs, rec.split(data, by=by, seed=seed))
    assert train | test == pairs(data)
    assert not train & test
    times = table.groupby(["item", "user"])["time"].max()
    if by == "random":
        assert len(test) == round(0.2 * len(times))
    elif by == "time":
        assert times[list(train)].max() < times[list(test)].min()
    for user, theirs in times.groupby("user") if by in ("user", "last") else ():
        held = theirs[[pair for pair in test if pair[1] == user]]
        assert len(held) == min(max(len(theirs) // 5, 1) if by == "user" else 1, len(theirs) - 1)
        assert by == "user" or (held == theirs.max()).all()


def test_a_split_by_time_needs_times():
    with pytest.raises(lmf.InputError, match="pass time="):
        rec.split(rec.interactions(clicks()), by="last")
