"""A paragraph that describes a fit, for the methods section of a paper."""

from collections.abc import Collection, Iterator
from importlib.metadata import version

from linkedmf.core.errors import counted
from linkedmf.core.grid.layouts import subset_count
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.factors import DISCOVERY_RATE
from linkedmf.core.result.solution import ShrinkageRule, SolverOptions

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
TESTS = {
    "linear": "linear regression for numeric covariates",
    "anova": "analysis of variance for categorical covariates",
    "cox": "Cox regression for survival",
    "permutation": "permutation for the differences between the cohorts' means",
}


def paragraph(fit: Decomposition, *, tests: Collection[str]) -> str:
    """Describe the data, the settings the result, and the kinds of test that were made."""
    rows, cols = fit.data.axes
    features = (counted(size, "feature") for size in rows.sizes)
    platforms = "; ".join(map("{}, {}".format, rows.names, features))
    cohorts = "; ".join(map("{}, {:,}".format, cols.names, cols.sizes))
    source = f" ({SOURCES[fit.method]})" if fit.method in SOURCES else ""
    solver = fit.solution.solver
    default = solver and solver.shrinkage is ShrinkageRule.VARIATIONAL
    method = f"a variant of {fit.method}" if default and source else fit.method
    sentences = [
        f"We decomposed {counted(len(rows.names), 'platform')} ({platforms}) on "
        f"{counted(sum(cols.sizes), 'sample')}"
        f"{f' ({cohorts})' if len(cols.names) > 1 else ''} by {method}{source}, with linkedmf "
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
    if solver and solver.shrinkage is not ShrinkageRule.SOFT:
        sentences.append(
            f"{CENTERS[solver.center]}, and {NOISES[solver.noise]}. Missing values were estimated "
            "within the fit, and ranks were chosen by empirical variational Bayes."
        )
    if solver and default and fit.method == "EV-BIDIFAC":
        sentences += _default_fit(fit, solver)
    sentences.append(f"The fit has {counted(len(fit.modules), 'module')}.")
    if not fit.converged:
        sentences.append("It had not converged.")
    if fit.modules:
        sentences.append(
            f"Its signal was rotated to {counted(len(fit.factors), 'factor')} with sparse loadings "
            "and possibly correlated scores, ranked by their share of the standardised features' "
            "variance. A loading was kept if it passed a false discovery rate of "
            f"{DISCOVERY_RATE:.0%} within its factor and platform."
        )
    if made := ", ".join(text for test, text in TESTS.items() if test in tests):
        sentences.append(
            f"Associations with the covariates were tested ({made}), and the false discovery "
            "rate was controlled over all tests (Benjamini and Hochberg)."
        )
    return " ".join(sentences)


def _default_fit(fit: Decomposition, solver: SolverOptions) -> Iterator[str]:
    """Say how the default fit found its modules, where the grid gave it a choice."""
    if len(fit.data.row_sets) > 1:
        yield (
            "Each platform was fitted alone, by minimising its free energy. Variation was called "
            "shared between platforms where the canonical correlations of their scores were beyond "
            "chance, with samples as the replicates."
        )
    if len(fit.data.col_sets) > 1:
        yield (
            "Variation was called specific to some cohorts where the ratio of its variance in them "
            "to that in the others was both large and beyond chance."
        )
    possible = subset_count(len(fit.data.row_sets), len(fit.data.col_sets))
    if solver.modules and len(solver.modules) < possible:
        yield f"The choice was limited to {counted(len(solver.modules), 'listed module')}."
    if solver.max_rank is not None:
        yield f"The total rank was limited to {solver.max_rank:,}."
