# %% [markdown]
# # One matrix: hard, soft and EVB shrinkage
#
# A 1,000 × 100 matrix has rank 10 plus unit noise. Hard thresholding (HT) keeps the leading
# singular values with their noise. Soft thresholding (NN) takes too much from them. Empirical
# variational Bayes (EB) lies between.
#
# The relative error is ‖Ŝ − S‖² / ‖S‖². The oracle keeps the data's singular vectors, and picks the
# best singular values knowing S.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import linkedmf as lmf

REPEATS = 1 if os.environ.get("LINKEDMF_QUICK") else 10
RULES = {"HT": "hard", "NN": "soft", "EB": "evb"}


def errors(strength, missing, seed):
    study = lmf.simulate(1000, 100, rank=10, strength=strength, missing=missing, seed=seed)
    truth = study.truth.signal().to_numpy()
    left, _, right = np.linalg.svd(study.complete.to_numpy(), full_matrices=False)
    oracle = np.sum((left * np.diag(left.T @ truth @ right.T) @ right - truth) ** 2)
    for name, rule in RULES.items():
        found = lmf.low_rank(study.data, shrinkage=rule, center=False).signal().to_numpy()
        error = np.sum((found - truth) ** 2)
        yield missing, strength, name, error / np.sum(truth**2), error / oracle


strengths = [0.5, 0.75, 1, 1.5, 2, 4, 8]
rows = [row for m in (0, 0.3) for s in strengths for k in range(REPEATS) for row in errors(s, m, k)]
table = pd.DataFrame(rows, columns=["missing", "strength", "method", "relative", "over oracle"])
table = table.groupby(["missing", "strength", "method"]).mean().unstack()
print(table["over oracle"].round(2))

# %% [markdown]
# The strength is the singular values over the noise's largest. The oracle sees the complete matrix,
# so with 30% missing no method can reach it. From 1.5 up, EB is ahead of both thresholds. Nearer
# the noise all three find little, and NN can be a little better.

# %%
figure, axes = plt.subplots(2, 2, figsize=(8, 6), sharex=True, layout="constrained")
for row, missing in zip(axes, (0, 0.3), strict=True):
    for ax, measure in zip(row, ("relative", "over oracle"), strict=True):
        table.loc[missing, measure].plot(ax=ax, style=["o-", "s--", "^:"], logx=True)
        ax.set(title=f"{missing:.0%} missing", ylabel=f"squared error, {measure}")
        ax.set_xticks(strengths, map("{:g}".format, strengths))
        ax.set_xticks([], minor=True)
    row[0].set_yscale("log")
