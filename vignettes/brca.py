# %% [markdown]
# # Breast cancer: ten ways to fill the holes
#
# The EV-BIDIFAC talk (Lock, ENAR 2024) compares ten methods on held-out entries, columns and rows
# of TCGA's mRNA and miRNA, in tumours and normal tissue. **Its matrices are not available.** This
# is the same design on other TCGA tables, by way of MetaGSCA and MNMO, so the figures differ.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import linkedmf as lmf

MASKS, FEATURES = (1, 100) if os.environ.get("LINKEDMF_QUICK") else (10, 500)
study = lmf.datasets.brca_tumor_normal()
data = lmf.ev_bidifac(study.data, variable=FEATURES).working  # on the log scale
print(data)

# %% [markdown]
# Each mask hides 5% of the entries, of each block's columns and of its rows. An error is squared,
# and filling in the mean scores 1. A hidden row's mean in that tissue is hidden with it.

# %%
talk = pd.DataFrame.from_dict(
    {
        "stack": [np.nan] * 3,
        "ev_bidifac": [0.389, 0.756, 0.903],
        "bidifac": [0.526, 0.870, 0.909],
        "eb_sep": [0.381, 1.00, 1.00],
        "eb_joint": [0.510, 1.01, 1.67],
        "nn_sep": [0.536, 1.00, 1.00],
        "nn_joint": [0.614, 0.891, 0.881],
        "ht_sep": [0.459, 1.00, 1.03],
        "ht_joint": [0.520, 4.50, 13.1],
        "knn": [0.646, 1.26, 1.01],
        "structure_mc": [np.nan, 0.977, 1.01],
    },
    "index",
    columns=["entry", "column", "row"],
)
settings = {"methods": list(talk.index), "repeats": 1, "family": "gaussian"}
masks = [lmf.holdout(data, seed=seed, **settings).blocks for seed in range(MASKS)]
errors = pd.concat([own.groupby(["method", "kind"])["error"].mean() for own in masks], axis=1)
ours, se = (own.unstack().reindex_like(talk) for own in (errors.mean(axis=1), errors.sem(axis=1)))
table = pd.concat({"here": ours, "se": se, "talk": talk}, axis=1).swaplevel(axis=1)[talk.columns]
print(table.to_string(float_format="{:.3f}".format, na_rep=""))

# %%
axes = plt.subplots(1, 3, figsize=(9, 3.6), sharey=True, layout="constrained")[1]
for ax, kind in zip(axes, talk, strict=True):
    ax.errorbar(ours[kind], ours.index, xerr=se[kind].fillna(0), fmt="o", label="here")
    ax.plot(talk[kind], talk.index, "x", label="talk")
    ax.axvline(1, color="grey", linewidth=0.8)
    ax.set(title=kind, xlim=(0.25, 1.75), xlabel="error")
axes[0].invert_yaxis()
axes[0].legend()

# %% [markdown]
# The talk's errors for `ht_joint` on columns and rows are off the scale. These are the methods from
# best to worst, without the stack, which is `lmf.impute`'s default and was not in the talk.

# %%
for kind in talk:
    for name, own in {"here": ours, "talk": talk}.items():
        print(f"{kind}, {name}:", *own[kind].drop("stack").dropna().sort_values().index)

# %% [markdown]
# **As in the talk**, EVB beats both thresholds on entries, EV-BIDIFAC beats BIDIFAC on every kind
# of hole, the separate fits have only the mean for a column or a row, and `ht_joint` is last there.
#
# **The order differs** in three places.
#
# - On entries `ev_bidifac` is first, where the talk has `eb_sep` just ahead. Here it also has a
#   noise level for each feature. The two hard thresholds are last, and not in the middle.
# - On columns and rows `eb_joint` is just behind `ev_bidifac`, where in the talk it is worse than
#   the mean. Here it scales each block by its noise, and allows for the share that is observed.
# - `knn` beats the mean on columns and rows, and in the talk it does not.
#
# The stack is ahead of all ten. Its large lead on rows comes from predicting the hidden means.
