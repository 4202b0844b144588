from pathlib import Path

import pandas as pd
import pytest

from linkedmf import recommend as rec
from tests.cli.test_commands import run

TEXT = Path("data/ratings.csv").read_text()
COLUMNS = ["--rating", "stars", "--time", "date"]


def recommended(folder):
    return pd.read_csv(
        folder / "recommendations.tsv",
        sep="\t",
        dtype={"user": str, "item": str},
        keep_default_na=False,
    )


def test_the_command_gives_what_python_gives(tmp_path):
    result = run(
        "recommend",
        "data/ratings.csv",
        *COLUMNS,
        "--item-features",
        "data/items.csv",
        "-k",
        3,
        "--evaluate",
        "--out",
        tmp_path,
    )
    assert result.exit_code == 0, result.output
    data = rec.interactions(
        pd.read_csv("data/ratings.csv"),
        rating="stars",
        time="date",
        item_features=pd.read_csv("data/items.csv"),
    )
    pd.testing.assert_frame_equal(recommended(tmp_path), rec.EVB().fit(data).recommend(k=3))
    metrics = pd.read_csv(tmp_path / "metrics.tsv", sep="\t", index_col=0)
    assert list(metrics.columns) == ["EVB", "Popularity"]
    assert metrics.loc["rmse", "EVB"] < 0.7
    assert "already holds" in run("recommend", "data/ratings.csv", "--out", tmp_path).output


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.replace(",", ";").replace("\n", "\r\n"),
        "\ufeffRatings, exported today\n\n" + TEXT.replace("\nu002", "\n,,,\n\nu002"),
        TEXT.replace("user,item,stars,date", "userId,Item ID,STARS,Date").replace(",i", ", i"),
        TEXT.replace(",", "\t").replace("\t2024", ",0\t2024"),
    ],
    ids=["semicolons", "title", "names", "decimal commas"],
)
def test_a_file_as_people_save_it_gives_the_same_result(tmp_path, saved):
    (tmp_path / "saved.csv").write_text(saved, "utf-8", newline="")
    for name, path in (("clean", "data/ratings.csv"), ("saved", tmp_path / "saved.csv")):
        result = run("recommend", path, *COLUMNS, "--model", "PMF", "--out", tmp_path / name)
        assert result.exit_code == 0, result.output
    pd.testing.assert_frame_equal(recommended(tmp_path / "saved"), recommended(tmp_path / "clean"))


def test_ids_stay_text_and_repeats_are_reported(tmp_path):
    (tmp_path / "in.csv").write_text("user,item\n007,NA\n007,NA\n7,1.0\n")
    result = run("recommend", tmp_path / "in.csv", "--model", "popularity", "--out", tmp_path)
    assert "Merged 1 row" in result.output
    assert recommended(tmp_path)[["user", "item"]].to_numpy().tolist() == [
        ["007", "1.0"],
        ["7", "NA"],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "user,film,stars\n1,2,3\n",
            "no column 'item'. Its header, on line 1, has 'user', 'film', 'stars'",
        ),
        ('user,stars,item\na,1,y\nb,2,"Heroes\nc,3,z\nd,4,y\n', "a stray quote"),
        ("user,item,stars\n1,2,3\n1,,3\n", "row 2 of the table has no item"),
        ("user,item,stars\n1,2,3\n1,3,good\n", "'good' (row 2) is not a rating"),
    ],
)
def test_a_bad_file_is_one_message(tmp_path, text, message):
    (tmp_path / "in.csv").write_text(text)
    result = run("recommend", tmp_path / "in.csv", "--rating", "stars", "--out", tmp_path / "out")
    assert result.exit_code == 1
    assert message in result.output
    assert not (tmp_path / "out").exists()
