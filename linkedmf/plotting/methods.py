"""A paragraph that describes a fit, for the methods section of a paper."""

from importlib.metadata import version

from linkedmf.core.errors import counted
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.solution import ShrinkageRule

SOURCES = {
    "EV-BIDIFAC": "Lock, Machine Learning 113, 2024",
    "BIDIFAC": "Park and Lock, Biometrics 76, 2020",
    "JIVE": "Lock et al., Annals of Applied Statistics 7, 2013",
    "AJIVE": "Feng et al., Journal of Multivariate Analysis 166, 2018",
    "SLIDE": "Gaynanova and Li, Biometrics 75, 2019",
    "DISCO-SCA": "Schouteden et al., Behavior Research Methods 46, 2014",
    "GIPCA": "Zhu, Li and Lock, Biostatistics 21, 2020",
    "Bi-factor": "Holzinger and Swineford, Psychometrika 2, 1937",
}
CENTERS = {
    True: "Each feature was centred within each cohort",
    "global": "Each feature was centred over all samples",
    False: "Features were not centred",
}
NOISES = {
    "feature": "each feature had its own noise level",
    "block": "each block had one noise level",
}
FAMILIES = {
    "counts": "were divided by size factors and transformed as log2(1 + x)",
    "intensity": "were log2-transformed",
    "binary": "were modelled with a logistic likelihood",
}


def paragraph(fit: Decomposition, *, tested: bool) -> str:
    """Describe the data, the settings and the result; and the tests, if it was `tested`."""
    rows, cols = fit.data.axes
    features = (counted(size, "feature") for size in rows.sizes)
    platforms = "; ".join(map("{}, {}".format, rows.names, features))
    cohorts = "; ".join(map("{}, {:,}".format, cols.names, cols.sizes))
    source = f" ({SOURCES[fit.method]})" if fit.method in SOURCES else ""
    sentences = [
        f"We decomposed {counted(len(rows.names), 'platform')} ({platforms}) on "
        f"{counted(sum(cols.sizes), 'sample')}"
        f"{f' ({cohorts})' if len(cols.names) > 1 else ''} by {fit.method}{source}, with linkedmf "
        f"{version('linkedmf')}."
    ]
    for name, family, kept in zip(
        rows.names, fit.preparation.families, fit.preparation.kept, strict=True
    ):
        if family.name == "counts" and not family.offset:
            sentences.append(f"The values of {name} were modelled as Poisson, with size factors.")
        elif family.name in FAMILIES:
            sentences.append(f"The values of {name} {FAMILIES[family.name]}.")
        if kept is not None:
            sentences.append(f"Of {name}, the {len(kept):,} most variable features were kept.")
    if (solver := fit.solution.solver) and solver.shrinkage is not ShrinkageRule.SOFT:
        sentences.append(
            f"{CENTERS[solver.center]}, and {NOISES[solver.noise]}. Missing values were estimated "
            "within the fit, and ranks were chosen by empirical variational Bayes."
        )
    ending = "" if fit.converged else " The fit had not converged."
    sentences.append(
        f"The fit has {counted(len(fit.modules), 'module')} and "
        f"{counted(len(fit.components), 'component')}.{ending}"
    )
    if tested:
        sentences.append(
            "Scores were tested against numeric covariates by linear regression, against "
            "categorical ones by analysis of variance, and against any survival times by Cox "
            "regression. The false discovery rate was controlled over all tests (Benjamini and "
            "Hochberg)."
        )
    return " ".join(sentences)
