"""One measure of accuracy for the package and its peers, which uses the code of neither."""

import numpy as np

USERS_AT_ONCE = 500


def judge(task, part, score, most_users=None):
    """Measure `score` on the "validation" or "test" part.

    For ratings, `score` takes a table of pairs. Otherwise it maps users to users × items.
    """
    held = getattr(task, part)
    if task.rated:
        predicted = np.clip(score(held), task.train["rating"].min(), task.train["rating"].max())
        return {"rmse": float(np.sqrt(np.mean((predicted - held["rating"].to_numpy()) ** 2)))}
    truth, seen = task.matrix(held), task.matrix()
    users = np.flatnonzero((truth.getnnz(axis=1) > 0) & (seen.getnnz(axis=1) > 0))
    users = np.random.default_rng(0).permutation(users)[:most_users]
    if part == "test":
        seen = seen + task.matrix(task.validation)
    hits = []
    for start in range(0, len(users), USERS_AT_ONCE):
        some = users[start : start + USERS_AT_ONCE]
        scores = np.nan_to_num(np.array(score(some), np.float32), nan=-np.inf, copy=False)
        scores[seen[some].nonzero()] = -np.inf
        if task.cold:
            scores[:, truth.getnnz(axis=0) == 0] = -np.inf
        top = np.argpartition(-scores, 20, axis=1)[:, :20]
        top = np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1), axis=1), 1)
        hits.append(truth[some[:, None], top].toarray())
    hits, counts = np.vstack(hits), truth.getnnz(axis=1)[users]
    gains = 1 / np.log2(np.arange(2, 12))
    return {
        "ndcg@10": float(np.mean(hits[:, :10] @ gains / gains.cumsum()[counts.clip(max=10) - 1])),
        "recall@20": float(np.mean(hits.sum(axis=1) / counts)),
    }
