"""The peers. Each trains for `steps[-1]` steps, and calls `report(step, score)` at each of `steps`.

`report` returns whether to stop. Each peer uses all the cores that it can.
"""

import os

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

THREADS = int(os.environ.get("NUMBA_NUM_THREADS", os.cpu_count()))


def implicit_als(task, steps, report, **settings):
    from implicit.cpu.als import AlternatingLeastSquares

    _implicit(AlternatingLeastSquares, task, steps, report, settings)


def implicit_bpr(task, steps, report, **settings):
    from implicit.cpu.bpr import BayesianPersonalizedRanking

    _implicit(BayesianPersonalizedRanking, task, steps, report, settings)


def _implicit(kind, task, steps, report, settings):
    matrix = task.matrix()
    with threadpool_limits(1, "blas"):  # as its docs ask
        model = kind(num_threads=THREADS, random_state=np.random.default_rng(0), **settings)
        for step, more in _stretches(steps):
            model.iterations = more
            model.fit(matrix, show_progress=False)
            if report(step, lambda users: model.user_factors[users] @ model.item_factors.T):
                break


def cornac_bpr(task, steps, report, **settings):
    import cornac

    # With a seed it would use one thread.
    data, model = _cornac_data(task), cornac.models.BPR(num_threads=THREADS, **settings)
    for step, model.max_iter in _stretches(steps):
        model.fit(data)
        if report(step, lambda users: model.u_factors[users] @ model.i_factors.T + model.i_biases):
            break


def cornac_neumf(task, steps, report, *, width, **settings):
    import cornac

    class Reporting(cornac.models.NeuMF):
        epoch = 0

        def early_stop(self, *_):
            self.epoch += 1
            return self.epoch in steps and report(
                self.epoch, lambda users: [self.score(int(user)) for user in users]
            )

    layers = (4 * width, 2 * width, width)
    fixed = {"backend": "pytorch", "early_stopping": {}, "verbose": False, "seed": 0}
    model = Reporting(num_factors=width, layers=layers, num_epochs=steps[-1], **fixed, **settings)
    model.fit(_cornac_data(task))


def _cornac_data(task):
    import cornac

    users, items = (task.train[name].to_numpy() for name in ("user", "item"))
    maps = ({at: at for at in range(count)} for count in task.shape)
    return cornac.data.Dataset(*task.shape, *maps, (users, items, np.ones(len(users))))


def lightfm(task, steps, report, *, identity=True, weight=0.0, **settings):
    """`weight` is that of the item features. New items are kept from it, so are never negatives."""
    from lightfm import LightFM

    matrix = task.matrix()
    warm = matrix.getnnz(axis=0) > 0 if task.cold else np.ones(task.shape[1], bool)
    blocks = [sparse.diags(warm.astype(np.float32))] if identity else []
    blocks += [weight * task.item_features] if weight else []
    features, matrix = sparse.hstack(blocks, format="csr"), matrix[:, warm].tocoo()
    model = LightFM(random_state=0, **settings)

    def score(users):
        biases, vectors = model.get_item_representations(features)
        return model.user_embeddings[users] @ vectors.T + biases

    for step, more in _stretches(steps):
        model.fit_partial(matrix, item_features=features[warm], epochs=more, num_threads=THREADS)
        if report(step, score):
            break


def surprise_svd(task, steps, report, **settings):
    import surprise

    table = task.train[["user", "item", "rating"]]
    data = surprise.Dataset.load_from_df(table, surprise.Reader()).build_full_trainset()
    (step,) = steps  # it cannot resume
    model = surprise.SVD(n_epochs=step, random_state=0, **settings).fit(data)
    pairs = ["user", "item"]
    report(step, lambda held: [model.predict(*pair).est for pair in held[pairs].to_numpy()])


def myfm(task, steps, report, *, rank, groups=False):
    """Gibbs sampling on users and items or, with `groups`, on all the features that our FM has."""
    import myfm

    users, items = (sparse.identity(count, format="csr") for count in task.shape)
    shapes, train = list(task.shape), task.train
    if groups:
        users, items = (
            sparse.hstack([ids, rated.multiply(rated.getnnz(axis=1).clip(1)[:, None] ** -0.5)])
            for ids, rated in ((users, task.matrix()), (items, task.matrix().T))
        )
        shapes = [1, task.shape[1], *task.shape, *task.shape[::-1]]

    def design(table):
        if not groups:
            return sparse.hstack([users[table["user"]], items[table["item"]]], format="csr"), []
        blocks = [
            myfm.RelationBlock(table[name].to_numpy(), sparse.csr_matrix(block))
            for name, block in (("user", users), ("item", items))
        ]
        return _context(task, table), blocks

    (step,) = steps
    matrix, blocks = design(train)
    model = myfm.MyFMRegressor(rank=rank, random_seed=0).fit(
        matrix,
        train["rating"].to_numpy(float),
        blocks,
        n_iter=step,
        group_shapes=shapes,
        callback=_silent,
    )
    report(step, lambda held: model.predict(*design(held)))


def _silent(*_):
    return False, None


def _context(task, table):
    """Return each pair's time, and the user's last training item before it."""
    import pandas as pd

    earlier = task.train[["user", "time", "item"]].sort_values("time", kind="stable")
    pairs = table[["user", "time"]].assign(at=np.arange(len(table))).sort_values("time")
    found = pd.merge_asof(pairs, earlier, on="time", by="user", allow_exact_matches=False).dropna()
    at = found["at"], found["item"].astype(int)
    last = sparse.csr_matrix((np.ones(len(found)), at), (len(table), task.shape[1]))
    time = (table[["time"]].to_numpy() - earlier["time"].mean()) / earlier["time"].std()
    return sparse.hstack([time, last], format="csr")


def torch_directau(task, steps, report, *, batch, rate, gamma=0.5, decay=1e-6, rank=64):
    """The paper's training, written for this benchmark, with PyTorch's fastest Adam."""
    import torch
    from torch.nn.functional import normalize

    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    tables = [torch.nn.init.xavier_normal_(torch.empty(count, rank)) for count in task.shape]
    users, items = (table.requires_grad_() for table in tables)
    adam = torch.optim.Adam(tables, rate, weight_decay=decay, fused=True)
    pairs = torch.tensor(task.train[["user", "item"]].to_numpy())

    def uniformity(x):
        total = torch.exp(4 * (x @ x.T - 1)).sum() - len(x)
        return torch.log(total / (len(x) * (len(x) - 1)))

    for step, more in _stretches(steps):
        for _ in range(more):
            for some in pairs[torch.randperm(len(pairs))].split(batch):
                x, y = normalize(users[some[:, 0]]), normalize(items[some[:, 1]])
                alignment = (x - y).square().sum(dim=1).mean()
                adam.zero_grad()
                (alignment + gamma * (uniformity(x) + uniformity(y)) / 2).backward()
                adam.step()
        if report(step, lambda some: (users[some] @ items.T).detach().numpy()):
            break


def _stretches(steps):
    return zip(steps, np.diff(steps, prepend=0).tolist(), strict=True)
