# %% [markdown]
# # Leukaemia: drug response and mutations
#
# Chronic lymphocytic leukaemia has two known axes: whether the IGHV genes are mutated, and trisomy
# 12. Here the fit finds both, in variation that drug response and mutations share.
#
# The data is from Dietrich et al., JCI 2018.

# %%
import linkedmf as lmf

study = lmf.datasets.cll()
print(study.data)

# %% [markdown]
# The mutations are 0 or 1, which the fit notices. IGHV status and trisomy 12 are two of their 69
# rows, and the fit is told nothing special about them.

# %%
known = study.data["mutations", "all"].loc[["IGHV", "trisomy12"]].T.astype("category")
fit = lmf.ev_bidifac(study.data)
print(fit)
lmf.pl.variance(fit)

# %% [markdown]
# Test the components that both platforms share.

# %%
shared = [k for k, module in enumerate(fit.modules) if len(module.row_sets) == 2]
tests = lmf.tl.associate(fit, known, modules=shared)
best = tests.groupby("covariate").head(1).set_index("covariate")
print(best[["module", "component", "r2", "q_value"]])

# %%
ighv, trisomy = (tuple(best.loc[name, ["module", "component"]]) for name in known)
lmf.pl.scores(fit, x=ighv, y=trisomy, by=known["IGHV"])
lmf.pl.scores(fit, x=trisomy, by=known["trisomy12"])
lmf.pl.loadings(fit, module=ighv[0], component=ighv[1], n=6)

# %% [markdown]
# The same components predict the time to treatment.

# %%
course = study.samples[["T5", "treatedAfter", "Age4Main"]]
outcome = {"treatment": ("T5", "treatedAfter")}
survival = lmf.tl.associate(fit, course, survival=outcome, adjust="Age4Main", modules=shared)
print(survival.head(3))
