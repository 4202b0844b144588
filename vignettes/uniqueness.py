# %% [markdown]
# # Is the decomposition unique?
#
# Many sets of modules add up to one signal. Among those that minimise the penalty there is only
# one, if
#
# 1. in each row set, the loadings of all the components on it are linearly independent, and
# 2. in each column set, their scores are.
#
# This is the theorem of Lock, Park and Hoadley (2022), which Lock (2024) extends to EV-BIDIFAC.
# `lmf.tl.uniqueness` checks both conditions.

# %%
import numpy as np

import linkedmf as lmf

study = lmf.simulate({"rna": 400, "protein": 300}, {"tumor": 90, "normal": 70})
fit = lmf.ev_bidifac(study.data)
print(lmf.tl.uniqueness(fit).round(2))

# %% [markdown]
# They hold, so other starts, and other orders of the modules, reach the same modules. Each figure
# is the largest relative difference of any module from the first fit's.

# %%
listed = [(module.row_sets, module.col_sets) for module in fit.modules]
gaps = []
for seed in range(1, 6):
    order = np.random.default_rng(seed).permutation(len(listed))
    other = lmf.ev_bidifac(study.data, modules=[listed[k] for k in order], seed=seed)
    pairs = [(fit.signal(k).to_numpy(), other.signal(k).to_numpy()) for k in range(len(listed))]
    gaps.append(max(np.linalg.norm(a - b) / np.linalg.norm(a) for a, b in pairs))
print(np.round(gaps, 4))

# %% [markdown]
# ## Where they fail
#
# Here the same loadings act in two cohorts. That is one module on both, or equally two modules, one
# on each. Offer only the second reading, and the loadings of the two modules are nearly equal.

# %%
rng = np.random.default_rng(0)
loadings = rng.normal(size=(400, 1))
cohorts = {name: loadings * rng.normal(size=80) + rng.normal(size=(400, 80)) for name in "ab"}
data = lmf.LinkedMatrices.horizontal(cohorts)
apart = lmf.ev_bidifac(data, modules=[("all", "a"), ("all", "b")])
check = lmf.tl.uniqueness(apart)
print(check.round(2))

# %% [markdown]
# Offered every module, the fit takes the one that covers both cohorts, with nearly the same signal.

# %%
together = lmf.ev_bidifac(data)
print(together.modules)
print(np.corrcoef(*(own.signal().to_numpy().ravel() for own in (apart, together)))[0, 1].round(3))

# %% [markdown]
# The conditions speak of the best decomposition. On real data, with many weak components, a fit can
# also stop at one that is nearly as good. `lmf.tl.stability` measures that.
