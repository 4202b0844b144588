"""Write the simulated example in this folder: `python data/make_example.py`."""

from pathlib import Path

import pandas as pd

import linkedmf as lmf

TISSUES = {"tumor": 40, "normal": 30}
PLANTED = [
    (["rna", "protein"], ["tumor", "normal"]),
    (["rna", "protein"], "tumor"),
    ("protein", ["tumor", "normal"]),
]


def example_tables():
    """Return the tables by file name. Protein has holes, and lacks four samples."""
    sizes = {"rna": 200, "protein": 120}
    study = lmf.simulate(
        sizes,
        TISSUES,
        modules=PLANTED,
        rank=[2, 1, 1],
        strength=(3, 6),
        noise_spread=0.3,
        missing=0.15,
    )
    rna = pd.concat([study.complete["rna", tissue] for tissue in TISSUES], axis=1)
    protein = pd.concat([study.data["protein", tissue].iloc[:, 2:] for tissue in TISSUES], axis=1)
    tissue = [name for name, size in TISSUES.items() for _ in range(size)]
    return {
        "rna.tsv": (rna + 8).round(2).rename_axis("feature"),
        "protein.tsv": protein.round(2).rename_axis("feature"),
        "samples.tsv": pd.DataFrame({"tissue": tissue}, rna.columns).rename_axis("sample"),
    }


if __name__ == "__main__":
    for name, table in example_tables().items():
        table.to_csv(Path(__file__).with_name(name), sep="\t", na_rep="NA")
