"""Run the vignettes, and write them with their output into the docs: `make vignettes`."""

import contextlib
import io
import sys
import warnings
from pathlib import Path

import jupytext
import matplotlib as mpl
import matplotlib.pyplot as plt
import pandas as pd

SOURCES, PAGES = Path(__file__).parent, Path(__file__).parents[1] / "docs" / "vignettes"


def render(source, folder):
    """Write one vignette's page and figures, and return the names that it defined."""
    names, parts, figures = {}, [], 0
    for old in folder.glob(f"{source.stem}-*.png"):
        old.unlink()
    for cell in jupytext.read(source).cells:
        if cell.cell_type == "markdown":
            parts.append(cell.source)
            continue
        with (
            contextlib.redirect_stdout(io.StringIO()) as printed,
            pd.option_context("display.width", 100, "display.max_columns", 20),
        ):
            exec(compile(cell.source, source, "exec"), names)
        parts.append(f"```python\n{cell.source}\n```")
        if text := printed.getvalue().rstrip():
            parts.append(f"```text\n{text}\n```")
        for number in plt.get_fignums():
            figures += 1
            plt.figure(number).savefig(folder / f"{source.stem}-{figures}.png", dpi=80)
            parts.append(f"![Figure {figures}]({source.stem}-{figures}.png)")
        plt.close("all")
    (folder / f"{source.stem}.md").write_text("\n\n".join(parts) + "\n", "utf-8")
    return names


if __name__ == "__main__":
    mpl.use("agg")
    warnings.simplefilter("ignore")
    PAGES.mkdir(exist_ok=True)
    for path in sorted(SOURCES.glob("*.py")):
        if path.stem != "render" and path.stem in (sys.argv[1:] or [path.stem]):
            print(path.name, flush=True)
            render(path, PAGES)
    readme = Path("README.md").read_text("utf-8")
    exec(readme.partition("```python")[2].partition("```")[0], {})
    Path("example.png").replace(PAGES.parent / "example.png")
