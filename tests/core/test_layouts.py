import numpy as np
import pandas as pd
import pytest

import linkedmf as lmf
from linkedmf.core.grid.layouts import observable, requested_supports
from linkedmf.core.grid.presence import Presence

AXES = lmf.simulate({"rna": 2, "protein": 2, "mirna": 2}, {"t": 2, "n": 2}, rank=0).data.axes
R, C = [[1, 0], [1, 1], [0, 0]], [[1, 1], [1, 0]]


@pytest.mark.parametrize(("name", "count"), [("all", 21), ("auto", 21), ("bidifac", 12)])
def test_named_layouts_have_their_sizes(name, count):
    assert len(set(requested_supports(name, AXES))) == count


@pytest.mark.parametrize(
    "modules",
    [
        (R, C),
        [np.array(R, bool), np.array(C)],
        (pd.DataFrame(R, ["rna", "protein", "mirna"])[::-1], pd.DataFrame(C, ["t", "n"])),
        [(["protein", "rna"], {"t", "n"}), ("protein", "t")],
        ((("rna", "protein"), ("t", "n")), (("protein",), ("t",))),
    ],
)
def test_every_form_gives_the_same_supports(modules):
    assert requested_supports(modules, AXES) == [((0, 1), (0, 1)), ((1,), (0,))]


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        ([], "modules must be"),
        ([("dna", "t")], "no row set 'dna'"),
        ([("rna", [])], "has no column set"),
        (["rna"], "must be a pair"),
        ((C, C), "R needs one row for each row set: 3, not 2"),
        ((R, [[1], [1]]), "R has 2 and C has 1"),
        ((R, [[1, 0], [1, 0]]), "Column 1 of C marks no column set"),
        ((R, [[1, 2], [1, 0]]), "only 0 and 1"),
        ((np.array(R), pd.DataFrame(C, ["a", "b"])), "rows of C are 'a', 'b'"),
    ],
)
def test_bad_modules_are_explained(modules, message):
    with pytest.raises(lmf.InputError, match=message):
        requested_supports(modules, AXES)


def test_too_many_modules_are_refused_before_they_are_listed():
    axes = lmf.simulate([2] * 4, [2] * 29, rank=0).data.axes
    with pytest.raises(lmf.InputError, match="8,053,063,665 modules"):
        requested_supports("all", axes)


def test_supports_shrink_to_the_sharing_that_was_seen():
    blocks = np.array([[1, 0], [1, 1], [0, 1]], bool)
    presence = Presence([row[:, None] for row in blocks], [column[:, None] for column in blocks.T])
    asked = requested_supports([(["rna", "mirna"], ["t", "n"]), ("rna", "t"), ("rna", "n")], AXES)
    assert observable(asked, presence) == [((0,), (0,)), ((2,), (1,))]
