"""Refusing work that cannot fit in memory, before it starts."""

from pathlib import Path

from linkedmf.core.errors import InputError

SMALL = 2**27  # work that needs fewer bytes than this is not checked
# A container's limit, under the two versions of Linux's control groups.
LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available() -> int:
    """Return the bytes that this process can still take."""
    import psutil

    limits = (Path(path).read_text().strip() for path in LIMITS if Path(path).is_file())
    held = psutil.Process().memory_info().rss
    free: int = psutil.virtual_memory().available
    return min([free, *(int(n) - int(held) for n in limits if n != "max")])


def check_memory(needed: float, work: str, way_out: str, free: int | None = None) -> None:
    """Raise if `work` needs more bytes than are `free`: by default, on the host."""
    if needed > SMALL and needed > (room := available() if free is None else free):
        raise InputError(
            f"{work} needs about {needed / 1e9:,.1f} GB of memory, and {room / 1e9:,.1f} GB is "
            f"free. {way_out}"
        )


def check_dense(shape: tuple[int, int], itemsize: int) -> None:
    """Raise if there is no room for all the cells of a matrix."""
    check_memory(
        shape[0] * shape[1] * itemsize,
        "Holding all {:,} × {:,} cells".format(*shape),
        "Keep fewer features with variable=, take part of the grid with .select, or write it to "
        "disk with lmf.write_zarr.",
    )
