"""The one encoding of tables and images: a row is its standardised numbers, then its labels' positions; NaN is
missing."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd

from sepset.data.cells import column_index, column_position
from sepset.data.estimator_input import Columns
from sepset.data.frames import OnFault
from sepset.learning.choice import choose_layout, survey_of
from sepset.model.labels import Label, label_array
from sepset.model.variable import Variable
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError, listing
from sepset.runtime.sparse import dense
from sepset.runtime.threads import spans

ROLES = {"auto": "auto", "labels": "categorical", "numbers": "gaussian", "ignore": None}

_FEW = 20  # distinct whole numbers are labels
_WORTHWHILE = 0.05  # nats a row, for a column to be bent
_FURTHEST = 1e6  # standard deviations; single precision must hold the square
_BACKENDS: dict[str | None, Any] = {"polars": nw.Implementation.POLARS, "pyarrow": nw.Implementation.PYARROW}


@dataclasses.dataclass
class Encoding:
    """A skewed or heavy-tailed number x is first bent to asinh((x - centre) / bend); a bend of 0 leaves x - centre."""

    names: list[Label] | None
    width: int
    backend: str | None  # of a frame
    image: tuple[int, ...] | None  # the shape of one, as it was given
    numbers: list[int]
    scales: Floats  # rows of centres, bends, means, standard deviations, 1 for whole numbers, and samples' bounds
    labels: list[int]  # those with two states come first, and those with one last
    states: list[list[Label]]
    shares: list[list[float]]

    @classmethod
    def of(cls, X: Any, columns: Any = "auto") -> Self:
        table, image = _table_of(X)
        roles = _roles(table, columns, bool(image))
        if image and roles[0] == "categorical":
            values = np.unique(table.matrix[table.matrix == table.matrix]).tolist()
            variables, numbers = dict.fromkeys(range(table.width), Variable("pixel", values)), []
        else:
            layout = choose_layout([survey_of(table, roles)], roles, correlated=False)
            variables, numbers = layout.variables, [at for at in layout.columns if at not in layout.variables]
        labels = sorted(variables, key=lambda at: (len(variables[at]) == 1, len(variables[at]) > 2, at))
        cells = _numbers(table, numbers)
        if empty := [table.title(at) for at in np.compress(np.isnan(cells).all(axis=0), numbers).tolist()]:
            raise DataError(f"{empty[0]} is empty; drop it")
        scales = (
            [_scales(cells.ravel(), True)] * len(numbers)
            if image and numbers
            else [_scales(own, False) for own in cells.T]
        )
        backend = nw.from_native(X).implementation.value if table.is_frame and not isinstance(X, pd.Series) else None
        states = [list(variables[at].states) for at in labels]
        found = cls(
            table.names, table.width, backend, image, numbers, np.reshape(scales, (-1, 7)).T, labels, states, []
        )
        if not found.size:
            raise DataError("every column is constant, so there is nothing to learn")
        codes = found._codes(table, "error").T
        for own, card in zip([codes.ravel()] if image else codes, found.cards, strict=False):
            counts = np.bincount(own[own >= 0].astype(np.int64), minlength=card) + 0.5
            found.shares += [(counts / counts.sum()).tolist()] * (len(labels) if image else 1)
        return found

    @property
    def cards(self) -> list[int]:
        """Of the columns of labels that vary."""
        return [len(own) for own in self.states if len(own) > 1]

    @property
    def wholes(self) -> int:
        """How many columns hold whole numbers."""
        return int(self.scales[4].sum())

    @property
    def size(self) -> int:
        return len(self.numbers) + len(self.cards)

    @property
    def planes(self) -> tuple[int, ...] | None:
        """An image's channels, height and width."""
        return self.image and (1, *self.image)[-3:]

    def table(self, X: Any, owner: str) -> Columns:
        table, image = _table_of(X)
        if image not in (None, self.image):
            raise DataError(
                f"{owner} was fitted to {f'images of the shape {self.image}' if self.image else 'a table'}, not to "
                f"images of {image}"
            )
        table.align(self.names, self.width, owner, set(range(self.width)) - {*self.numbers, *self.labels})
        return table

    def encoded(
        self, table: Columns, gaps: bool, on_unknown: OnFault | None = None, noise: Floats | None = None
    ) -> tuple[Any, Floats]:
        """The rows, and the log of each one's Jacobian. Uniform `noise` smears the whole numbers over their unit."""
        (centres, bends, means, spreads), cells = self.scales[:4], _numbers(table, self.numbers)
        if noise is not None and self.wholes:
            cells = cells.copy()
            cells[:, self.scales[4] > 0] += noise - 0.5
        count, bending = len(self.numbers), np.flatnonzero(bends)
        rows = np.empty((table.length, self.size), np.float32)
        bent, logs = _bent(cells[:, bending], centres[bending], bends[bending])
        with np.errstate(over="ignore"):
            for span in spans(len(rows), 1024):  # what lies between stays in the cache
                rows[span, :count] = (cells[span] - (centres + means)) / spreads
        rows[:, bending] = (bent - means[bending]) / spreads[bending]
        rows[:, count:] = self._codes(table, on_unknown)[:, : len(self.cards)]
        missing = np.isnan(rows)
        faults = {"is too far from the rows that were fitted": (rows > _FURTHEST) | (rows < -_FURTHEST)}
        if not gaps:
            faults["is missing, which this model cannot sum out; VAE can"] = missing
        for fault, flags in faults.items():
            if flags.any():
                row, at = np.argwhere(flags)[0].tolist()
                raise DataError(f"{table.place(row, [*self.numbers, *self.labels][at])} {fault}")
        units = ~missing[:, :count] @ np.log(spreads) if missing.any() else np.log(spreads).sum()
        return rows, np.nansum(logs + 0 * bent, axis=1) - units

    def values(self, rows: Floats) -> dict[int, Any]:
        """Each column that is modelled, in the data's own units and labels."""
        centres, bends, means, spreads, whole, least, most = self.scales
        bent = rows[:, : len(self.numbers)] * spreads + means
        numbers = centres + np.where(bends > 0, bends * np.sinh(bent.clip(-300, 300)), bent)
        columns = zip(self.numbers, numbers.clip(least, most).T, whole, strict=True)
        found: dict[int, Any] = {at: own.round().astype(np.int64) if flag else own for at, own, flag in columns}
        codes = np.pad(rows[:, len(self.numbers) :].T, [(0, len(self.labels) - len(self.cards)), (0, 0)]).astype(
            np.int64
        )
        found |= {
            at: label_array(own).take(picks) for at, own, picks in zip(self.labels, self.states, codes, strict=True)
        }
        return dict(sorted(found.items()))

    def decoded(self, rows: Floats) -> Any:
        """As the kind of table or images that was fitted."""
        columns = self.values(rows)
        if self.names is None:
            plain = all(own.dtype.kind in "fiub" for own in columns.values())
            matrix = np.column_stack([own if plain else own.astype(object) for own in columns.values()])
            return matrix.reshape(len(rows), *self.image) if self.image else matrix
        named = {self.names[at]: own for at, own in columns.items()}
        if self.backend not in _BACKENDS:
            return pd.DataFrame(named)
        return nw.from_dict(
            {str(name): own.tolist() for name, own in named.items()}, backend=_BACKENDS[self.backend]
        ).to_native()

    def filled(self, table: Columns, given: Floats, rows: Floats) -> Any:
        """X with the cells that `given` lacks taken from `rows`."""
        values, gaps = self.values(rows), dict(zip([*self.numbers, *self.labels], np.isnan(given).T, strict=False))
        for at, states in zip(self.labels[len(self.cards) :], self.states[len(self.cards) :], strict=True):
            gaps[at] = np.isnan(table.positions(at, Variable(at, states), "missing"))
        numbers = {
            at: np.where(gaps[at], values[at], table.numbers([at])[:, 0]) for at in self.numbers if gaps[at].any()
        }
        labels = {at: (np.flatnonzero(gaps[at]), values[at][gaps[at]]) for at in self.labels if gaps[at].any()}
        result = table.filled(numbers, labels)
        return result.reshape(len(rows), *self.image) if self.image else result

    def _codes(self, table: Columns, on_unknown: OnFault | None) -> Floats:
        codes = np.full((table.length, len(self.labels)), math.nan)
        numeric = table.is_matrix_of_numbers and all(type(x) in (int, float) for own in self.states for x in own)
        cells = table.numbers(self.labels) if numeric and self.labels else None
        for place, (at, states) in enumerate(zip(self.labels, self.states, strict=True)):
            if cells is not None and len(states) <= _FEW:
                for code, state in enumerate(states):
                    codes[cells[:, place] == state, place] = code
                if (np.isnan(codes[:, place]) == np.isnan(cells[:, place])).all():
                    continue
            codes[:, place] = table.positions(
                at, Variable(at if self.names is None else str(self.names[at]), states), on_unknown
            )
        return codes


def _table_of(X: Any) -> tuple[Columns, tuple[int, ...] | None]:
    X = X.detach().cpu().numpy() if hasattr(X, "detach") else dense(X)
    if isinstance(X, list) and X and np.ndim(X[0]) > 1:
        X = np.asarray(X)
    if getattr(X, "ndim", 2) not in (3, 4):
        return Columns(X), None
    if X.dtype.kind not in "fiub":
        raise DataError("images must be an array of numbers")
    return Columns(X.reshape(len(X), -1)), tuple(X.shape[1:])


def _numbers(table: Columns, columns: list[int]) -> Floats:
    cells: Floats = table.numbers(columns) if columns else np.empty((table.length, 0))
    if max(np.fmax.reduce(cells, None, initial=0), -np.fmin.reduce(cells, None, initial=0)) > 1e140:
        row, at = np.argwhere(abs(cells) > 1e140)[0].tolist()
        raise DataError(f"{table.place(row, columns[at])} is infinite, or too large")
    return cells


def _roles(table: Columns, columns: Any, image: bool) -> list[Any]:
    given = [("auto" if isinstance(columns, Mapping) else columns)] * table.width
    for name, role in columns.items() if isinstance(columns, Mapping) else ():
        given[column_position(column_index(table.names, table.width), name)] = role
    if odd := [role for role in given if not isinstance(role, str) or role not in ROLES]:
        raise DataError(f"columns must be one of {listing(ROLES)}, or map columns to those, not {odd[0]!r}")
    if image:
        two = given[0] != "numbers" and len(pd.Series(table.matrix.ravel()).dropna().unique()) <= 2
        return ["categorical" if two else "gaussian"] * table.width
    numeric = [at for at, role in enumerate(given) if role in ("auto", "numbers") and table.is_numeric(at)]
    for at, cells in zip(numeric, _numbers(table, numeric).T, strict=True):
        role, given[at] = given[at], "numbers"
        if len(pd.unique(cells[:1000])) <= _FEW + 1:
            values = pd.Series(cells).dropna().unique()
            few = role == "auto" and len(values) <= min(_FEW, table.length / 2) and (values == values.round()).all()
            given[at] = "labels" if len(values) == 1 or (few and len(values)) else "numbers"
    return [ROLES[role] for role in given]


def _bent(cells: Floats, centres: Any, bends: Any) -> tuple[Floats, Floats]:
    """And the logarithms of the slopes."""
    shifted, safe = cells - centres, np.where(bends > 0, bends, 1.0)
    if not np.any(bends):
        return shifted, np.zeros(1)
    return np.where(bends > 0, np.arcsinh(shifted / safe), shifted), -np.log(
        np.where(bends > 0, np.hypot(shifted, safe), 1.0)
    )


def _scales(cells: Floats, pixels: bool) -> list[float]:
    """Of some bends, the one that leaves a sample of the cells most like a Gaussian's."""
    some = cells[:: len(cells) // 5000 + 1]
    if np.isnan(some).any() or np.ptp(some) == 0:
        some = cells[~np.isnan(cells)]
        some = some[:: len(some) // 5000 + 1 if np.ptp(some[:: len(some) // 5000 + 1]) else 1]
    whole = (some == some.round()).all() and not (cells % 1 > 0).any() and abs(some).max() < 2**52
    distinct = np.unique(some)
    low, middle, high = np.quantile(distinct, [0.1, 0.5, 0.9])
    options = [(float(some.mean()), 0.0)]
    if not pixels and len(distinct) > _FEW:
        options += [(middle, (high - low) * own) for own in (0.1, 0.3, 1.0)]
        options += [
            (end, abs(near - end) * own)
            for end, near in ((distinct[0], low), (distinct[-1], high))
            for own in (0.3, 1.0, 3.0)
        ]

    def merit(option: tuple[float, float]) -> float:
        bent, logs = _bent(some[:: len(some) // 1500 + 1], *option)
        return float(logs.mean() - math.log(bent.std() or 1.0)) - _WORTHWHILE * (option[1] > 0)

    centre, bend = max(options, key=merit)
    bent = _bent(some, centre, bend)[0]
    least, most = (-(2.0**53), 2.0**53) if whole else (-1e300, 1e300)
    if whole and np.nanmin(cells) >= 0:  # counts, or bytes
        least, most = 0, 255 if pixels and np.nanmax(cells) <= 255 else most
    return [centre, bend, float(bent.mean()), float(bent.std()) or 1.0, float(whole), least, most]
