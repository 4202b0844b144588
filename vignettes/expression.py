# %% [markdown]
# # Gene expression from the other platforms
#
# 348 breast tumours have expression, methylation and miRNA (TCGA, Nature 2012, by way of r.jive).
# A fifth of them lose all their expression here, and get it back with intervals.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import linkedmf as lmf

study = lmf.datasets.brca()
step = 4 if os.environ.get("LINKEDMF_QUICK") else 1
tables = {name: study.data[name, "all"][::step] for name in study.data.row_sets}
truth = tables["expression"].sample(frac=0.2, axis=1, random_state=0)
tables["expression"] = tables["expression"].drop(columns=truth.columns)

filled = lmf.impute(lmf.LinkedMatrices.vertical(tables))
print(filled)

# %%
values, low, high = (
    g["expression", "all"][truth.columns] for g in (filled.values, *filled.interval(0.9))
)
baseline = truth.sub(tables["expression"].mean(axis=1), axis=0).pow(2).sum(axis=1)
by_gene = (values - truth).pow(2).sum(axis=1) / baseline
error = np.average(by_gene, weights=baseline)
coverage = ((low <= truth) & (truth <= high)).mean(axis=None)
print(f"error {error:.2f} of the mean's; 90% intervals cover {coverage:.1%}")

# %% [markdown]
# Genes differ greatly in how well the other platforms predict them.

# %%
left, right = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")[1]
left.hist(by_gene, 30)
left.set(xlabel="error, as a share of the mean's", ylabel="genes")
gene = by_gene.index[np.argsort(by_gene.to_numpy())[len(by_gene) // 2]]
shown = pd.DataFrame({"imputed": values.loc[gene], "low": low.loc[gene], "high": high.loc[gene]})
right.vlines(shown["imputed"], shown["low"], shown["high"], color="lightgrey", label="90% interval")
right.plot(shown["imputed"], truth.loc[gene], ".", label="held out")
right.set(title="the median gene", xlabel="imputed", ylabel="expression")
right.legend()
