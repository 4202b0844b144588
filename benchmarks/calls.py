"""A call of every public function and command, and the inputs that those calls name."""

import io
import pickle
from pathlib import Path

METHODS = "ev_bidifac bidifac low_rank impute holdout"
ONE_WAY = "jive ajive slide disco_sca gipca bifactor"
MODELS = "EVB BPR LightFM DirectAU NCF Popularity"
FIGURES = "modules heatmaps variance scores loadings spectrum"
FILES = "a=a.tsv b=b.tsv --samples samples.tsv --group-by cohort --out out --overwrite --quiet"
# These need only a fit, its data, covariates and gene sets.
ANALYSIS = [
    "tl.variance_explained(fit, by='component')",
    "tl.associate(fit, covariates)",
    "tl.top_features(fit)",
    "tl.rotate(fit)",
    "tl.enrich(fit, sets)",
    "tl.remove_batch(fit)",
    "tl.batch_effect(data)",
    "tl.uniqueness(fit)",
    "tl.sharing(fit)",
    "tl.stability(fit)",
    *(f"pl.{name}(fit)" for name in FIGURES.split()),
    "pl.missingness(data)",
    "report(fit, 'report.html', covariates=covariates)",
    "save(fit, 'fit.h5')",
    "load('fit.h5')",
    "to_mofa(fit, 'mofa.h5')",
]
CALLS = [
    "simulate(*sizes)",
    "read('a.tsv')",
    "read_samples('samples.tsv')",
    "tl.read_gmt('sets.gmt')",
    "LinkedMatrices.vertical(tables, groups=covariates['cohort'])",
    *(f"{name}(data)" for name in METHODS.split()),
    "ev_bidifac(adata)",
    *(f"{name}(cohort)" for name in ONE_WAY.split()),
    "fit.transform(data)",
    "fit.fitted()",
    "filled.transform(data)",
    "filled.draw(5)",
    "pool(regressions)",
    "LinkedImputer().fit_transform(adata.X)",
    "annotate(adata, whole_fit)",
    *ANALYSIS,
    "pl.holdout(held)",
    "write_zarr(data, 'data.zarr', overwrite=True)",
    "read_zarr('data.zarr').to_numpy()",
    "recommend.interactions(table)",
    "recommend.split(clicks)",
    *(f"recommend.{name}().fit(clicks)" for name in MODELS.split()),
    *(f"recommend.{name}().fit(ratings)" for name in ("EVB", "PMF", "FM")),
    "model.recommend()",
    "model.predict(table['user'], table['item'])",
    "model.similar_items(table['item'][:100])",
    "model.fold_in(newcomers)",
    "recommend.evaluate(model, test)",
    "recommend.alignment(model)",
    "recommend.uniformity(model)",
    *(f"linkedmf {name} {FILES}" for name in ("fit", "impute", "holdout", "report")),
    "linkedmf recommend table.csv --out out --overwrite --quiet",
]


def write_inputs(features, samples, interactions):
    """Write the files, and a pickle of each name that the calls use, into this folder."""
    import anndata
    import numpy as np
    import pandas as pd
    import statsmodels.api as sm

    import linkedmf as lmf
    from benchmarks.recommend.tasks import simulated

    rec, rng = lmf.recommend, np.random.default_rng(1)
    sizes = [features * 2 // 3, features // 3], [samples * 2 // 3, samples // 3]
    holes = {"missing": 0.08, "missing_columns": 0.04, "noise_spread": 0.3}
    frame = lmf.simulate(*sizes, rank=3, seed=11, **holes).data.to_frame().round(4)
    covariates = frame.columns.to_frame().droplevel(0)[["col_set"]].set_axis(["cohort"], axis=1)
    covariates[["age", "weight"]] = rng.normal(size=(samples, 2))
    tables = {name: frame.loc[i].droplevel(0, axis=1) for i, name in enumerate("ab")}
    data = lmf.LinkedMatrices.vertical(tables, groups=covariates["cohort"])
    fit, sets = lmf.ev_bidifac(data), gene_sets(tables["a"].index)
    adata = anndata.AnnData(pd.concat(tables.values()).T)
    side = round(30 * interactions**0.5 / 7)
    table = simulated(interactions, rated=True, users=2 * side, items=side).train
    clicks, test = rec.split(rec.interactions(table))
    inputs = {
        "sizes": sizes,
        "covariates": covariates,
        "tables": tables,
        "data": data,
        "cohort": lmf.LinkedMatrices.vertical(tables),
        "adata": adata,
        "fit": fit,
        "whole_fit": lmf.ev_bidifac(adata),
        "filled": lmf.impute(data, fit=fit),
        "held": lmf.holdout(data, methods=["ev_bidifac"], repeats=1),
        "regressions": [sm.OLS(rng.normal(size=samples), covariates).fit() for _ in range(20)],
        "sets": sets,
        "table": table,
        "newcomers": table[:1000].assign(user=-1 - table["user"])[["user", "item"]],
        "clicks": clicks,
        "test": test,
        "ratings": rec.interactions(table, rating="rating"),
        "model": rec.EVB().fit(clicks),
    }
    for name, value in inputs.items():
        Path(f"{name}.pickle").write_bytes(pickle.dumps(value))
    for name, own in (tables | {"samples": covariates}).items():
        own.to_csv(f"{name}.tsv", sep="\t")
    table.to_csv("table.csv", index=False)
    Path("sets.gmt").write_text("".join("\t".join([n, "", *s]) + "\n" for n, s in sets.items()))


def gene_sets(genes):
    import numpy as np

    rng = np.random.default_rng(0)
    return {f"set {n}": rng.choice(genes, 100) for n in range(1000)}


def make(call, inputs):
    """Make one call. A figure is also drawn."""
    import linkedmf as lmf

    if call.startswith("linkedmf "):
        from linkedmf.cli.main import app

        assert not app(call.split()[1:], standalone_mode=False)
        return
    first = call.partition("(")[0].partition(".")[0]
    eval(call if first in inputs else f"lmf.{call}", {"lmf": lmf, **inputs})
    if first == "pl":
        import matplotlib.pyplot as plt

        plt.savefig(io.BytesIO())
        plt.close("all")
