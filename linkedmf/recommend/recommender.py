"""What every model does once it is fitted: ids in, labelled results out."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np
import pandas as pd

from linkedmf.core.devices import device_namespace
from linkedmf.core.errors import DataWarning, InputError, check_count, counted, listing
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.sparse import SparseBlock
from linkedmf.core.seeds import generator
from linkedmf.linalg.arrays import Floats, Ints, Singles
from linkedmf.linalg.kernels.threads import serial_blas
from linkedmf.recommend.additions import added
from linkedmf.recommend.catalog import Catalog
from linkedmf.recommend.cold import Guess
from linkedmf.recommend.columns import as_times
from linkedmf.recommend.device_ranking import top_on_device
from linkedmf.recommend.fitted import Fitted
from linkedmf.recommend.grids import as_ratings
from linkedmf.recommend.ids import ITEM, NOUNS, SIDES, USER, as_ids, positions
from linkedmf.recommend.ranking import top
from linkedmf.recommend.scorer import Scorer

Own = TypeVar("Own", bound=Scorer)


@dataclass(kw_only=True, eq=False)
class Recommender(ABC, Generic[Own]):
    """The methods that all models share.

    A user or item with features but no interactions is scored from its features. One with neither
    is scored as the average one, except that a model that ranks recommends the most popular items
    to such a user. An id that the model has never seen is treated so too, with a `DataWarning`.
    """

    seed: int = 0

    # Whether the model fits the values of ratings. One that does not ranks those above zero first.
    predicts_ratings: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self._state: Fitted[Own] | None = None
        self._check_settings()

    def fit(self, data: Any) -> Self:
        """Fit the result of `interactions` or, for a model of ratings, any grid. Returns itself."""
        return self._fit_with(data, None)

    def predict(self, users: Any, items: Any, *, times: Any = None) -> Floats:
        """Return one score for each pair. A single id is paired with every id of the other list.

        A model of ratings predicts within their range. Only `FM` uses `times`.
        """
        ids = [as_ids(given, side) for side, given in enumerate((users, items))]
        if len(ids[USER]) != len(ids[ITEM]) and 1 not in map(len, ids):
            raise InputError(
                f"predict scores pairs, but got {counted(len(ids[USER]), 'user')} and "
                f"{counted(len(ids[ITEM]), 'item')}."
            )
        state, at = self.locate(ids)
        at = list(np.broadcast_arrays(*at))
        if times is not None:
            times = as_times(pd.Series(times, name="times"))
            if len(times) not in (1, len(at[USER])):
                raise InputError(f"Expected one time, or {len(at[USER]):,}; got {len(times):,}.")
            times = np.broadcast_to(times, len(at[USER]))
        return state.predict(at[USER], at[ITEM], times)

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        items: Any = None,
        omit_seen: bool = True,
        device: Literal["cpu", "cuda"] = "cpu",
    ) -> pd.DataFrame:
        """Return each user's k best items, as the columns user, item, score and rank.

        Parameters
        ----------
        users
            One id or several; by default all.
        items
            The items to choose among; by default all.
        omit_seen
            Leave out the user's own items. A user with under k others gets fewer rows.
        device
            Where the items are scored and ranked.
        """
        check_count("k", k, 1)
        known = self.state.catalog.ids
        ids = [
            known[s] if given is None else as_ids(given, s)
            for s, given in enumerate((users, items))
        ]
        state, (at, among) = self.locate(ids)
        among = np.unique(among)
        omit = state.catalog.pairs if omit_seen else None
        xp = device_namespace(device)
        rank = top if xp is np else top_on_device
        found, raw = rank(state.tiles(among, xp), at, among, omit, max(min(k, len(among)), 1))
        rows, ranks = np.nonzero(found >= 0)
        chosen = among[found[rows, ranks]]
        scores = state.outward(raw[rows, ranks], at[rows])
        columns = {"user": ids[USER].take(rows), "item": state.catalog.ids[ITEM].take(chosen)}
        return pd.DataFrame({**columns, "score": scores, "rank": ranks + 1}, copy=False)

    def similar_items(self, items: Any = None, k: int = 10) -> pd.DataFrame:
        """Return the k items most like each, as item, similar, score and rank.

        The score is the cosine of their vectors. An item of which nothing is known gets no rows.
        """
        check_count("k", k, 1)
        known = self.state.catalog.ids
        ids = known[ITEM] if items is None else as_ids(items, ITEM)
        state, (_, at) = self.locate([known[USER][:0], ids])
        found, scores = state.similar(at, k)
        rows, ranks = np.nonzero(found >= 0)
        columns = {
            "item": ids.take(rows),
            "similar": state.catalog.ids[ITEM].take(found[rows, ranks]),
        }
        return pd.DataFrame(
            {**columns, "score": scores[rows, ranks].astype(float), "rank": ranks + 1}
        )

    def fold_in(
        self, history: Any = None, *, user_features: Any = None, item_features: Any = None
    ) -> Self:
        """Return a copy of the model that also knows new users and items, with no refit.

        Parameters
        ----------
        history
            New interactions: the result of `interactions`, or a table with the columns of the fit's
            table. Each of their users gets a new vector from all of that user's interactions.
            Items keep theirs.
        user_features, item_features
            Features of the kinds that the model was fitted with, for a cold start. They replace
            all the earlier features of their ids.
        """
        state = self.state
        if state.levels is not None:
            raise InputError(
                "fold_in needs a model that was fitted on the result of rec.interactions."
            )
        features = user_features, item_features
        catalog, changed = added(state.catalog, history, features, needs_ratings=state.rated)
        model = copy.copy(self)
        with serial_blas():
            model._state = self._extended(state, catalog, changed)
        if len(idle := changed[~model._state.warm[USER][changed]]):
            warnings.warn(
                f"The history of {counted(len(idle), 'user')} ({listing(catalog.ids[USER][idle])}) "
                "has no item that the model could learn from, so they are treated as having none.",
                DataWarning,
                stacklevel=2,
            )
        return model

    def fitted(self) -> LinkedMatrices:
        """Return the prediction for every cell of the grid, or of the block of interactions."""
        return self.state.everything()

    @property
    def user_vectors(self) -> pd.DataFrame:
        """User × component, without the biases."""
        return self.state.tastes(USER)

    @property
    def item_vectors(self) -> pd.DataFrame:
        """Item × component, without the biases."""
        return self.state.tastes(ITEM)

    @property
    def state(self) -> Fitted[Own]:
        """The numbers of the fit."""
        if self._state is None:
            raise InputError(f"This {type(self).__name__} is not fitted. Call fit(data) first.")
        return self._state

    def locate(self, ids: Sequence[pd.Index]) -> tuple[Fitted[Own], list[Ints]]:
        """Return the fit, with the fallback for any ids that it lacks, and the ids' positions."""
        state = self.state
        at = [positions(state.catalog.ids[side], ids[side]) for side in SIDES]
        if all((own >= 0).all() for own in at):
            return state, at
        for side in SIDES:
            if len(unknown := ids[side][at[side] < 0].unique()):
                if state.levels is not None:
                    raise InputError(f"The grid has no sample or feature {listing(unknown)}.")
                warnings.warn(
                    f"The model has never seen {counted(len(unknown), NOUNS[side])} "
                    f"({listing(unknown)}), and falls back on what suits anyone. Use fold_in to "
                    "give it a history or features.",
                    DataWarning,
                    stacklevel=3,
                )
        state = self._extended(state, state.catalog.with_ids(ids), np.zeros(0, np.intp))
        return state, [state.catalog.ids[side].get_indexer(ids[side]) for side in SIDES]

    @abstractmethod
    def _fit(self, catalog: Catalog, held: Catalog | None, rng: np.random.Generator) -> Own:
        """Return the scorer. `held` is the caller's validation set."""

    @abstractmethod
    def _fold(self, scorer: Own, catalog: Catalog, rng: np.random.Generator) -> Singles:
        """Return vectors for the catalogue's users, with the items' fixed."""

    def _guess(self, side: int, scorer: Own, catalog: Catalog) -> Guess:
        return Guess.of(scorer.vectors[side], catalog.counts[side], catalog.features[side])

    def _check_settings(self) -> None:
        check_count("seed", self.seed)

    def _fit_with(self, data: Any, validation: Any) -> Self:
        self._check_settings()
        levels = None
        if isinstance(data, LinkedMatrices) and isinstance(data.blocks[0][0], SparseBlock):
            catalog = Catalog.of(data)
        elif self.predicts_ratings and isinstance(data, LinkedMatrices):
            catalog, levels = as_ratings(data)
        else:
            raise InputError(
                f"{type(self).__name__} fits the result of rec.interactions(table)"
                f"{' or a LinkedMatrices' if self.predicts_ratings else ''}; got "
                f"{'a dense grid' if isinstance(data, LinkedMatrices) else type(data).__name__}."
            )
        used, held = self._used(catalog), None
        if not used.pairs.nnz:
            raise InputError(
                f"{type(self).__name__} learns from ratings above zero; there is none."
            )
        if validation is not None:
            held = catalog.apart(Catalog.of(validation), "validation")
            held = self._used(held) if used.rated else held.positives
            if not held.pairs.nnz or (self.predicts_ratings and held.rated != used.rated):
                raise InputError(
                    f"The validation set has no {'ratings' if used.rated else 'rating above zero'}."
                )
        with serial_blas():
            scorer = self._fit(used, held, generator(self.seed))
            guesses = [self._guess(side, scorer, used) for side in SIDES]
            warm = [counts > 0 for counts in used.counts]
            state = Fitted(
                catalog, scorer, guesses, warm, used.rated and self.predicts_ratings, levels
            )
            self._state = self._extended(state, catalog, np.zeros(0, np.intp))
        return self

    def _used(self, catalog: Catalog) -> Catalog:
        """Return the interactions that the model learns from."""
        return catalog if self.predicts_ratings else catalog.positives

    def _extended(self, state: Fitted[Own], catalog: Catalog, changed: Ints) -> Fitted[Own]:
        """Return the fit on a catalogue with more in it, where `changed` users have new history."""
        state = state.guessed(catalog)
        if not len(changed):
            return state
        own = self._used(catalog.of_users(changed))
        own = own.where(state.warm[ITEM][own.items])
        changed = changed[informed := np.flatnonzero(own.counts[USER])]
        if len(changed):
            start = state.scorer.holding(state.scorer.users[changed], state.scorer.items)
            rng = generator(self.seed)
            state.scorer.users[changed] = self._fold(start, own.of_users(informed), rng)
            state.warm[USER][changed] = True
        return state
