# %% [markdown]
# # Leukaemia: drug response and mutations
#
# Chronic lymphocytic leukaemia has two known axes: whether the IGHV genes are mutated, and trisomy
# 12. Here the fit finds a factor for each.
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
# Test every factor against the two. They are in the data, so this only finds which factors carry
# them. What is learned is the drugs whose response goes with each.

# %%
tests = lmf.tl.associate(fit, known)
best = tests.groupby("covariate").head(1).set_index("covariate")
print(best[["factor", "samples", "r2", "q_value"]])

# %%
ighv, trisomy = best.loc[["IGHV", "trisomy12"], "factor"]
lmf.pl.scores(fit, x=ighv, y=trisomy, by=known["IGHV"])
lmf.pl.scores(fit, x=trisomy, by=known["trisomy12"])
lmf.pl.loadings(fit, factor=ighv, n=6)

# %% [markdown]
# The fit never saw the course of the disease. These factors go with the time to treatment, allowing
# for age. An `effect` is the log hazard ratio for one sd of the scores.

# %%
course = study.samples[["T5", "treatedAfter", "Age4Main"]]
outcome = {"treatment": ("T5", "treatedAfter")}
survival = lmf.tl.associate(fit, course, survival=outcome, adjust="Age4Main")
print(survival.head(3)[["factor", "samples", "effect", "q_value"]])
