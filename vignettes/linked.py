# %% [markdown]
# # Linked matrices: the total signal, and its decomposition
#
# Every method is fitted to planted modules of rank 3, at 1 to 5 times their noise edge. Both errors
# are squared, and relative to the planted signal. That of the decomposition compares each module
# with the planted one on the same sets, so structure in the wrong module counts twice.

# %%
import os
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import linkedmf as lmf

REPEATS = 1 if os.environ.get("LINKEDMF_QUICK") else 20
ANY_GRID = {"EV-BIDIFAC": lmf.ev_bidifac, "BIDIFAC": lmf.bidifac} | {
    f"{name}-{'JOINT' if joint else 'SEP'}": partial(lmf.low_rank, shrinkage=rule, joint=joint)
    for name, rule in {"EB": "evb", "NN": "soft", "HT": "hard"}.items()
    for joint in (False, True)
}
ONE_WAY = {
    "JIVE": lmf.jive,
    "AJIVE": lmf.ajive,
    "SLIDE": lmf.slide,
    "DISCO-SCA": lmf.disco_sca,
    "GIPCA": lmf.gipca,
    "Bi-factor": lmf.bifactor,
}


def parts(fit):
    return {(m.row_sets, m.col_sets): fit.signal(k).to_numpy() for k, m in enumerate(fit.modules)}


def compare(methods, *sizes):
    rows = []
    for seed in range(REPEATS):
        study = lmf.simulate(*sizes, rank=3, strength=(1, 5), seed=seed)
        planted = parts(study.truth)
        total = sum(planted.values())
        for name, method in methods.items():
            found = parts(method(study.data))
            gaps = (found.get(key, 0) - planted.get(key, 0) for key in found | planted)
            errors = np.sum((sum(found.values()) - total) ** 2), sum(np.sum(g**2) for g in gaps)
            rows.append((name, *np.divide(errors, np.sum(total**2))))
    table = pd.DataFrame(rows, columns=["method", "signal", "decomposition"]).groupby("method")
    means = table.mean().sort_values("decomposition")
    ax = plt.subplots(figsize=(6, 1 + 0.3 * len(means)), layout="constrained")[1]
    means[::-1].plot.barh(xerr=table.sem().fillna(0), logx=True, ax=ax, ylabel="")
    ax.set_xlabel("relative squared error, with its standard error")
    print(means.round(3))
    return means


# %% [markdown]
# ## Two platforms on one cohort
#
# There is a shared module, and one for each platform. SEP and JOINT cannot tell them apart, and the
# bi-factor model has only one component for each.

# %%
vertical = compare(ANY_GRID | ONE_WAY, [500, 500], 100)

# %% [markdown]
# ## Two platforms on two cohorts
#
# There are nine modules. The methods that link blocks in one direction cannot take this grid.

# %%
grid = compare(ANY_GRID, [500, 500], [100, 100])
