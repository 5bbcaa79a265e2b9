"""Questions about every row of a table. Each row may lack different cells."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sepset.data.frames import CodedFrame, OnFault, check_choice
from sepset.data.tables import as_file
from sepset.inference.conflict import impossibility
from sepset.inference.exact.batch import Cases, solve_cases
from sepset.inference.exact.engine import engine_of
from sepset.inference.exact.planner import Limits, checked_limits
from sepset.inference.exact.simplify import COMPLETION, MARGINALS, TOTAL
from sepset.inference.gaussian.flat import Split, split_of
from sepset.inference.queries import log_normaliser
from sepset.model.dynamic import DynamicNetwork
from sepset.model.labels import LabelIndex
from sepset.model.networks import Names, Network, checked_network
from sepset.model.variable import Variable
from sepset.runtime.arrays import MISSING, Codes, Flags, Floats
from sepset.runtime.errors import DataError, listing
from sepset.runtime.files import naming


def predict(
    model: Network,
    frame: Any,
    targets: Names,
    *,
    on_unknown: OnFault = "error",
    on_impossible: OnFault = "error",
    max_memory: float | None = None,
    time_limit: float | None = None,
) -> Any:
    """P(target | row) for each row, in columns named as in "BP=LOW". No target's column is used as evidence.

    A continuous target has the columns "age mean" and "age std". With "missing", `on_unknown` takes a cell that is
    no state as empty, and `on_impossible` gives an impossible row empty answers.
    """
    limits, positions = checked_limits(max_memory, time_limit), checked_network(model).positions(targets)
    check_choice("on_impossible", on_impossible)
    if not positions:
        raise DataError("predict needs at least one target")
    names = result_names([model.scope[target] for target in positions])
    job = functools.partial(_predict, model, positions, names, on_unknown, on_impossible, limits)
    return _by_piece(job, model, frame)


def log_likelihood(
    model: Network | DynamicNetwork,
    frame: Any,
    *,
    lengths: Any = None,
    on_unknown: OnFault = "error",
    max_memory: float | None = None,
    time_limit: float | None = None,
) -> Any:
    """ln P(row) for each row, as a series, with missing cells summed out. An impossible row gets -inf.

    Under a dynamic network it is given the earlier rows of its sequence, and `lengths` divides the rows.
    """
    if isinstance(model, DynamicNetwork):
        from sepset.inference.dynamic.questions import step_log_likelihoods

        return step_log_likelihoods(model, frame, lengths, on_unknown)
    if lengths is not None:
        raise DataError("lengths goes only with a dynamic network")
    limits = checked_limits(max_memory, time_limit)
    normaliser = log_normaliser(checked_network(model), limits)
    return _by_piece(functools.partial(_log_likelihood, model, normaliser, on_unknown, limits), model, frame)


def impute(
    model: Network,
    frame: Any,
    *,
    on_unknown: OnFault = "error",
    on_impossible: OnFault = "error",
    max_memory: float | None = None,
    time_limit: float | None = None,
) -> Any:
    """The frame with each row's missing cells set to the states that are jointly most probable, or to their means.

    Variables without a column are summed out. With `on_impossible="missing"`, an impossible row stays as it is.
    """
    limits = checked_limits(max_memory, time_limit)
    check_choice("on_impossible", on_impossible)
    if hasattr(frame, "__dask_graph__"):  # the types of the result's columns depend on their cells
        raise DataError("impute takes a frame in memory or a file; for a Dask frame, call it in map_partitions")
    return _by_piece(
        functools.partial(_impute, checked_network(model), on_unknown, on_impossible, limits), model, frame
    )


def log_likelihoods(model: Network, cells: dict[int, Any], count: int, limits: Limits) -> Floats:
    """Not normalised. `cells` has some variables' codes or numbers."""
    if not model.continuous:
        return np.asarray(solve_cases(engine_of(model), TOTAL, (), Cases(cells, count), limits).answers[-1])
    from sepset.inference.gaussian.rows import completed

    pieces = completed(*_split_cells(model, cells, count), limits)
    return np.concatenate([np.empty(0), *(piece.log_likelihoods for piece in pieces)])


def posteriors(model: Network, cells: dict[int, Any], count: int, targets: tuple[int, ...], limits: Limits) -> Floats:
    """A row for each of the targets' `result_names`, and a last one that is -inf where a case is impossible."""
    if not model.continuous:
        return solve_cases(engine_of(model), MARGINALS, targets, Cases(cells, count), limits).answers
    from sepset.inference.gaussian.rows import predictions

    split, codes, values = _split_cells(model, cells, count)
    return predictions(
        split, codes, values, [(bool(model.scope[at].states), split.slots[at]) for at in targets], limits
    )


def result_names(targets: Sequence[Variable]) -> list[str]:
    names = [
        f"{variable.name}{ending}"
        for variable in targets
        for ending in [f"={state}" for state in variable.states] or [" mean", " std"]
    ]
    LabelIndex(names, "the names of the result's columns")
    return names


def _by_piece(job: Callable[[Any], Any], model: Network, table: Any) -> Any:
    """A Dask frame gives a lazy result. A file is read piece by piece, and gives a pandas one, indexed by line."""
    if hasattr(table, "__dask_graph__"):
        if not hasattr(table, "map_partitions") or table.ndim != 2:
            raise DataError(f"expected a Dask data frame, not a {type(table).__name__}")
        return table.map_partitions(job, meta=job(table._meta))
    if (file := as_file(table)) is None:
        return job(table)
    with naming(file.path):
        return pd.concat([job(piece) for piece in file.frames(model.index)])


def _predict(
    model: Network,
    targets: tuple[int, ...],
    names: list[str],
    on_unknown: OnFault,
    on_impossible: OnFault,
    limits: Limits,
    frame: Any,
) -> Any:
    coded = CodedFrame(model, frame, on_unknown, unread=targets)
    answers = posteriors(model, coded.columns | coded.values, coded.length, targets, limits)
    answers[:, _impossible_rows(model, coded, answers[-1], on_impossible, limits)] = np.nan
    return coded.frame.numbers(names, answers[:-1])


def _log_likelihood(model: Network, normaliser: float, on_unknown: OnFault, limits: Limits, frame: Any) -> Any:
    coded = CodedFrame(model, frame, on_unknown)
    logs = log_likelihoods(model, coded.columns | coded.values, coded.length, limits)
    return coded.frame.series("log_likelihood", logs - normaliser)


def _impute(model: Network, on_unknown: OnFault, on_impossible: OnFault, limits: Limits, frame: Any) -> Any:
    coded, means = CodedFrame(model, frame, on_unknown), {}
    targets = tuple(position for position, codes in coded.columns.items() if (codes == MISSING).any())
    if model.continuous:
        from sepset.inference.gaussian.rows import imputations

        split, codes, values = _split_cells(model, coded.columns | coded.values, coded.length)
        switches = set(split.flat.switches.tolist())
        absent = [
            v.name
            for at, v in enumerate(model.scope)
            if v.states and at not in coded.columns and split.slots[at] in switches
        ]
        if absent and targets:
            raise DataError(
                f"impute needs a column, even an empty one, for each parent of a continuous variable: {listing(absent)}"
            )
        completions, values, totals = imputations(
            split, codes, values, tuple(split.slots[at] for at in targets), limits
        )
        means = {at: values[split.slots[at]] for at, given in coded.values.items() if np.isnan(given).any()}
    else:
        answers, completions, _ = solve_cases(
            engine_of(model), COMPLETION, targets, Cases(coded.columns, coded.length), limits
        )
        totals = answers[-1]
    impossible = _impossible_rows(model, coded, totals, on_impossible, limits)
    states = {
        at: np.where(impossible, coded.columns[at], codes) for at, codes in zip(targets, completions, strict=True)
    }
    return coded.filled(states, means)


def _split_cells(model: Network, cells: dict[int, Any], count: int) -> tuple[Split, Codes, Floats]:
    split = split_of(model)
    codes = np.full((len(split.flat.cards), count), MISSING, np.int32)
    values = np.full((len(model.continuous), count), math.nan)
    for position, column in cells.items():
        (codes if model.scope[position].states else values)[split.slots[position]] = column
    return split, codes, values


def _impossible_rows(
    model: Network, coded: CodedFrame, totals: Floats, on_impossible: OnFault, limits: Limits
) -> Flags:
    impossible: Flags = totals == -math.inf
    if on_impossible == "error" and impossible.any():
        row, count = int(impossible.argmax()), int(impossible.sum())
        error = impossibility(model, coded.evidence(row), limits, coded.frame.place(row))
        others = f" So are {count - 1:,} more rows." if count > 1 else ""
        error.args = (f"{error}.{others} To go on without such rows, set on_impossible to 'missing'.",)
        raise error
    return impossible
