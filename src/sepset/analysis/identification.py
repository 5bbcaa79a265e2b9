"""Whether an effect follows from what can be observed: Shpitser and Pearl's algorithms ID and IDC."""

from collections.abc import Iterable

from sepset.analysis.adjustment import Causes, causes, met
from sepset.analysis.estimands import Estimand, Observed, Term, conditional, free, summed
from sepset.model.graph import Arcs, ancestors
from sepset.model.networks import BayesianNetwork, Names
from sepset.runtime.errors import NotIdentifiable, TooLarge, listing

_MOST_DEPTH = 200


def identify(
    graph: BayesianNetwork | Arcs, treatment: Names, outcome: Names, hidden: Names = (), given: Names = ()
) -> Estimand:
    """P(outcome | do(treatment), given) as a formula in the distribution of the variables that are not `hidden`.

    Raises `NotIdentifiable` if two models of this graph can agree on that distribution, and differ in the effect.
    """
    case = causes(graph, treatment, outcome, hidden, given)
    setting, seen = set(case.treatment), set(case.given)

    def exchangeable(at: int) -> bool:
        return not met(case.parents({at}, setting), {at}, case.outcome, setting | seen - {at}) & case.outcome

    while moved := next(([at] for at in sorted(seen) if exchangeable(at)), None):
        setting, seen = setting | set(moved), seen - set(moved)
    search = _Search(case)
    term = search.effect(case.outcome | seen, setting, set(search.order), None, 0)
    # It may name variables whose values make no difference.
    idle = free(term) - case.outcome - setting - seen
    term = summed([*(Observed(at, ()) for at in sorted(idle)), term], idle)
    roles = [case.network.positions(own) for own in (treatment, given, outcome)]
    scope = graph.scope if isinstance(graph, BayesianNetwork) else ()
    return Estimand(case.network.variables, conditional(term, case.outcome) if seen else term, roles, scope)


class _Search:
    """In the graph of the observed variables. Those with a hidden common cause are `confounded`."""

    def __init__(self, case: Causes) -> None:
        self.case, self.order = case, [at for at in case.network.topological_order if at not in case.hidden]
        self.parents: list[set[int]] = [set() for _ in case.network.nodes]
        self.sources: list[set[int]] = [set() for _ in case.network.nodes]  # hidden, and by hidden paths
        self.touched: dict[int, list[int]] = {}
        for at in case.network.topological_order:
            for parent in case.network.parent_positions[at]:
                self.parents[at] |= self.parents[parent] if parent in case.hidden else {parent}
                self.sources[at] |= self.sources[parent] | {parent} if parent in case.hidden else set()
            for source in () if at in case.hidden else self.sources[at]:
                self.touched.setdefault(source, []).append(at)

    def effect(
        self, outcome: set[int], setting: set[int], scope: set[int], parts: dict[int, Term] | None, depth: int
    ) -> Term:
        """The distribution of `scope` is the product of `parts`, one for each variable; or else the observed one."""
        if depth > _MOST_DEPTH:
            raise TooLarge(f"the formula for this effect is nested over {_MOST_DEPTH} deep")
        kept = self.ancestors(outcome, scope)
        whole = None if parts is None else summed(parts.values(), scope - kept)
        # The parts still multiply to the distribution if all that is dropped comes after all that is kept.
        intact = parts is not None and all(free(parts[at]).isdisjoint(scope - kept) for at in kept)
        setting = (setting & kept) | (kept - self.ancestors(outcome, kept - setting))

        def conditionals(members: set[int]) -> dict[int, Term]:
            found, before = dict[int, Term](), set[int]()
            for at in (at for at in self.order if at in kept):
                before.add(at)
                if at in members and whole is None:
                    district = self.district(at, before)
                    near = district.union(*(self.parents[own] for own in district)) - {at}
                    found[at] = Observed(at, tuple(sorted(near)))
                elif at in members and whole is not None and parts is not None:
                    found[at] = parts[at] if intact else conditional(summed([whole], kept - before), [at])
            return found

        terms, left = list[Term](), kept - setting
        while left:
            piece = self.district(min(left), kept - setting)
            left, around = left - piece, self.district(min(piece), kept)
            if piece == around:
                terms += conditionals(piece).values()
            elif self.ancestors(piece, kept) != kept:
                terms.append(
                    self.effect(piece, kept - piece, kept, None if whole is None else conditionals(kept), depth + 1)
                )
            elif around != kept:
                terms.append(self.effect(piece, around - piece, around, conditionals(around), depth + 1))
            else:
                raise self.hedge(piece, kept)
        return summed(terms, kept - setting - outcome)

    def ancestors(self, members: set[int], scope: set[int]) -> set[int]:
        return ancestors([own & scope for own in self.parents], members)

    def district(self, member: int, scope: set[int]) -> set[int]:
        found, frontier, crossed = {member}, [member], set[int]()
        while frontier:
            crossed |= (sources := self.sources[frontier.pop()] - crossed)
            frontier += (more := {at for source in sources for at in self.touched[source] if at in scope} - found)
            found |= more
        return found

    def hedge(self, piece: set[int], scope: set[int]) -> NotIdentifiable:
        def names(positions: Iterable[int]) -> str:
            return listing(self.case.network.variables[at] for at in sorted(positions))

        sources = [source for source, members in self.touched.items() if len(scope.intersection(members)) > 1]
        return NotIdentifiable(
            f"the effect of {names(self.case.treatment)} on {names(self.case.outcome)} is not identifiable: nothing "
            f"observed tells what {names(scope - piece)} does to {names(piece)} from what the hidden {names(sources)} "
            "does to both. It takes an experiment, or more variables observed."
        )
