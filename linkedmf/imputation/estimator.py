"""Imputation as a scikit-learn transformer."""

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
from linkedmf.core.inputs.alignment import check_grouped, group_positions
from linkedmf.imputation.impute import Method, impute
from linkedmf.imputation.result import Imputation
from linkedmf.linalg.arrays import Floats, Ints


class LinkedImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fill the holes of a samples × features matrix, from what was learned in `fit` alone.

    Parameters
    ----------
    row_sets : Series or list of shape (features,), default None
        Each feature's platform: a Series by feature, or a list in the order of the columns. By
        default there is one platform.
    method : {"stack", "ev_bidifac"}, default "stack"
        The method of `impute`.
    censoring : bool, default True
        Whether the stack looks for a limit of detection in each platform, as in `impute`.
    seed : int, default 0
        Seeds the fits and the inner hold-out.

    Attributes
    ----------
    imputation_ : Imputation
        The filled training samples, as features × samples.
    column_order_ : ndarray of shape (features,)
        For each feature of `imputation_`, its column in `X`.
    n_features_in_ : int
        The number of columns that `fit` saw.
    feature_names_in_ : ndarray of shape (features,)
        Their names, if `fit` saw a DataFrame whose columns are all text.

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
        """Learn from the training samples.

        Parameters
        ----------
        X : array or DataFrame of shape (samples, features)
            The training samples, with NaN in their holes.
        y : object, default None
            Not used. A pipeline passes it to every step.

        Returns
        -------
        LinkedImputer
            This imputer, fitted.

        Examples
        --------
        >>> import linkedmf as lmf
        >>> samples = lmf.simulate(60, 30, missing=0.1).data.to_numpy().T
        >>> lmf.LinkedImputer().fit(samples).imputation_.values.shape
        (60, 30)
        """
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
        columns, names = group_positions(pd.Series(sets)), self.get_feature_names_out()
        tables = {name: pd.DataFrame(values[:, at].T, names[at]) for name, at in columns.items()}
        data = LinkedMatrices.vertical(tables)
        filled = impute(data, method=self.method, censoring=self.censoring, seed=self.seed)
        return self._set_fitted(filled, np.concatenate(list(columns.values())))

    def _set_fitted(self, filled: Imputation, column_order: Ints) -> Self:
        """Take the result of `fit`, or one that was loaded from a file."""
        self.imputation_, self.column_order_ = filled, column_order
        self.n_features_in_ = len(column_order)
        self._training = {_digest(row): at for at, row in enumerate(filled.fit.data.to_numpy().T)}
        return self

    def transform(self, X: Any) -> Floats:
        """Fill the holes of some samples. No sample affects another.

        Parameters
        ----------
        X : array or DataFrame of shape (samples, features)
            Samples with the columns that `fit` saw, and NaN in their holes.

        Returns
        -------
        ndarray of shape (samples, features)
            A copy of `X` with its holes filled. `set_output` can make it a DataFrame.

        Examples
        --------
        >>> import linkedmf as lmf
        >>> samples = lmf.simulate(60, 35, missing=0.1).data.to_numpy().T
        >>> lmf.LinkedImputer().fit(samples[:30]).transform(samples[30:]).shape
        (5, 60)
        """
        check_is_fitted(self)
        values: Floats = validate_data(
            self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False, copy=True
        )
        holed, order = np.flatnonzero(np.isnan(values).any(axis=1)), self.column_order_
        # A training sample keeps the values it got in `fit`. Treated as a new sample, it would be
        # predicted from its copy in the training data.
        known = np.array([self._training.get(_digest(values[at, order]), -1) for at in holed], int)
        if len(old := holed[known >= 0]):
            values[np.ix_(old, order)] = self.imputation_.values.to_numpy().T[known[known >= 0]]
        if len(new := holed[known < 0]):
            rows, stacked = self.imputation_.fit.data.axes[ROWS], values[np.ix_(new, order)].T
            tables = {name: stacked[at] for name, at in zip(rows.names, rows.spans, strict=True)}
            filled = self.imputation_.transform(tables)
            values[np.ix_(new, order)] = filled.values.to_numpy().T
        return values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _digest(sample: Floats) -> bytes:
    return blake2b(np.nan_to_num(sample, nan=np.inf).tobytes()).digest()
