"""What a mixture says of some cells, given the others of their row."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sepset.data.estimator_input import Columns
from sepset.families import Categorical, MultivariateGaussian
from sepset.learning.chunks import Chunk, Components, Part
from sepset.learning.layout import Block, Layout
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError, listing

Shares = Callable[[Chunk], Floats]


def moments(
    part: Part, components: Components, shares_of: Shares, columns: Sequence[int], with_variances: bool
) -> tuple[list[Floats], list[Floats]]:
    """Each column's mean and variance where it is missing: a row of them, or for labels a row for each state."""

    def of_chunk(chunk: Chunk) -> dict[int, Floats]:
        shares = shares_of(chunk)
        found: dict[int, Floats] = {}
        for block, observations, members in zip(part.blocks, chunk.observations, components.members, strict=True):
            wanted = [(at, column) for at, column in enumerate(block.columns) if column in chosen]
            if isinstance(members, Categorical):
                chances = {column: members.probabilities[:, at].T @ shares for at, column in wanted}
                found |= {column: np.stack([p, np.maximum(p * (1 - p), 0)]) for column, p in chances.items()}
            elif wanted:
                means, variances = observations.conditional_moments(members)
                if with_variances and variances is None:
                    raise DataError(f"return_std is not available for the cells of a {type(members).__name__}")
                for at, column in wanted:
                    mean = (shares * means[..., at]).sum(axis=0)
                    spread = (means[..., at] - mean) ** 2 + (0 if variances is None else variances[..., at])
                    found[column] = np.stack([mean, (shares * spread).sum(axis=0)])[:, None]
        return found

    chosen = set(columns)
    chunks = part.map(of_chunk)
    joined = [np.concatenate([found[column] for found in chunks], axis=-1) for column in columns]
    return [both[0] for both in joined], [both[1] for both in joined]


def imputed(table: Columns, part: Part, layout: Layout, components: Components, shares_of: Shares) -> Any:
    gaps = {
        column: (rows[:, at], block.family.support.discrete and not block.is_vector)
        for block, (rows, complete) in zip(part.blocks, part.encoded, strict=True)
        for at, column in enumerate(() if complete else block.columns)
        if np.isnan(rows[:, at]).any()
    }
    numbers, labels = {}, {}
    means = moments(part, components, shares_of, list(gaps), with_variances=False)[0]
    for (column, (cells, whole)), mean in zip(gaps.items(), means, strict=True):
        missing = np.isnan(cells)
        if column in layout.variables:
            labels[column] = np.flatnonzero(missing), layout.labels(column, mean[:, missing].argmax(axis=0))
        else:
            numbers[column] = np.where(missing, np.rint(mean[0]) if whole else mean[0], cells)
    return table.filled(numbers, labels)


def given(
    layout: Layout, components: Components, row: Chunk, scores: Floats, known: set[int]
) -> tuple[Layout, Components]:
    """The mixture over the columns that are not `known`, given one row and its scores."""
    rest = [column for column in range(layout.width) if column not in known]
    places = {column: at for at, column in enumerate(rest)}
    blocks, batches = [], []
    for block, observations, members in zip(layout.blocks, row.observations, components.members, strict=True):
        kept = np.flatnonzero([column in places for column in block.columns])
        if not len(kept):
            continue
        if not block.is_vector:
            members = members[:, kept]
        elif isinstance(members, MultivariateGaussian):
            hidden = np.flatnonzero(np.isnan(observations.rows[0]))  # a known column may be given as None
            inner = np.searchsorted(hidden, kept)
            covariance = np.linalg.inv(members.whitening.precisions[:, hidden[:, None], hidden])
            mean = observations.conditional_moments(members)[0][:, 0, kept]
            members = MultivariateGaussian(mean, covariance[:, inner[:, None], inner])
        elif len(kept) < len(block.columns):
            own = listing(map(layout.name, block.columns))
            raise DataError(f"give all of the columns {own} or none; `regress` takes part of a vector")
        blocks.append(
            Block(members[(0,) * len(members.batch_shape)], [places[block.columns[at]] for at in kept.tolist()])
        )
        batches.append(members)
    if not blocks:
        raise DataError("the evidence leaves no column; predict_proba and score_samples take whole rows")
    names = None if layout.names is None else [layout.names[column] for column in rest]
    variables = {places[column]: variable for column, variable in layout.variables.items() if column in places}
    log_weights = scores[:, 0] - np.logaddexp.reduce(scores[:, 0])
    return Layout(names, len(rest), blocks, variables), Components(log_weights, batches, [])
