"""What every model offers: the caller's ids go in, and labelled results come out."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, Literal, Self

import numpy as np
import pandas as pd

from linkedmf.core.devices import device_namespace
from linkedmf.core.errors import DataWarning, InputError, check_count, counted, listing
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.sparse import SparseBlock
from linkedmf.core.seeds import generator
from linkedmf.linalg.arrays import Floats, Ints, Singles
from linkedmf.linalg.kernels.threads import serial_blas
from linkedmf.recommend.cold_start import ColdStart
from linkedmf.recommend.data.catalog import Catalog
from linkedmf.recommend.data.columns import as_times
from linkedmf.recommend.data.features import Features
from linkedmf.recommend.data.grids import from_dense_grid, from_grid, to_block, to_grid
from linkedmf.recommend.data.ids import ITEM, NOUNS, SIDES, USER, as_ids, positions
from linkedmf.recommend.data.updates import updated_catalog
from linkedmf.recommend.fitted import Fitted, ScorerT
from linkedmf.recommend.ranking import top, top_on_device


@dataclass(kw_only=True, eq=False)
class Recommender(ABC, Generic[ScorerT]):
    """The base of all models, with the methods that they share.

    A user or item with features but no interactions is scored from its features. One with neither
    is scored as the average one, except that a model that ranks recommends the most popular items
    to such a user. An id that the model has never seen is treated so too, with a `DataWarning`.

    Parameters
    ----------
    seed : int, default 0
        Seeds every random choice. A seed gives the same model on any number of threads.

    Attributes
    ----------
    predicts_ratings : bool
        Whether the model fits the values of ratings. One that does not ranks those above zero
        first.

    Examples
    --------
    >>> import pandas as pd
    >>> from linkedmf import recommend as rec
    >>> data = rec.interactions(pd.read_csv("data/ratings.csv"))
    >>> model = rec.EVB(seed=1).fit(data)
    >>> isinstance(model, rec.Recommender)
    True
    """

    seed: int = 0

    predicts_ratings: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self._state: Fitted[ScorerT] | None = None
        self._check_settings()

    def fit(self, data: LinkedMatrices) -> Self:
        """Fit the model.

        Parameters
        ----------
        data : LinkedMatrices
            The result of `interactions`. A model of ratings also takes any dense grid, with its
            samples as users and its features as items.

        Returns
        -------
        Recommender
            The model itself.

        Examples
        --------
        >>> import pandas as pd
        >>> from linkedmf import recommend as rec
        >>> data = rec.interactions(pd.read_csv("data/ratings.csv"))
        >>> rec.Popularity().fit(data)
        Popularity(seed=0)
        """
        return self._fit_with(data, None)

    def predict(self, users: Any, items: Any, *, times: Any = None) -> Floats:
        """Score pairs of a user and an item.

        Parameters
        ----------
        users : id, or array-like of shape (n_pairs,)
            Each pair's user. A single id is paired with every item.
        items : id, or array-like of shape (n_pairs,)
            Each pair's item. A single id is paired with every user.
        times : number, date, or array-like of shape (n_pairs,), optional
            Each pair's time, by default just after the user's latest rating. Only `FM` uses it.

        Returns
        -------
        ndarray of shape (n_pairs,)
            The scores. A model of ratings predicts within their range.

        Examples
        --------
        >>> import pandas as pd
        >>> from linkedmf import recommend as rec
        >>> data = rec.interactions(pd.read_csv("data/ratings.csv"))
        >>> rec.EVB().fit(data).predict("u001", ["i001", "i002"]).shape
        (2,)
        """
        ids = as_ids(users, USER), as_ids(items, ITEM)
        if len(ids[USER]) != len(ids[ITEM]) and 1 not in map(len, ids):
            raise InputError(
                f"predict scores pairs, but got {counted(len(ids[USER]), 'user')} and "
                f"{counted(len(ids[ITEM]), 'item')}."
            )
        state, at = self.locate(ids)
        rows, columns = np.broadcast_arrays(*at)
        if times is not None:
            times = as_times(pd.Series(times, name="times"))
            if len(times) not in (1, len(rows)):
                raise InputError(f"Expected one time, or {len(rows):,}; got {len(times):,}.")
            times = np.broadcast_to(times, len(rows))
        return state.predict(rows, columns, times)

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        items: Any = None,
        omit_seen: bool = True,
        device: Literal["cpu", "cuda"] = "cpu",
    ) -> pd.DataFrame:
        """Return each user's k best items.

        Parameters
        ----------
        users : id or array-like of ids, optional
            The users to recommend to; by default all.
        k : int, default 10
            The length of each user's list.
        items : array-like of ids, optional
            The items to choose among; by default all.
        omit_seen : bool, default True
            Leave out the items that the user has an interaction with. A user with under k others
            gets fewer rows.
        device : {"cpu", "cuda"}, default "cpu"
            Where the items are scored and ranked.

        Returns
        -------
        DataFrame
            Up to k rows for each user, with the columns `user`, `item`, `score` and `rank` (from
            1).

        Examples
        --------
        >>> import pandas as pd
        >>> from linkedmf import recommend as rec
        >>> data = rec.interactions(pd.read_csv("data/ratings.csv"))
        >>> rec.EVB().fit(data).recommend(["u001", "u002"], k=2)["rank"].tolist()
        [1, 2, 1, 2]
        """
        check_count("k", k, 1)
        ids = self._ids(users, USER), self._ids(items, ITEM)
        state, (at, among) = self.locate(ids)
        among, xp = np.unique(among), device_namespace(device)
        omit = state.catalog.pairs if omit_seen else None
        rank = top if xp is np else top_on_device
        found, raw = rank(state.tiles(among, xp), at, among, omit, max(min(k, len(among)), 1))
        rows, ranks = np.nonzero(found >= 0)
        chosen = state.catalog.ids[ITEM].take(among[found[rows, ranks]])
        scores = state.from_tile(raw[rows, ranks], at[rows])
        columns = {"user": ids[USER].take(rows), "item": chosen, "score": scores, "rank": ranks + 1}
        return pd.DataFrame(columns, copy=False)

    def similar_items(self, items: Any = None, k: int = 10) -> pd.DataFrame:
        """Return the k items most like each item, by the cosine of their vectors.

        Parameters
        ----------
        items : id or array-like of ids, optional
            The items to find neighbours of; by default all.
        k : int, default 10
            The number of neighbours of each.

        Returns
        -------
        DataFrame
            Up to k rows for each item, with the columns `item`, `similar`, `score` (the cosine)
            and `rank` (from 1). An item with neither interactions nor features gets no rows.

        Examples
        --------
        >>> import pandas as pd
        >>> from linkedmf import recommend as rec
        >>> data = rec.interactions(pd.read_csv("data/ratings.csv"))
        >>> rec.EVB().fit(data).similar_items("i001", k=3).shape
        (3, 4)
        """
        check_count("k", k, 1)
        ids = self._ids(items, ITEM)
        state, (_, at) = self.locate([self.state.catalog.ids[USER][:0], ids])
        found, cosines = state.similar(at, k)
        rows, ranks = np.nonzero(found >= 0)
        similar = state.catalog.ids[ITEM].take(found[rows, ranks])
        scores = cosines[rows, ranks].astype(float)
        columns = {"item": ids.take(rows), "similar": similar, "score": scores, "rank": ranks + 1}
        return pd.DataFrame(columns)

    def fold_in(
        self, history: Any = None, *, user_features: Any = None, item_features: Any = None
    ) -> Self:
        """Return a copy of the model that also knows new users and items, with no refit.

        Parameters
        ----------
        history : DataFrame, sparse matrix or LinkedMatrices, optional
            New interactions: a table with the columns of the fit's table, or the result of
            `interactions`. Each of their users gets a new vector from all of that user's
            interactions. Items keep their vectors.
        user_features : DataFrame or matrix, optional
            Features of the kinds that the model was fitted with, for a cold start. They replace
            all the earlier features of their ids.
        item_features : DataFrame or matrix, optional
            The same for items.

        Returns
        -------
        Recommender
            A new model of the same class. This one is left as it was.

        Examples
        --------
        >>> import pandas as pd
        >>> from linkedmf import recommend as rec
        >>> data = rec.interactions(pd.read_csv("data/ratings.csv"))
        >>> history = pd.DataFrame({"user": "newcomer", "item": ["i001", "i007"]})
        >>> len(rec.EVB().fit(data).fold_in(history).recommend("newcomer", k=5))
        5
        """
        if (state := self.state).grid:
            raise InputError(
                "fold_in needs a model that was fitted on the result of rec.interactions."
            )
        given = user_features, item_features
        catalog, changed = updated_catalog(state.catalog, history, given, needs_ratings=state.rated)
        model = copy.copy(self)
        with serial_blas():
            model._state = self._updated(state, catalog, changed)
        if len(cold := catalog.ids[USER][changed[~model._state.warm[USER][changed]]]):
            message = (
                f"The history of {counted(len(cold), 'user')} ({listing(cold)}) has no item that "
                "the model could learn from, so they are treated as having none."
            )
            warnings.warn(message, DataWarning, stacklevel=2)
        return model

    def fitted(self) -> LinkedMatrices:
        """Return the prediction for every cell of the grid, or of the block of interactions.

        Returns
        -------
        LinkedMatrices
            The block ("items", "users"), of shape (n_items, n_users). For a model of a dense grid
            it is that grid, with every cell predicted.

        Examples
        --------
        >>> import pandas as pd
        >>> from linkedmf import recommend as rec
        >>> data = rec.interactions(pd.read_csv("data/ratings.csv"))
        >>> rec.EVB().fit(data).fitted().shape == data.shape
        True
        """
        if not (state := self.state).grid:
            to_block(state.catalog).check_fits()
        (rows, cols), values = (state.grid or to_grid(state.catalog)).axes, state.all_scores()
        return LinkedMatrices.build((rows, cols), lambda i, j: values[rows.spans[i], cols.spans[j]])

    @property
    def user_vectors(self) -> pd.DataFrame:
        """The users' vectors, without the biases.

        Returns
        -------
        DataFrame of shape (n_users, n_components)
            Indexed by the users' ids.

        Examples
        --------
        >>> import pandas as pd
        >>> from linkedmf import recommend as rec
        >>> data = rec.interactions(pd.read_csv("data/ratings.csv"))
        >>> rec.PMF(rank=3, epochs=2).fit(data).user_vectors.loc["u001"].shape
        (3,)
        """
        return self._vectors(USER)

    @property
    def item_vectors(self) -> pd.DataFrame:
        """The items' vectors, without the biases.

        Returns
        -------
        DataFrame of shape (n_items, n_components)
            Indexed by the items' ids.

        Examples
        --------
        >>> import pandas as pd
        >>> from linkedmf import recommend as rec
        >>> data = rec.interactions(pd.read_csv("data/ratings.csv"))
        >>> rec.PMF(rank=3, epochs=2).fit(data).item_vectors.loc["i001"].shape
        (3,)
        """
        return self._vectors(ITEM)

    @property
    def state(self) -> Fitted[ScorerT]:
        """The numbers of the fit, by position. For the package's own use."""
        if self._state is None:
            raise InputError(f"This {type(self).__name__} is not fitted. Call fit(data) first.")
        return self._state

    def locate(self, ids: Sequence[pd.Index]) -> tuple[Fitted[ScorerT], list[Ints]]:
        """Return the fit, with the fallback for any ids that it lacks, and the ids' positions."""
        state = self.state
        at = list(map(positions, state.catalog.ids, ids))
        if all((found >= 0).all() for found in at):
            return state, at
        for side in SIDES:
            if len(unknown := ids[side][at[side] < 0].unique()):
                if state.grid:
                    raise InputError(f"The grid has no sample or feature {listing(unknown)}.")
                warnings.warn(
                    f"The model has never seen {counted(len(unknown), NOUNS[side])} "
                    f"({listing(unknown)}), and falls back on what suits anyone. Use fold_in to "
                    "give it a history or features.",
                    DataWarning,
                    stacklevel=3,
                )
        state = self._updated(state, state.catalog.with_ids(ids), np.zeros(0, np.intp))
        return state, [state.catalog.ids[side].get_indexer(ids[side]) for side in SIDES]

    @abstractmethod
    def _fit(self, catalog: Catalog, held: Catalog | None, rng: np.random.Generator) -> ScorerT:
        """Return the scorer. `held` is the caller's validation set."""

    @abstractmethod
    def _fold_in(self, scorer: ScorerT, catalog: Catalog, rng: np.random.Generator) -> Singles:
        """Return vectors for the catalogue's users, with the items' fixed."""

    def _cold_start(self, side: int, scorer: ScorerT, catalog: Catalog) -> ColdStart:
        return ColdStart.of(scorer.vectors[side], catalog.counts[side], catalog.features[side])

    def _check_settings(self) -> None:
        check_count("seed", self.seed)

    def _training_data(self, catalog: Catalog) -> Catalog:
        """Return the interactions that the model learns from."""
        return catalog if self.predicts_ratings else catalog.positives

    def _ids(self, given: Any, side: int) -> pd.Index:
        return self.state.catalog.ids[side] if given is None else as_ids(given, side)

    def _vectors(self, side: int) -> pd.DataFrame:
        vectors = self.state.scorer.factors(side).astype(np.float64)
        return pd.DataFrame(vectors, self.state.catalog.ids[side]).rename_axis(columns="component")

    def _fit_with(self, data: Any, validation: Any) -> Self:
        self._check_settings()
        name, grid = type(self).__name__, None
        if isinstance(data, LinkedMatrices) and isinstance(data.blocks[0][0], SparseBlock):
            catalog, tables = from_grid(data)
            catalog = replace(catalog, features=[Features.of(t) if t else None for t in tables])
        elif self.predicts_ratings and isinstance(data, LinkedMatrices):
            catalog, grid = from_dense_grid(data)
        else:
            raise InputError(
                f"{name} fits the result of rec.interactions(table)"
                f"{' or a LinkedMatrices' if self.predicts_ratings else ''}; got "
                f"{'a dense grid' if isinstance(data, LinkedMatrices) else type(data).__name__}."
            )
        train, held = self._training_data(catalog), None
        if not train.pairs.nnz:
            raise InputError(f"{name} learns from ratings above zero; there is none.")
        if validation is not None:
            held = from_grid(validation)[0].held_out_from(catalog, "validation")
            held = self._training_data(held) if train.rated else held.positives
            if not held.pairs.nnz or (self.predicts_ratings and held.rated != train.rated):
                lacking = "ratings" if train.rated else "rating above zero"
                raise InputError(f"The validation set has no {lacking}.")
        with serial_blas():
            scorer = self._fit(train, held, generator(self.seed))
            cold_starts = [self._cold_start(side, scorer, train) for side in SIDES]
            warm, rated = [n > 0 for n in train.counts], train.rated and self.predicts_ratings
            state = Fitted(catalog, scorer, cold_starts, warm, rated, grid)
            self._state = self._updated(state, catalog, np.zeros(0, np.intp))
        return self

    def _updated(self, state: Fitted[ScorerT], catalog: Catalog, changed: Ints) -> Fitted[ScorerT]:
        """Return the fit on a larger catalogue, in which the `changed` users have a new history."""
        state = state.with_catalog(catalog)
        if not len(changed):
            return state
        histories = self._training_data(catalog.of_users(changed))
        histories = histories.where(state.warm[ITEM][histories.items])
        changed = changed[informed := np.flatnonzero(histories.counts[USER])]
        if len(changed):
            start = state.scorer.with_vectors(state.scorer.users[changed], state.scorer.items)
            items = np.flatnonzero(state.warm[ITEM])
            histories = replace(histories.of_users(informed), fitted_items=items)
            state.scorer.users[changed] = self._fold_in(start, histories, generator(self.seed))
            state.warm[USER][changed] = True
        return state
