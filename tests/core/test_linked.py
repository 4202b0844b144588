import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import linkedmf as lmf

Linked = lmf.LinkedMatrices


def table(features, samples):
    """Return a table whose every value spells its own labels."""
    values = [[100.0 * ord(feature) + ord(sample) for sample in samples] for feature in features]
    return pd.DataFrame(values, list(features), list(samples))


def test_frames_are_outer_joined_by_label():
    data = Linked(
        {("r", "t"): table("ab", "xy"), ("r", "n"): table("cb", "xw"), ("p", "t"): table("a", "zy")}
    )
    assert (data.row_sets, data.col_sets, data.shape) == (("r", "p"), ("t", "n"), (4, 5))
    pd.testing.assert_frame_equal(data["r", "n"], table("cb", "xw").reindex(list("abc")))
    pd.testing.assert_frame_equal(data["p", "t"], table("a", "zy").reindex(columns=list("xyz")))
    assert data["p", "n"].isna().all(axis=None)
    assert data.to_frame().loc[("r", "b"), ("n", "x")] == table("b", "x").iloc[0, 0]


def test_arrays_align_by_position():
    whole = np.arange(20.0).reshape(4, 5)
    data = Linked([[whole[:3, :2], whole[:3, 2:]], [whole[3:, :2], None]])
    whole[3:, 2:] = np.nan
    assert data.row_sets == data.col_sets == (0, 1)
    np.testing.assert_array_equal(data.to_numpy(), whole)


def test_horizontal_shares_features():
    data = Linked.horizontal({"t": table("ab", "xy"), "n": table("ba", "x")})
    assert (data.row_sets, data.col_sets) == (("all",), ("t", "n"))
    pd.testing.assert_frame_equal(data["all", "n"], table("ab", "x"))


@pytest.mark.parametrize("kind", [pd.Series, dict])
def test_groups_follow_labels_and_not_positions(kind):
    groups = kind({"unused": None, "z": "n", "w": "n", "y": "t", "x": "t"})
    data = Linked.vertical({"r": table("ab", "xzyw"), "p": table("c", "yx")}, groups=groups)
    assert data.col_sets == ("n", "t")
    pd.testing.assert_frame_equal(data["r", "n"], table("ab", "zw"))
    pd.testing.assert_frame_equal(data["p", "t"], table("c", "xy"))
    assert "missing" in repr(data).splitlines()[-1]


def test_groups_of_arrays_go_by_position_in_the_order_of_their_categories():
    groups = pd.Categorical(["b", "a", "b"], categories=["b", "unused", "a"])
    data = Linked.vertical([np.array([[1.0, 2, 3]])], groups=groups)
    assert data.col_sets == ("b", "a")
    assert data.to_numpy().tolist() == [[1, 3, 2]]
    by_label = Linked.vertical([np.array([[1.0, 2, 3]])], groups=pd.Series(list("abb"))[::-1])
    assert by_label[0, "a"].to_numpy().tolist() == [[1]]


@pytest.mark.parametrize(
    "given",
    [
        pd.DataFrame([[1, None], [0, 2]], dtype="Int64"),
        pd.DataFrame([["1", None], [False, 2]], dtype=object),
        np.ma.masked_equal([[1, -9], [0, 2]], -9),
        np.array([[1, np.nan], [0, 2]], dtype=np.float32),
        sparse.csr_array([[1, np.nan], [0, 2]]),
    ],
    ids=lambda given: type(given).__name__,
)
def test_other_kinds_of_numbers_are_read(given):
    np.testing.assert_array_equal(Linked(given).to_numpy(), [[1, np.nan], [0, 2]])


def test_the_grid_shares_no_memory_with_its_input_or_its_output():
    values = np.ones((2, 2))
    data = Linked(values)
    values[0, 0] = data.to_numpy()[0, 1] = 5
    block = data["all", "all"]
    block.iloc[1, 1] = 5
    assert (data.to_numpy() == 1).all()


def with_cell(value):
    frame = table("ab", "xy").astype(object)
    frame.loc["b", "y"] = value
    return {("r", "t"): frame}


ONES, EMPTY = np.ones((2, 2)), np.full((2, 2), np.nan)
BAD = {
    r"block \('r', 't'\), the value -inf at feature 'b', sample 'y' is infinite": lambda: Linked(
        with_cell(-np.inf)
    ),
    r"block \('r', 't'\), 'low' at feature 'b', sample 'y' is not a number": lambda: Linked(
        with_cell("low")
    ),
    r"1e\+200 at feature 'b', sample 'y' is the largest": lambda: Linked(with_cell(1e200)),
    "row set 'r', feature labels are repeated: 'a'": lambda: Linked.vertical(
        {"r": table("aba", "x")}
    ),
    "column set 't', sample labels are repeated: 'x'": lambda: Linked.horizontal(
        {"t": table("a", "xx")}
    ),
    "feature number 2 has no label": lambda: Linked(pd.DataFrame(ONES, ["a", None])),
    "row set 'r', no group is given for 2 samples: 'y', 'z'": lambda: Linked.vertical(
        {"r": table("a", "xyz")}, groups={"x": "t", "y": np.nan}
    ),
    r"any sample of row set 0 \('x'\): the groups are for 1": lambda: Linked.vertical(
        [table("a", "x")], groups={1: "t"}
    ),
    "more than once: 'x'": lambda: Linked.vertical(
        [table("a", "x")], groups=pd.Series([1, 2], ["x", "x"])
    ),
    "'Tumor' and 'tumor' differ only": lambda: Linked.vertical(
        [table("a", "xy")], groups=["Tumor", "tumor"]
    ),
    "cannot go by position": lambda: Linked.vertical(
        [table("a", "xy"), table("b", "yx")], groups=[1, 2]
    ),
    "one value for each of the 2 samples": lambda: Linked.vertical([ONES], groups="tissue"),
    r"No sample label links row set 'r' \('x'\) with row set 'p' \('y'\)": lambda: Linked.vertical(
        {"r": table("a", "x"), "p": table("b", "y")}
    ),
    "No feature label links column set 0": lambda: Linked.horizontal(
        [table("a", "x"), table("b", "x")]
    ),
    "seems transposed": lambda: Linked.vertical([table("ab", "xy"), table("xy", "cd")]),
    r"Nothing links the blocks \(0, 0\) with \(1, 1\)": lambda: Linked(
        [[ONES, None], [EMPTY, ONES]]
    ),
    "no feature or sample is observed in both": lambda: Linked.vertical(
        [np.array([[1, np.nan]]), np.array([[np.nan, 1]])]
    ),
    "Every value of row set 1 is missing": lambda: Linked.vertical([ONES, EMPTY]),
    "Every block of column set 1 is missing": lambda: Linked([[ONES, None]]),
    r"block \(0, 0\) has 2 samples and block \(1, 0\) has 3": lambda: Linked(
        [[ONES], [np.ones((2, 3))]]
    ),
    "one is a DataFrame and one an array": lambda: Linked.vertical([ONES, table("a", "xy")]),
    r"2-D array of features × samples; got ndarray with shape \(3,\)": lambda: Linked(np.ones(3)),
    "there are no values": lambda: Linked(np.ones((0, 3))),
    "complex128 values": lambda: Linked(ONES * 1j),
    "use LinkedMatrices.vertical": lambda: Linked({"rna": ONES}),
    "A grid is a list of rows": lambda: Linked([ONES, ONES]),
    "The grid has no blocks": lambda: Linked({}),
    "no row set 'rna'. The row sets are 'all'": lambda: Linked(ONES)["rna", "all"],
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_names_the_cause_and_the_place(message):
    with pytest.raises(ValueError, match=message):
        BAD[message]()


def test_labels_stay_text_in_a_notebook():
    page = lmf.ev_bidifac(
        Linked.vertical({"<b>&": np.random.default_rng(0).random((20, 20))})
    )._repr_html_()
    assert "&lt;b&gt;&amp;" in page
    assert "<b>&" not in page
