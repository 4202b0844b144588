"""The public files: where each comes from, and its checksum."""

import csv
import os
from pathlib import Path

from linkedmf.core.errors import InputError, listing, quote

SOURCES = Path(__file__).with_name("sources.tsv")


def fetch(name: str) -> Path:
    """Return the path of a public file, after checking its checksum.

    It is downloaded once, into the user's cache. If `LINKEDMF_DATA` names a folder, the file is
    taken from there and nothing is downloaded or changed.

    Parameters
    ----------
    name : str
        A file in the table `linkedmf/datasets/sources.tsv`, such as "ucec/clinical.txt".

    Returns
    -------
    Path
        Where the file is on this computer.

    Examples
    --------
    >>> import linkedmf as lmf
    >>> lmf.datasets.fetch("ucec/clinical.txt").name  # doctest: +SKIP
    'clinical.txt'
    """
    import pooch  # it is slow to import

    with SOURCES.open(encoding="utf-8") as file:
        sources = {row["file"]: row for row in csv.DictReader(file, delimiter="\t")}
    if name not in sources:
        known = listing(sources, len(sources))
        raise InputError(f"There is no public file {quote(name)}. There are {known}.")
    url, checksum = sources[name]["url"], sources[name]["sha256"]
    if folder := os.environ.get("LINKEDMF_DATA"):
        path = Path(folder, name)
        if not path.is_file() or pooch.file_hash(str(path)) != checksum:
            problem = "has the wrong checksum" if path.is_file() else "is absent"
            raise InputError(
                f"{path}, in the folder that LINKEDMF_DATA names, {problem}. Get it from {url}"
            )
        return path
    path = Path(pooch.os_cache("linkedmf"), name)
    try:
        return Path(pooch.retrieve(url, checksum, path.name, path.parent))
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot download {url}: {error}. To use a copy, set LINKEDMF_DATA to a folder that "
            f"holds it as {name}."
        ) from error
