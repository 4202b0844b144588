# %% [markdown]
# # CITE-seq: predicting surface proteins from RNA
#
# RNA and 49 proteins were counted in 500 cells. Hide the proteins of a fifth of the cells, and
# predict them from the RNA.
#
# The data is GEO GSE126310, by way of CiteFuse.

# %%
import mudata
import numpy as np
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsRegressor

import linkedmf as lmf

whole = lmf.datasets.citeseq().data
held = np.random.default_rng(0).random(whole.n_obs) < 0.2
mdata = mudata.MuData({"rna": whole["rna"].copy(), "protein": whole["protein"][~held].copy()})

# %% [markdown]
# The counts are raw. The fit finds their size factors and takes logs.

# %%
fit = lmf.ev_bidifac(mdata, variable={"rna": 2000})
print(fit)
filled = lmf.impute(mdata, fit=fit)
predicted = filled.values["protein", "all"][whole.obs_names[held]].T

# %% [markdown]
# Compare with the mean of the nearest cells in the principal components of the same genes. A cell's
# depth of protein counts cannot be known from its RNA, so compare centred logs.


# %%
def centred_logs(counts):
    logs = np.log1p(np.asarray(counts))
    return logs - logs.mean(axis=1, keepdims=True)


truth = centred_logs(whole["protein"].to_df())
baseline = np.mean((truth[held] - truth[~held].mean(axis=0)) ** 2)
errors = {"linkedmf": np.mean((centred_logs(predicted) - truth[held]) ** 2) / baseline}
for size in (10, 30):
    places = PCA(size, random_state=0).fit_transform(fit.working["rna", "all"].T)
    for k in (5, 15, 30):
        found = KNeighborsRegressor(k).fit(places[~held], truth[~held]).predict(places[held])
        errors[f"{k} neighbours in {size} components"] = (
            np.mean((found - truth[held]) ** 2) / baseline
        )
for name, error in errors.items():
    print(f"{error:.3f}  {name}")

# %% [markdown]
# The factors go into the MuData, for `scanpy.pp.neighbors(mdata, use_rep="X_linkedmf")`. Here are
# the first two, coloured by the protein that F1 moves most.

# %%
lmf.annotate(mdata, fit)
marker = fit.factors.loadings.loc["protein", "F1"].abs().idxmax()
lmf.pl.scores(fit, x="F1", y="F2", by=np.log1p(whole["protein"].to_df()[marker]))
