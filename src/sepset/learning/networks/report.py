"""What `fit` and `learn` did, for the user to read."""

import dataclasses
from collections.abc import Sequence

from sepset.data.roles import Role
from sepset.learning.networks.sample import Sample
from sepset.model.variable import Name

_SHOWN_STATES = 8


@dataclasses.dataclass(frozen=True)
class ColumnReport:
    name: Name
    kind: str  # "labels", "bins", "gaussian", "latent" or "left out"
    missing: int | None  # cells
    detail: str


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """`trace` has the objective, for each row, before each step of EM or of an optimiser."""

    columns: tuple[ColumnReport, ...]
    rows: int  # that have a cell and a weight
    incomplete_rows: int
    method: str
    score: float | None = None  # of the graph
    trace: tuple[float, ...] = ()
    converged: bool = True

    def table(self) -> list[tuple[str, ...]]:
        """A header, and a row for each column."""
        rows = [(str(c.name), c.kind, "" if c.missing is None else f"{c.missing:,}", c.detail) for c in self.columns]
        return [("column", "as", "missing", ""), *rows]

    def __repr__(self) -> str:
        cells = self.table()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            f"{name:{widths[0]}}  {kind:{widths[1]}}  {gaps:>{widths[2]}}  {rest}".rstrip()
            for name, kind, gaps, rest in cells
        ]
        return "\n".join([*lines, "", self.outcome()])

    def outcome(self) -> str:
        text = f"{self.rows:,} rows, {self.incomplete_rows:,} with missing cells; {self.method}"
        return text + ("" if self.converged else f"; NOT converged after {len(self.trace):,} steps")


def report_on(
    sample: Sample, method: str, trace: Sequence[float] = (), converged: bool = True, score: float | None = None
) -> Report:
    summary = sample.summary
    gaps = dict(zip(sample.scope.variables, summary.gaps.tolist(), strict=True))
    roles = {role.column: role for role in sample.roles}
    roles |= {
        variable.name: Role(variable.name, variable) for variable in sample.scope.scope if variable.name not in roles
    }
    columns = [
        ColumnReport(name, "latent" if gaps.get(name) == summary.rows else role.kind, gaps.get(name), _detail(role))
        for name, role in roles.items()
    ]
    return Report(tuple(columns), summary.rows, summary.incomplete, method, score, tuple(trace), converged)


def _detail(role: Role) -> str:
    if role.variable is None:
        return role.note
    if role.variable.edges:
        return "cut at " + ", ".join(repr(edge).removesuffix(".0") for edge in role.variable.edges[1:-1])
    states = role.variable.states
    more = f" and {len(states) - _SHOWN_STATES:,} more" if len(states) > _SHOWN_STATES else ""
    return ", ".join(map(str, states[:_SHOWN_STATES])) + more + (f" ({role.note})" if role.note else "")
