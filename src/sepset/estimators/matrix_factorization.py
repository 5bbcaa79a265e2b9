"""Probabilistic matrix factorisation of ratings."""

import functools
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from sepset.data.cells import column_index, column_position
from sepset.data.estimator_input import Columns
from sepset.data.states import states_of
from sepset.estimators.base import EM_SHAPES, Estimator, GaussianPredictions, check_argument
from sepset.estimators.targets import Regressor, refuse_misaligned, target_numbers
from sepset.families import Gaussian
from sepset.families.arguments import NON_NEGATIVE
from sepset.families.support import Integers
from sepset.learning.em import run_em
from sepset.learning.factors.ratings import Ratings, Side
from sepset.model.labels import Label, LabelIndex, plain
from sepset.runtime.arrays import Floats, Ints
from sepset.runtime.errors import DataError, ModelError
from sepset.runtime.memory import require_memory
from sepset.runtime.sparse import is_sparse
from sepset.runtime.threads import parallel_map, serial_blas, spans


class MatrixFactorization(Regressor, GaussianPredictions, Estimator):
    """Ratings from (user, item) pairs. `user` and `item` name X's columns if it has more than two.

    Each side's arrays end in a row for whoever was not seen, which holds the prior. See docs/factors.md.
    """

    _limits: ClassVar = {"n_components": Integers(1), "max_iter": Integers(1), "tol": NON_NEGATIVE}
    _shapes: ClassVar = {
        "users_": None, "items_": None, "_pair": None, "_rated_starts": None, "_rated": None,
        "_user_means": "uk", "_user_covariances": "ukk", "_item_means": "ik", "_item_covariances": "ikk",
        "mean_": "", "_scale": "", "noise_variance_": "", **EM_SHAPES,
    }  # fmt: skip

    def __init__(
        self,
        n_components: int = 10,
        *,
        user: Any = None,
        item: Any = None,
        max_iter: int = 500,
        tol: float = 1e-5,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.user = user
        self.item = item
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.regressor_tags.poor_score = True  # the checks' rows are no pairs
        tags.input_tags.sparse = False
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Without y, X is a sparse matrix of users by items, whose stored entries are the ratings."""
        self._start_fit()
        refuse_misaligned(X, y=y)
        if y is None and is_sparse(X):
            entries = sparse.coo_array(X)
            X, y = np.column_stack([entries.row, entries.col]), entries.data
        table = Columns(X, least_rows=2)
        values = target_numbers(y, table.length, "MatrixFactorization")
        self._pair = self._find_pair(table)
        self.users_, self.items_ = (_known_ids(table, at) for at in self._pair)
        for name in ("_user_index", "_item_index"):
            self.__dict__.pop(name, None)
        shape, size = (len(self.users_), len(self.items_)), int(self.n_components)
        require_memory(32 * sum(shape) * (size + 2) ** 2, f"{size} factors for {sum(shape):,} users and items")
        overall = Gaussian.fit(values)
        self.mean_, self._scale = float(overall.mean), math.sqrt(overall.variance)
        ratings = Ratings(*self._positions(table), (values - self.mean_) / self._scale, shape, size)
        with serial_blas():
            run = run_em(ratings.step, ratings.start(self._generator()), self.max_iter, self.tol)
        run.trace = [bound - math.log(self._scale) for bound in run.trace]
        self._user_means, self._user_covariances = _with_prior(run.model.users)
        self._item_means, self._item_covariances = _with_prior(run.model.items)
        self.noise_variance_ = run.model.noise * self._scale**2
        self._rated_starts, self._rated = ratings.counts.indptr, ratings.counts.indices
        self._finish_fit(table.names, table.width)
        self._keep_trace(run)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean rating of each pair, and with `return_std` its standard deviation, noise included."""
        self._check_fitted()
        users, items = self._positions(self._columns(X, set(range(self.n_features_in_)) - set(self._pair)))

        def of_span(span: slice) -> Floats:
            return self._moments(users[span], items[span], return_std)

        moments = np.concatenate(
            parallel_map(of_span, spans(len(users), 2**18 // self._user_covariances[0].size)), axis=1
        )
        return (moments[0], np.sqrt(moments[1])) if return_std else moments[0]

    def recommend(self, user: Label, n: int = 10) -> dict[Label, float]:
        """The items that a user has not rated, with their mean ratings, best first."""
        self._check_fitted()
        check_argument("n", n, Integers(1))
        if not isinstance(plain(user), str | int | float):
            raise DataError(f"user must be one user's id, not {user!r}")
        at, items = _position(self._user_index, user), np.arange(len(self.items_))
        items = np.delete(items, self._rated[slice(*self._rated_starts[at : at + 2])]) if at >= 0 else items
        means = self._moments(np.full(len(items), at), items, False)[0]
        return {self.items_[items[best]]: float(means[best]) for best in np.argsort(-means, kind="stable")[:n]}

    @property
    def user_factors_(self) -> Floats:
        """In the order of `users_`."""
        self._check_fitted()
        return self._user_means[:-1, 1:] * self._scale

    @property
    def item_factors_(self) -> Floats:
        self._check_fitted()
        return self._item_means[:-1, 1:]

    @functools.cached_property
    def _user_index(self) -> LabelIndex:
        return LabelIndex(self.users_, "the users")

    @functools.cached_property
    def _item_index(self) -> LabelIndex:
        return LabelIndex(self.items_, "the items")

    def _find_pair(self, table: Columns) -> list[int]:
        if self.user is None and self.item is None and table.width == 2:
            return [0, 1]
        if self.user is None or self.item is None or self.user == self.item or table.width < 2:
            raise DataError(
                f"X needs two columns, of users and items, or both user= and item= (n_features = {table.width})"
            )
        return [column_position(column_index(table.names, table.width), name) for name in (self.user, self.item)]

    def _positions(self, table: Columns) -> tuple[Ints, Ints]:
        def positions(column: int, index: LabelIndex) -> Ints:
            picks, labels = _ids(table, column)
            return np.array([_position(index, label) for label in labels])[picks]

        return positions(self._pair[0], self._user_index), positions(self._pair[1], self._item_index)

    def _moments(self, users: Ints, items: Ints, with_variances: bool) -> Floats:
        ours, theirs = self._user_means[users], self._item_means[items]
        means = self.mean_ + self._scale * (ours[:, 0] + theirs[:, 0] + (ours[:, 1:] * theirs[:, 1:]).sum(axis=1))
        if not with_variances:
            return means[None]
        ours[:, 0] = theirs[:, 0] = 1.0
        own, other = self._user_covariances[users], self._item_covariances[items]
        variances = np.einsum("ni,nij,nj->n", theirs, own, theirs) + np.einsum("ni,nij,nj->n", ours, other, ours)
        variances += np.einsum("nij,nij->n", own[:, 1:, 1:], other[:, 1:, 1:])
        return np.stack([means, variances * self._scale**2 + self.noise_variance_])

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        lengths = len(self._user_means), len(self._rated_starts), len(self._item_means)
        if lengths != (len(self.users_) + 1, len(self.users_) + 1, len(self.items_) + 1):
            raise ModelError("there must be factors for each user and each item")
        if len(self._pair) != 2 or not set(self._pair) <= set(range(self.n_features_in_)):
            raise ModelError("users and items must each have a column")


def _ids(table: Columns, column: int) -> Any:
    if is_sparse(table.matrix):
        raise DataError("a sparse X is a matrix of ratings, for `fit` alone and without y")
    cells = table.cells(column)
    blank = [at for at, label in enumerate(cells.values) if str(label).strip() in ("", "?", "inf", "-inf")]
    if (faulty := np.isin(cells.positions, [-1, *blank])).any():
        raise DataError(f"{table.place(int(faulty.argmax()), column)} is missing (NaN) or infinite")
    return cells


def _known_ids(table: Columns, column: int) -> list[Label]:
    counts = +_ids(table, column).counts()  # without categories that no row has
    return states_of(counts, table.title(column))


def _position(index: LabelIndex, label: Any) -> int:
    """-1, the prior's row, for a label that was not seen."""
    return found[0] if len(found := index.matches(label, loose=True)) == 1 else -1


def _with_prior(side: Side) -> tuple[Floats, Floats]:
    return np.vstack([side.means, np.zeros(len(side.prior))]), np.concatenate(
        [side.covariances, np.diag(side.prior)[None]]
    )
