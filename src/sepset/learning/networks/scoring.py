"""The scores of sets of variables, from complete rows in memory or on a cluster. Only counts and moments move."""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from sepset.learning.moments import Moments
from sepset.learning.networks.sample import Rows, Sample
from sepset.learning.networks.statistics import cells_of_rows
from sepset.learning.partitions import Partitions
from sepset.learning.structure.cache import Cache, listed_sets
from sepset.learning.structure.counting import Packed, count_sets, packed, weight_unit
from sepset.learning.structure.discrete import LIKELIHOOD, Criterion, count_and_score, score_counts
from sepset.learning.structure.gaussian import Spread, score_spread
from sepset.learning.structure.rules import cell_count
from sepset.runtime.arrays import Flags, Floats, Ints
from sepset.runtime.compilation import undispatched
from sepset.runtime.memory import require_memory
from sepset.runtime.threads import parallel_map, spans, thread_count

_SENT_COUNTS = 2**22
_KEPT_SPREADS = 2**25  # cells
_SHARED_NANOSECONDS, _PAUSE_NANOSECONDS = 3e5, 3e7
_ROUNDING = 1e-10  # of a score, for each row

_count_and_score, _score_spread = undispatched(count_and_score), undispatched(score_spread)


class CellLimits(NamedTuple):
    """The most cells of a set's table."""

    counted: int
    scored: int  # a larger set scores -inf
    switches: int  # of a set with continuous variables


class Scores:
    """`parts` are the sample's rows, or completions of them."""

    def __init__(
        self,
        sample: Sample,
        parts: Partitions[Rows],
        kind: int,
        sample_size: float,
        arc_penalty: float,
        limits: CellLimits,
    ) -> None:
        self._parts, self._cards, self.limits, weight = parts, sample.cards, limits, sample.summary.weight
        self._states, self._continuous = int(self._cards.sum()), len(sample.scope.continuous)
        require_memory(16 * self._states * limits.counted, "counting the largest family")
        self._criterion = Criterion(kind, max(weight, 1.0), sample_size, limits.scored)
        self._price = 0.0 if kind == LIKELIHOOD else math.log(self._criterion.rows) / 2
        self._spreads: dict[tuple[int, ...], Spread] = {}
        if len(self._cards):
            self._packed = parts.map(
                functools.partial(_packed, self._cards, weight_unit(*sample.summary.weight_range))
            ).kept(0)
            self._local = None if parts.lazy else self._packed.collect(lambda rows: rows)[0]
        scorer = self._discrete
        if self._continuous:
            scorer = self._mixed if len(self._cards) else self._gaussian
        tolerance = _ROUNDING * max(weight, 1e3) * (1e3 if self._continuous else 1.0)
        self.cache = Cache(len(sample.scope.scope), scorer, tolerance, arc_penalty)

    def needless_arcs(self, copies: Flags) -> Flags:
        """Those of a constant; and all of a variable that merely relabels an earlier one, but for the arc from that.

        Such a copy could stand in for the original anywhere, at the same score. Only `copies` are looked at for that.
        """
        needless = np.zeros((self.cache.variables,) * 2, np.bool_)
        totals = np.split(self._counts([()]), self._cards.cumsum()[:-1]) if len(self._cards) else []
        alike: dict[bytes, list[int]] = {}
        for variable, counts in enumerate(totals):
            if np.count_nonzero(counts) < 2:
                needless[variable] = needless[:, variable] = True
            elif copies[variable]:
                alike.setdefault(np.sort(counts).tobytes(), []).append(variable)
        for group in alike.values():
            while len(group) > 1:
                original, *others = group
                tables = np.split(
                    self._counts([(original,)]).reshape(-1, self._states), self._cards.cumsum()[:-1], axis=1
                )
                group = [other for other in others if np.count_nonzero(tables[other]) > np.count_nonzero(totals[other])]
                for copy in set(others) - set(group):
                    needless[copy] = needless[:, copy] = True
                    needless[copy, original] = False
        return needless

    def _counts(self, sets: list[tuple[int, ...]]) -> Floats:
        members = listed_sets(sets, max(map(len, sets)) + 1)
        return self._packed.sum(functools.partial(_counted, members, sum(map(self._cells, sets)) * self._states))

    def _cells(self, variables: Iterable[int]) -> int:
        return cell_count(self._cards, variables)

    def _discrete(self, members: Ints, changes: Floats) -> None:
        if (rows := self._local) is None:
            return self._on_cluster(members, changes)
        each = 1.5 * len(rows.digits) * (len(rows.bits) + 0.5) + 20 * self._states
        if each * len(members) < _SHARED_NANOSECONDS:
            return _count_and_score(self._criterion, rows, members, changes)
        size = min(_PAUSE_NANOSECONDS / each, len(members) / (2 * thread_count()))
        parallel_map(
            lambda some: _count_and_score(self._criterion, rows, members[some], changes[some]),
            spans(len(members), max(int(size), 1)),
        )
        return None

    def _on_cluster(self, members: Ints, changes: Floats) -> None:
        sets = [tuple(listed[1 : listed[0] + 1]) for listed in members.tolist()]
        batches = np.cumsum(list(map(self._cells, sets))) * self._states // _SENT_COUNTS
        cuts = [0, *(np.flatnonzero(np.diff(batches)) + 1).tolist(), len(sets)]
        for some in map(slice, cuts, cuts[1:]):
            score_counts(self._criterion, self._cards, members[some], self._counts(sets[some]), changes[some])

    def _gaussian(self, members: Ints, changes: Floats) -> None:
        if not self._spreads:
            self._fetch_spreads([()])
        _score_spread(self._spreads[()], members, 0, changes, np.empty(len(members)))

    def _mixed(self, members: Ints, changes: Floats) -> None:
        """f is that of the set's discrete variables, plus that of the others given them."""
        first, groups = len(self._cards), dict[tuple[int, ...], list[int]]()
        for number, listed in enumerate(members.tolist()):
            groups.setdefault(tuple(v for v in listed[1 : listed[0] + 1] if v < first), []).append(number)
        discrete = np.empty((len(groups), first))
        self._discrete(listed_sets(groups, members.shape[1]), discrete)
        for (switches, numbers), own_changes in zip(groups.items(), discrete, strict=True):
            sets, rows = members[numbers], np.full((len(numbers), changes.shape[1]), -math.inf)
            rows[:, :first] = own_changes
            if self._cells(switches) <= self.limits.switches:
                self._add_continuous(switches, sets, rows)
            changes[numbers] = rows

    def _add_continuous(self, switches: tuple[int, ...], sets: Ints, changes: Floats) -> None:
        first, mixed = len(self._cards), sets[:, 0] > len(switches)
        others = {v: tuple(sorted({*switches} ^ {v})) for v in range(first if mixed.any() else 0)}
        others = {variable: other for variable, other in others.items() if self._cells(other) <= self.limits.switches}
        self._fetch_spreads([switches, *others.values()])
        own, theirs = np.empty(len(sets)), np.full((first, len(sets)), -math.inf)
        _score_spread(self._spreads[switches], sets, first, changes, own)
        for variable, other in others.items():
            _score_spread(self._spreads[other], sets, first, changes[:0], theirs[variable])
        changes[mixed, :first] += (theirs - own).T[mixed]

    def _fetch_spreads(self, wanted: list[tuple[int, ...]]) -> None:
        if fresh := [switches for switches in wanted if switches not in self._spreads]:
            if sum(spread.covariances.size for spread in self._spreads.values()) > _KEPT_SPREADS:
                self._spreads = {switches: self._spreads[switches] for switches in wanted if switches not in fresh}
            found = self._parts.sum(functools.partial(_moments_by_switches, self._cards, fresh))
            self._spreads |= {
                switches: Spread.of(each, self._price) for switches, each in zip(fresh, found, strict=True)
            }


def _packed(cards: Ints, unit: float, rows: Rows) -> Packed:
    rows = rows._replace(values=rows.values[:0], weights=np.round(rows.weights / unit) * unit).merged()
    return packed(rows.codes, rows.weights, cards)


def _counted(members: Ints, size: int, rows: Packed) -> Floats:
    counts = np.empty(size)
    count_sets(rows, members, counts)
    return counts


def _moments_by_switches(cards: Ints, wanted: list[tuple[int, ...]], rows: Rows) -> Any:
    """An array of objects, which add up one by one."""
    found = np.empty(len(wanted), object)
    for place, switches in enumerate(wanted):
        cells, count = cells_of_rows(rows.codes, cards, switches), cell_count(cards, switches)
        found[place] = Moments.of(rows.values, np.arange(len(rows.values)), rows.weights, cells, count)
    return found
