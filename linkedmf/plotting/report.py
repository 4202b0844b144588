"""One HTML page that shows a fit."""

import base64
import io
import logging
import os
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from linkedmf.core.errors import DataWarning
from linkedmf.core.result.decomposition import Decomposition
from linkedmf.core.result.printing import module_table
from linkedmf.io.atomic import replacing
from linkedmf.plotting import components, grids, overview, validation
from linkedmf.plotting.methods import paragraph
from linkedmf.tools.access import by_sample, check_fit
from linkedmf.tools.association import associate
from linkedmf.tools.features import top_features

logger = logging.getLogger(__name__)

TEMPLATE = Path(__file__).with_name("report.html.jinja")
SHOWN_TESTS, SHOWN_FACTORS = 30, 3
DISCOVERY_RATE = 0.05


class Picture(NamedTuple):
    """A figure of the report."""

    section: str
    caption: str
    address: str  # the SVG itself, as a data URL


def report(
    fit: Decomposition,
    path: str | os.PathLike[str],
    *,
    covariates: Any = None,
    holdout: Any = None,
    title: str = "linkedmf report",
    **tests: Any,
) -> None:
    """Write one page with the figures, the associations, the settings and a methods paragraph.

    It needs no other file and no network, and runs no script.

    Parameters
    ----------
    fit : Decomposition
        A fit by any method.
    path : str or path-like
        The HTML file to write. One that exists is replaced.
    covariates : DataFrame, Series, AnnData or MuData, optional
        A table of shape (samples, covariates) to test the factors against, as in
        `tl.associate`. By default the page has no tests.
    holdout : Holdout, optional
        The result of `lmf.holdout`, to show held-out against imputed values.
    title : str, default "linkedmf report"
        The heading of the page.
    **tests
        Options of `tl.associate`, such as `adjust` and `survival`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import linkedmf as lmf
    >>> fit = lmf.ev_bidifac(lmf.simulate({"rna": 150, "protein": 100}, 60, rank=1).data)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lmf.report(fit, page := pathlib.Path(folder, "report.html"), title="A pilot study")
    ...     "<h1>A pilot study</h1>" in page.read_text("utf-8")
    True
    """
    check_fit(fit)
    with replacing(path) as staged:
        associations = None if covariates is None else associate(fit, covariates, **tests)
        staged.write_text(page(fit, covariates, associations, holdout, title), "utf-8", "replace")


def page(
    fit: Decomposition, covariates: Any, associations: pd.DataFrame | None, holdout: Any, title: str
) -> str:
    """Return the report's HTML. `associations` is the table of associations."""
    # Text stays text in the figures, so the browser's fonts draw any script.
    with (
        mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "linkedmf"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        warnings.simplefilter("ignore", DataWarning)  # `associate` has already warned of these
        pictures = list(_pictures(fit, covariates, associations, holdout))
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["cell"] = _cell
    families = {f"family of {name}": family for name, family in fit.families.items()}
    return environment.from_string(TEMPLATE.read_text("utf-8")).render(
        title=title,
        fit=fit,
        modules=module_table(fit.data, fit.modules, fit.summary()),
        pictures=pictures,
        tests=None if associations is None else associations[:SHOWN_TESTS],
        tested=0 if associations is None else len(associations),
        discoveries=0 if associations is None else sum(associations["q_value"] < DISCOVERY_RATE),
        holdout=holdout,
        settings={"method": fit.method, **fit.settings, **families},
        methods=paragraph(fit, tests=() if associations is None else set(associations["test"])),
    )


def _pictures(
    fit: Decomposition, covariates: Any, associations: pd.DataFrame | None, holdout: Any
) -> Iterator[Picture]:
    rows, cols = map(len, (fit.data.row_sets, fit.data.col_sets))
    draw: Callable[..., Any] = partial(grids.missingness, fit.data)
    yield _picture("Data", "Where values are missing.", (7, 4.2), draw)
    size = 3.4 + 0.62 * rows + 0.35 * cols, 1.9 + 0.3 * min(len(fit.modules), 25)
    draw = partial(overview.modules, fit)
    yield _picture("Modules", "The sets that each module covers.", size, draw)
    size = 7.5, max(1.3 + 0.45 * rows, 2.6)
    caption = "What explains each row set's variance."
    yield _picture("Factors", caption, size, partial(overview.variance, fit))
    caption = "The data, less its means, as modules plus noise. Holes are grey."
    shape, size = grids.arrangement(fit, len(grids.panels(fit)[0]))
    yield _picture("Modules", caption, size, lambda ax: grids.heatmaps(fit, axes=ax), shape)
    caption = "Each row set's spectrum, and the threshold of noise."
    yield _picture("Modules", caption, (6.5, 3.8), partial(validation.spectrum, fit))
    n = max(20 // rows, 3)
    for factor in fit.factors.share.index[:SHOWN_FACTORS]:
        size = 5.2, 1.2 + 0.19 * len(top_features(fit, n=n, factors=factor))
        draw = partial(components.loadings, fit, factor=factor, n=n)
        yield _picture("Factors", f"The features that lead {factor}.", size, draw)
        if associations is None and cols <= components.MOST_LEVELS:
            draw = partial(components.scores, fit, x=factor)
            yield _picture("Factors", f"The scores of {factor}.", (5.2, 4), draw)
    if associations is not None:
        keys = list(associations.columns[: list(associations.columns).index("covariate")])
        drawable = associations[~associations["test"].isin(["cox", "permutation"])]
        for test in drawable.drop_duplicates(keys)[:SHOWN_FACTORS].to_dict("records"):
            name = test["covariate"]
            factor = test.get("factor") or (test["module"], test["component"])
            draw = partial(components.scores, fit, by=by_sample(fit, covariates)[name], x=factor)
            caption = f"Scores by {name}: q = {test['q_value']:.2g}."
            yield _picture("Associations", caption, (4.6, 3.8), draw)
    if holdout is not None:
        for name, kind in holdout.cells.drop_duplicates("row_set")[["row_set", "kind"]].to_numpy():
            draw = partial(validation.holdout, holdout, row_set=name, kind=kind)
            caption = f"Held-out against imputed values of {name}."
            yield _picture("Imputation", caption, (5.6, 4.2), draw)


def _picture(
    section: str,
    caption: str,
    size: tuple[float, float],
    draw: Callable[..., Any],
    shape: tuple[int, int] = (1, 1),
) -> Picture:
    logger.info("Drawing: %s", caption)
    figure, svg = Figure(size, layout="constrained"), io.BytesIO()
    draw(ax=figure.subplots(*shape))
    figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    return Picture(
        section, caption, f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    )


def _cell(value: Any) -> str:
    if pd.isna(value) is True:
        return ""
    return f"{value:.3g}" if isinstance(value, float) else str(value)
