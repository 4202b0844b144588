"""The comparison methods, rank choice included: `python -m benchmarks.classic`."""

import sys

import numpy as np

import linkedmf as lmf
from benchmarks.measure import header, row, timed
from linkedmf.classic.methods import DECOMPOSITIONS


def mvlearn_ajive(blocks, ranks):
    from mvlearn.decomposition import AJIVE

    return AJIVE(init_signal_ranks=ranks, random_state=0).fit([own.T for own in blocks])


def reference():
    """Write mvlearn's result for a small simulation, which a test compares with."""
    data = lmf.simulate([40] * 3, 50, rank=[2, 1, 2, 0], strength=(3, 5)).data
    blocks = np.float32([data.block(i, 0) for i in range(3)]).astype(float)
    found = mvlearn_ajive(blocks, [3, 4, 2])
    parts = {
        "joint": found.transform([own.T for own in blocks]),
        "individual": found.individual_mats_,
    }
    parts = {name: np.hstack(own).T.astype(np.float32) for name, own in parts.items()}
    np.savez_compressed("tests/classic/ajive.npz", blocks=blocks, **parts)


def main():
    data = lmf.datasets.brca().data
    tall = lmf.simulate([12_000, 8000], 200, rank=3, strength=(2, 10), missing=0.05).data
    header("Method", "BRCA", "Its ranks", "20,000 × 200, 5% missing")
    for name, method in DECOMPOSITIONS.items():
        seconds, fit = timed(lambda method=method: method(data), 1)
        other, _ = timed(lambda method=method: method(tall), 1)
        row(name, f"{seconds:.2f} s", ", ".join(str(m.rank) for m in fit.modules), f"{other:.1f} s")
    blocks, ranks = [np.nan_to_num(data.block(i, 0)) for i in range(3)], [20, 16, 15]
    ours, fit = timed(lambda: lmf.ajive(lmf.LinkedMatrices.vertical(blocks), signal_ranks=ranks))
    theirs, peer = timed(lambda: mvlearn_ajive(blocks, ranks), 1)
    header("AJIVE at the signal ranks 20, 16 and 15", "Time", "Ranks")
    row("linkedmf", f"{ours:.2f} s", ", ".join(str(m.rank) for m in fit.modules))
    row(
        "mvlearn",
        f"{theirs:.2f} s",
        ", ".join(map(str, [peer.joint_rank_, *peer.individual_ranks_])),
    )


if __name__ == "__main__":
    reference() if sys.argv[1:] == ["reference"] else main()
