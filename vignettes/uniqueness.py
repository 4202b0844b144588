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
# `lmf.tl.uniqueness` checks both conditions. They concern the split into modules: the factors
# depend only on the sum.

# %%
import numpy as np

import linkedmf as lmf

study = lmf.simulate({"rna": 400, "protein": 300}, {"tumor": 90, "normal": 70})
fit = lmf.ev_bidifac(study.data)
print(lmf.tl.uniqueness(fit).round(2))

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
# The default fit has no random start, so every run gives the same modules. Whether other samples
# would give the same factors is another question, which `lmf.tl.stability` answers.
