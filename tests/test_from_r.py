import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def test_the_example_in_r_runs():
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", "library(reticulate)"]).returncode
    ):
        pytest.skip("needs R with reticulate")
    (example,) = re.findall(r"```r\n(.*?)```", Path("docs/from-r.md").read_text("utf-8"), re.DOTALL)
    checks = "stopifnot(length(fit$modules) == 3, !anyNA(protein), all(dim(protein) == c(120, 40)))"
    environment = os.environ | {"RETICULATE_PYTHON": sys.executable}
    done = subprocess.run(
        ["Rscript", "-"], input=example + checks, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
