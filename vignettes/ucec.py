# %% [markdown]
# # Endometrial cancer: stroma and subtype
#
# Four platforms were measured on tumours and on normal tissue. Some factors should follow a
# tumour's stroma and its genomic subtype, of which the fit knows nothing.
#
# The data is from CPTAC (Dou et al., Cell 2020). This starts from the files as they were published.

# %%
import linkedmf as lmf

files = {
    "protein": "proteomics",
    "phospho": "phosphoproteomics_gene",
    "acetyl": "acetylproteomics",
    "mirna": "miRNA",
}
tables = {name: lmf.read(lmf.datasets.fetch(f"ucec/{stem}.cct.gz")) for name, stem in files.items()}
clinical = lmf.read_samples(lmf.datasets.fetch("ucec/clinical.txt"))
tissue = clinical["Proteomics_Tumor_Normal"].where(lambda kind: kind == "Tumor", "Normal")
data = lmf.LinkedMatrices.vertical(tables, groups=tissue)
lmf.pl.missingness(data)

# %%
fit = lmf.ev_bidifac(data)
print(fit)
lmf.pl.variance(fit)

# %% [markdown]
# Test the factors against what is known of the tumours, and keep the best for each covariate.

# %%
known = clinical[["Genomics_subtype", "ESTIMATE_StromalScore", "ESTIMATE_ImmuneScore"]]
tests = lmf.tl.associate(fit, known)
best = tests.groupby("covariate").head(1).set_index("covariate")
print(best[["factor", "samples", "r2", "q_value"]])

subtype, stroma = best.loc[["Genomics_subtype", "ESTIMATE_StromalScore"], "factor"]
lmf.pl.scores(fit, x=subtype, by="Genomics_subtype", covariates=clinical)
lmf.pl.scores(fit, x=stroma, by="ESTIMATE_StromalScore", covariates=clinical)
lmf.pl.loadings(fit, factor=stroma, n=6)
lmf.pl.heatmaps(fit, factors=[stroma, subtype])

# %% [markdown]
# Before interpreting these factors, see how well two separate halves of the samples agree on their
# loadings. A half has only 52 tumours, and the smaller factors come back poorly.

# %%
stable = lmf.tl.stability(fit, repeats=3)
print(stable[stable["factor"].isin(best["factor"])].round(2))

# %% [markdown]
# The modules divide the same signal by the platforms and the tissues that share it.

# %%
lmf.pl.modules(fit)
