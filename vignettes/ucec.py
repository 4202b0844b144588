# %% [markdown]
# # Endometrial cancer: what is specific to tumours
#
# Four platforms were measured on tumours and on normal tissue. Variation that only the tumours have
# should follow their genomic subtype, of which the fit knows nothing.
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
lmf.pl.modules(fit)
lmf.pl.heatmaps(fit)

# %% [markdown]
# Test the tumour-specific modules against the subtype, allowing for each tumour's purity.

# %%
specific = [k for k, module in enumerate(fit.modules) if module.col_sets == ("Tumor",)]
known = clinical[["Genomics_subtype", "Purity_Cancer"]]
tests = lmf.tl.associate(fit, known, adjust="Purity_Cancer", modules=specific)
print(tests.head())

module, component = tests.loc[0, ["module", "component"]]
lmf.pl.scores(fit, x=(module, component), by="Genomics_subtype", covariates=clinical)
lmf.pl.loadings(fit, module=module, component=component, n=6)

# %% [markdown]
# Before interpreting that module, see whether it comes back when a fifth of the samples are left
# out.

# %%
stable = lmf.tl.stability(fit, repeats=3)
print(stable.loc[module])
