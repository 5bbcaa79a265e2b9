"""`fit` for a dynamic network, or for arcs with a previous parent."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sepset.data.cells import column_index, column_position
from sepset.data.kinds import wrapped
from sepset.data.roles import IGNORE
from sepset.data.sequences import read_sequences
from sepset.data.tables import as_file
from sepset.learning.networks.dynamic import DynamicTraining, tied_network
from sepset.learning.networks.parameters import parameters_of
from sepset.learning.networks.reading import Reading, sample_by_look, sample_with_notice
from sepset.learning.networks.report import report_on
from sepset.learning.networks.sample import Sample
from sepset.learning.networks.statistics import Families, Statistics
from sepset.learning.networks.training import Stopping
from sepset.learning.structure.rules import position_in, refuse_continuous_parent
from sepset.model.dynamic import DynamicNetwork, Previous, flat_node, previous
from sepset.model.variable import Name, Variable
from sepset.runtime.errors import DataError

Arcs = Sequence[tuple[Name, Name]]


def fit_dynamic(
    structure: DynamicNetwork | Arcs,
    latent: Sequence[Variable],
    frame: Any,
    lengths: Any,
    reading: Reading,
    prior_for: Callable[[Families], Statistics],
    search: tuple[Stopping, np.random.Generator, int],
) -> DynamicNetwork:
    if as_file(frame):
        raise DataError("a dynamic network is fitted to a frame: a file's empty rows are skipped, but would be steps")
    frame, lengths = read_sequences(frame, lengths)
    if isinstance(structure, DynamicNetwork):
        sample, model = sample_with_notice(structure.first, frame, reading), structure
    else:
        model = _bare_model(sample := _named_columns(structure, latent, frame, reading), structure)
    training = DynamicTraining(model.with_origin(sample.missing), frame, lengths, reading.on_unknown, prior_for)
    own = (
        parameters_of(tied_network(model), training.families) if model is structure and sample.summary.latent else None
    )
    training.warn_of(run := training.run(*search, own))
    report = report_on(sample, f"parameters by {len(run.trace):,} steps of EM", run.trace, run.converged)
    return training.network(run.model.parameters).with_origin(sample.missing, report)


def _named_columns(arcs: Arcs, latent: Sequence[Variable], frame: Any, reading: Reading) -> Sample:
    """An id or a date would otherwise be a variable, and could have the measurements binned."""
    needed = {getattr(name, "of", name) for arc in arcs for name in arc} - {variable.name for variable in latent}
    index, wishes = column_index(wrapped(frame).names), reading.columns or {}
    used = {column_position(index, name) for name in [*needed, *wishes]}
    ignored = {name: IGNORE for at, name in enumerate(index.labels) if at not in used}
    return sample_by_look(
        frame, dataclasses.replace(reading, columns={**ignored, **wishes}), sorted(needed, key=str), latent
    )


def _bare_model(sample: Sample, arcs: Arcs) -> DynamicNetwork:
    """With any parameters. In the first slice, a node has only those of its parents that are there."""
    scope = sample.scope
    variables = list(map(scope.variable, sample.shown))
    parents: dict[Name, list[Variable]] = {name: [] for name in scope.variables}
    for source, target in dict.fromkeys(arcs):
        if isinstance(target, Previous):
            raise DataError(f"no arc can lead back in time, as that from {source!r} to {target!r} does")
        parent, child = (scope.scope[position_in(scope, getattr(name, "of", name))] for name in (source, target))
        refuse_continuous_parent(parent, child)
        parents[child.name].append(previous(parent) if isinstance(source, Previous) else parent)
    present = {name: [parent for parent in own if parent.name in parents] for name, own in parents.items()}
    nodes = [flat_node(variable, parents[variable.name]) for variable in variables]
    return DynamicNetwork(
        nodes, [flat_node(v, present[v.name]) for v in variables if present[v.name] != parents[v.name]]
    )
