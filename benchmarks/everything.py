"""Every public function and command, each in a process of its own.

`python -m benchmarks.everything [TEXT]` makes only the calls that hold TEXT.
"""

import contextlib
import io
import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

from benchmarks.calls import CALLS, FILES, make, write_inputs

# Features, samples and interactions.
SIZES = {"small": (1800, 150, 30_000), "tall": (18_000, 150, 300_000), "wide": (1800, 1500, 3000)}
ABOUT_GRIDS = re.compile(r"(?!.*(recommend|model\.))")


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def measure(call, count):
    """Print the seconds of each of several calls, and the most memory that they added."""
    warnings.simplefilter("ignore")
    paths = (Path(f"{name}.pickle") for name in re.findall(r"\w+", re.sub("'.*?'", "", call)))
    loaded = () if call.startswith("linkedmf ") else filter(Path.exists, paths)
    inputs = {path.stem: pickle.loads(path.read_bytes()) for path in loaded}
    before, seconds = megabytes("VmRSS"), []
    for _ in range(count):
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            make(call, inputs)
        seconds.append(time.perf_counter() - start)
    print(json.dumps([*seconds, megabytes("VmHWM") - before]))


def apart(folder, call, count):
    code = f"from benchmarks.everything import measure; measure({call!r}, {count})"
    settings = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "MPLBACKEND": "agg"}
    return json.loads(
        subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=settings)
    )


def main(text=""):
    from benchmarks.measure import header, row

    with tempfile.TemporaryDirectory() as root:
        small, *large = folders = [Path(root, name) for name in SIZES]
        header("Call", "Cold", "Warm", "Tall", "Wide", "Most memory")
        for folder, sizes in zip(folders, SIZES.values(), strict=True):
            folder.mkdir()
            with contextlib.chdir(folder):
                write_inputs(*sizes)
        for call in (own for own in CALLS if text in own):
            runs = [apart(own, call, 1) for own in large[: 1 + bool(ABOUT_GRIDS.match(call))]]
            seconds = [*apart(small, call, 2)[:2], *(own[0] for own in runs)]
            cells = [*(f"{own:.2f} s" for own in seconds), ""][:4]
            shown = call.replace(FILES, "").partition(" table.csv")[0].strip()
            row(f"`{shown}`", *cells, f"{max(own[1] for own in runs):,.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
