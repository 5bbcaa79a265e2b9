"""Setting a variable, as opposed to seeing it, in a network whose arcs are causes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sepset.inference.evidence import Evidence, findings_in
from sepset.inference.queries import marginals
from sepset.model.gaussian import LinearGaussian
from sepset.model.graph import equivalence_class
from sepset.model.labels import Label, LabelIndex, plain
from sepset.model.networks import BayesianNetwork
from sepset.model.nodes import Node, Table
from sepset.model.variable import Continuous, Name
from sepset.runtime.errors import DataError, ModelError, UnknownLabel, listing, warn

_NO_VARIANCE = 1e-200  # a node needs some; no double can tell this from none


def do(model: BayesianNetwork, settings: Mapping[Any, Any]) -> BayesianNetwork:
    """The network in which each variable named is cut off from its parents, and set.

    A setting is a state or a number; a mapping from states to probabilities, as in a randomised trial; or a new node.
    """
    if not isinstance(model, BayesianNetwork):
        raise ModelError(f"an intervention needs a Bayesian network, not a {type(model).__name__}")
    nodes = list(model.nodes)
    for at, setting in findings_in(model, settings).items():
        warn_of_directions(model, (variable := model.scope[at]).name)
        if isinstance(setting, Node):
            if setting.variable != variable:
                raise DataError(f"the setting of {variable.name!r} is a node of {setting.variable!r}")
            nodes[at] = setting
        elif isinstance(variable, Continuous):
            nodes[at] = LinearGaussian(variable, variable.number(setting), _NO_VARIANCE)
        else:
            shares = setting if isinstance(setting, Mapping) else {variable.states[variable.position(setting)]: 1}
            nodes[at] = Table(variable, shares)
    return BayesianNetwork(nodes, model.name).with_origin(model.missing).with_drawing(model.titles, model.places)


def warn_of_directions(model: BayesianNetwork, treatment: Name) -> None:
    edges = equivalence_class(model).edges if model.learned else ()
    if others := [name for name in model.variables if frozenset((name, treatment)) in edges]:
        warn(
            f"this network was learned, and the data cannot tell which way {treatment!r} is linked with "
            f"{listing(others)}. "
            "The effect of setting it rests on an arbitrary choice; give the arcs that you believe in to fit"
        )


class Effect(Mapping[Any, Any]):
    """The outcome's distribution under each setting of the treatment."""

    def __init__(self, treatment: Name, posteriors: dict[Label, Any]) -> None:
        self.treatment, self._posteriors, self._index = treatment, posteriors, LabelIndex(posteriors, "the settings")

    def __getitem__(self, setting: Label) -> Any:
        if len(matches := self._index.matches(setting)) != 1:
            raise UnknownLabel(
                f"{self.treatment!r} was not set to {setting!r}. {self._index.advice(setting, 'settings')}"
            )
        return self._posteriors[self._index.labels[matches[0]]]

    def __iter__(self) -> Iterator[Label]:
        return iter(self._posteriors)

    def __len__(self) -> int:
        return len(self._posteriors)

    def average(self, treated: Label, control: Label) -> Any:
        """The difference in each state's probability, or in a continuous outcome's mean."""
        one, other = self[treated], self[control]
        return {state: one[state] - other[state] for state in one} if one.variable.states else one.mean - other.mean

    def __repr__(self) -> str:
        return "\n".join(f"do({self.treatment}={setting!r}): {own!r}" for setting, own in self.items())


def effect(
    model: BayesianNetwork,
    treatment: Name,
    outcome: Name,
    evidence: Evidence | None = None,
    *,
    settings: Iterable[Any] | None = None,
    max_memory: float | None = None,
    time_limit: float | None = None,
) -> Effect:
    """P(outcome | do(treatment), evidence) for each setting: by default each state, or the numbers 0 and 1."""
    variable, options = do(model, {}).variable(treatment), {"max_memory": max_memory, "time_limit": time_limit}
    if model.position(treatment) in findings_in(model, evidence):
        raise DataError(f"{variable.name!r} is set, and so cannot be in the evidence too")
    settings = list(variable.states or (0, 1) if settings is None else settings)
    if odd := [own for own in settings if not isinstance(plain(own), str | int | float)]:
        raise DataError(f"a setting here is a state or a number, not {odd[0]!r}; do takes the others")
    posteriors = {
        setting: marginals(do(model, {treatment: setting}), evidence, [outcome], method="exact", **options)[outcome]  # type: ignore[arg-type]
        for setting in settings
    }
    return Effect(variable.name, posteriors)
