"""Imputation as a scikit-learn transformer."""

from collections.abc import Hashable
from hashlib import blake2b
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from linkedmf.core.errors import InputError
from linkedmf.core.grid.linked import LinkedMatrices
from linkedmf.core.grid.presence import ROWS
from linkedmf.core.inputs.adapters import UNNAMED
from linkedmf.core.inputs.alignment import check_grouped, members
from linkedmf.imputation.impute import Method, impute
from linkedmf.linalg.arrays import Floats


class LinkedImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fill the holes of a samples × features matrix, from what was learned in `fit` alone.

    Parameters
    ----------
    row_sets
        Each feature's platform: a Series by feature, or a list in the order of the columns. By
        default there is one.
    method, censoring, seed
        As in `impute`.

    Attributes
    ----------
    imputation_
        The `Imputation` of the training samples.

    Examples
    --------
    >>> import numpy as np, linkedmf as lmf
    >>> samples = lmf.simulate([60, 40], 80, missing=0.1).data.to_numpy().T
    >>> imputer = lmf.LinkedImputer(row_sets=["rna"] * 60 + ["protein"] * 40).fit(samples[:70])
    >>> bool(np.isnan(imputer.transform(samples[70:])).any())
    False
    """

    def __init__(
        self,
        *,
        row_sets: Any = None,
        method: Method = "stack",
        censoring: bool = True,
        seed: int = 0,
    ) -> None:
        self.row_sets, self.method, self.censoring, self.seed = row_sets, method, censoring, seed

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the training samples. `y` is not used."""
        values = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan")
        sets = [UNNAMED] * values.shape[1] if self.row_sets is None else self.row_sets
        if isinstance(sets, pd.Series) and hasattr(self, "feature_names_in_"):
            sets = sets.reindex(self.feature_names_in_)
        if np.shape(sets) != values.shape[1:]:
            raise InputError(
                f"row_sets needs one name for each of the {values.shape[1]:,} features; "
                f"got shape {np.shape(sets)}."
            )
        check_grouped(pd.Series(sets), "row_sets", ROWS)
        self._members = members(pd.Series(sets))
        data = LinkedMatrices.vertical(self._tables(values))
        self.imputation_ = impute(
            data, method=self.method, censoring=self.censoring, seed=self.seed
        )
        self._training = {_digest(sample): at for at, sample in enumerate(values)}
        return self

    def transform(self, X: Any) -> Floats:
        """Return `X` with its holes filled. No sample affects another."""
        check_is_fitted(self)
        values: Floats = validate_data(
            self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False, copy=True
        )
        holed = np.flatnonzero(np.isnan(values).any(axis=1))
        # As a new sample, a training sample would be predicted from its own copy.
        known = np.array([self._training.get(_digest(values[at]), -1) for at in holed], dtype=int)
        order = np.concatenate(list(self._members.values()))
        if len(old := holed[known >= 0]):
            values[np.ix_(old, order)] = self.imputation_.values.to_numpy().T[known[known >= 0]]
        if len(new := holed[known < 0]):
            filled = self.imputation_.transform(self._tables(values[new]))
            values[np.ix_(new, order)] = filled.values.to_numpy().T
        return values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _tables(self, values: Floats) -> dict[Hashable, pd.DataFrame]:
        names = self.get_feature_names_out()
        return {
            name: pd.DataFrame(values[:, at].T, names[at]) for name, at in self._members.items()
        }


def _digest(sample: Floats) -> bytes:
    return blake2b(np.nan_to_num(sample, nan=np.inf).tobytes()).digest()
