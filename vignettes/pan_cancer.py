# %% [markdown]
# # A pan-cancer study: which cohorts share what
#
# Four platforms on 29 cohorts allow 8 billion modules, of which the fit must find the few that are
# there. This study is simulated, so that the answer is known: 50 modules on random sets, with noise
# that differs by feature, a tenth of the entries missing, and samples that lack a platform.

# %%
import os

import numpy as np

import linkedmf as lmf

COHORTS, MODULES, SIZE = (10, 12, 0.3) if os.environ.get("LINKEDMF_QUICK") else (29, 50, 1)
rng = np.random.default_rng(0)
platforms = {"mrna": 1000, "methylation": 1000, "mirna": 750, "protein": 200}
platforms = {name: round(count * SIZE) for name, count in platforms.items()}
cohorts = {f"C{j + 1}": int(rng.integers(60, 420)) for j in range(COHORTS)}


def some(names):
    count = round(len(names) ** rng.random())
    return frozenset(rng.choice(list(names), count, replace=False).tolist())


planted = set()
while len(planted) < MODULES:
    planted.add((some(platforms), some(cohorts)))
modules = sorted((sorted(rows), sorted(cols)) for rows, cols in planted)
holes = {"missing": 0.1, "missing_columns": 0.03}
study = lmf.simulate(
    platforms, cohorts, modules=modules, strength=(2.5, 8), noise_spread=0.3, **holes
)

fit = lmf.ev_bidifac(study.data)
found = {(frozenset(module.row_sets), frozenset(module.col_sets)) for module in fit.modules}
print(f"{len(found & planted)} of {len(planted)} found, and {len(found - planted)} others")

# %% [markdown]
# Each factor has a share of every block. These are the blocks in which the first has most, and its
# scores in each cohort.

# %%
print(fit.factors.variance_explained.loc["F1"].nlargest(5).round(2))
lmf.pl.scores(fit, x="F1")

# %% [markdown]
# `fit.R` and `fit.C` say which sets each module covers. The map shows the largest.

# %%
lmf.pl.modules(fit)
lmf.pl.heatmaps(fit)

# %% [markdown]
# The fitted values fill every hole.

# %%
print(fit.fitted()["protein", "C1"].iloc[:3, :4].round(2))
