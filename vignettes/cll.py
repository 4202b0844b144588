# %% [markdown]
# # Leukaemia: drug response and mutations
#
# Chronic lymphocytic leukaemia has two known axes: whether the IGHV genes are mutated, and trisomy
# 12. Both are hidden from the fit here, and each then goes with a factor: IGHV strongly, and
# trisomy 12 more weakly.
#
# The data is from Dietrich et al., JCI 2018.

# %%
import linkedmf as lmf

study = lmf.datasets.cll()
print(study.data)

# %% [markdown]
# The mutations are 0 or 1, which the fit notices. IGHV status and trisomy 12 are two of their 69
# rows. Take those out, and fit the rest.

# %%
drugs, mutations = study.data["drugs", "all"], study.data["mutations", "all"]
known = mutations.loc[["IGHV", "trisomy12"]].T.astype("category")
tables = {"drugs": drugs, "mutations": mutations.drop(known.columns)}
fit = lmf.ev_bidifac(lmf.LinkedMatrices.vertical(tables))
print(fit)
lmf.pl.variance(fit)

# %% [markdown]
# Test every factor against the two, and keep the best for each. `r2` is the share of the factor's
# variance that the label explains.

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
# The fit never saw the course of the disease. The factor of IGHV goes with the time to treatment,
# allowing for age. An `effect` is the log hazard ratio for one sd of the scores.

# %%
course = study.samples[["T5", "treatedAfter", "Age4Main"]]
outcome = {"treatment": ("T5", "treatedAfter")}
survival = lmf.tl.associate(
    fit, course, survival=outcome, adjust="Age4Main", factors=[ighv, trisomy]
)
print(survival[["factor", "samples", "effect", "q_value"]])
