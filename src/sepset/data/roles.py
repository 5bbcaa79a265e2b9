"""What becomes of each column of a table: labels, bins, a Gaussian variable, or nothing."""

import collections
import dataclasses
import math
import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sepset.data.cells import column_index, column_position
from sepset.data.histogram import Histogram
from sepset.data.levels import levels_of
from sepset.data.numerals import MISSING_MARKS, doubt_about, has_digit, is_code
from sepset.data.survey import Survey
from sepset.model.labels import visible
from sepset.model.variable import Continuous, Name, Variable
from sepset.runtime.errors import DataError, ModelError, listing

AUTO, LABELS, BINS, GAUSSIAN, IGNORE = ROLES = ("auto", "labels", "bins", "gaussian", "ignore")
EMPTY = "it is empty"

_NEEDED = "needed"  # as AUTO, but never left out
_FEW_WHOLE_NUMBERS, _FEW_NUMBERS, _HANDFUL = 20, 10, 5
_MANY_LABELS = 250
_SPARSEST_IDS = 5  # the range of ids over their number, as in a part drawn from a numbered table
_ID_NAME = re.compile(
    r"(?i)(id|[\W_](key|no|nr|number)\.?|phone|identifier)$|^((key|no|nr|index)\.?$|#|id[\W_]|unnamed)"
)
_SURE_ID_NAME = re.compile(r"(?i:(^|[\W_])id)$|[a-z](Id|ID)$")  # these may recur
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?|\d\d?\.?[- ][^\W\d]{3,9}\.?[- ]\d\d(\d\d)?"
    r"|[^\W\d]{3,9}\.? \d\d?, \d{4})([ T]\d\d?:.*)?|\d\d?:\d\d(:[\d.]+)?( ?[AaPp][Mm])?"
)


@dataclasses.dataclass(frozen=True)
class Role:
    """`variable` is None for a column that is left out. The `note` says why, or what was done to its cells."""

    column: Name
    variable: Variable | None
    note: str = ""
    guessed: bool = True

    @property
    def kind(self) -> str:
        if self.variable is None:
            return "left out"
        return GAUSSIAN if not self.variable.states else BINS if self.variable.edges else LABELS


def checked_wishes(columns: Mapping[Any, Any] | None, names: Sequence[Name], needed: Iterable[Name] = ()) -> list[Any]:
    """What the user wants of each column."""
    if not isinstance(columns, Mapping | None):
        raise DataError(f"columns must map names to choices, as in {{'age': 'gaussian'}}, not be {columns!r}")
    wishes: list[Any] = [AUTO] * len(names)
    index = column_index(names)
    for name, wish in [*((name, _NEEDED) for name in needed), *(columns or {}).items()]:
        place = column_position(index, name)
        counted = isinstance(wish, numbers.Integral) and not isinstance(wish, bool) and int(wish) >= 2
        if isinstance(wish, str) and wish.lower() in (*ROLES, _NEEDED):
            wish = wish.lower()
        elif not (counted or isinstance(wish, Variable) or (isinstance(wish, Iterable) and not isinstance(wish, str))):
            raise DataError(
                f"the choice for the column {name!r} must be one of {listing(ROLES)}, a number of bins from 2, "
                f"a list of cuts between bins, or a Variable, not {wish!r}"
            )
        wishes[place] = wish if isinstance(wish, str | numbers.Integral | Variable) else list(wish)
    return wishes


def choose_roles(
    names: Sequence[Name], surveys: Sequence[Survey], wishes: Sequence[Any], continuous: str
) -> list[Role]:
    """`continuous` says what measurements become. With "auto" they are Gaussian if the table has nothing else."""
    if continuous not in (AUTO, BINS, GAUSSIAN):
        raise DataError(f"continuous must be one of {listing((AUTO, BINS, GAUSSIAN))}, not {continuous!r}")
    found = list(map(_role_or_measurements, names, surveys, wishes))
    discrete = any(isinstance(role, Role) and role.variable is not None and len(role.variable) > 1 for role in found)
    gaussian = continuous == GAUSSIAN or (continuous == AUTO and not discrete)
    return [
        role if isinstance(role, Role) else Role(name, Continuous(name) if gaussian else _binned(name, role))
        for name, role in zip(names, found, strict=True)
    ]


def _role_or_measurements(name: Name, survey: Survey, wish: Any) -> Role | Histogram:
    if wish not in (AUTO, _NEEDED):
        return _wished(name, survey, wish)
    role = _guessed(name, survey)
    if wish == _NEEDED and isinstance(role, Role) and role.variable is None:
        raise DataError(
            f"the column {name!r} is needed, but {role.note}. To use it all the same, set its choice (columns)."
        )
    return role


def _wished(name: Name, survey: Survey, wish: Any) -> Role:
    if isinstance(wish, Variable):
        if wish.name != name:
            raise DataError(f"the choice for the column {name!r} is a variable with another name, {wish.name!r}")
        return Role(name, wish, guessed=False)
    if isinstance(wish, list):
        try:
            cuts = [cut for cut in map(float, wish) if not math.isinf(cut)]
            return Role(name, Variable.binned(name, [-math.inf, *cuts, math.inf]), guessed=False)
        except (TypeError, ValueError, ModelError):
            raise DataError(f"the cuts for the column {name!r} must be rising numbers, not {wish!r}") from None
    if wish == IGNORE:
        return Role(name, None, "as asked", guessed=False)
    if wish == LABELS:
        role = _labelled(name, survey.cells, survey)
        if role.variable is None:
            raise DataError(f"the column {name!r} has no labels")
        return dataclasses.replace(role, guessed=False)
    measured = survey.as_numbers().numbers
    if not (measured and measured.total):
        raise DataError(f"the column {name!r} has no numbers")
    variable = Continuous(name) if wish == GAUSSIAN else _binned(name, measured, None if wish == BINS else int(wish))
    return Role(name, variable, guessed=False)


def _guessed(name: Name, survey: Survey) -> Role | Histogram:
    if survey.unusable:
        return Role(name, None, f"it holds {survey.unusable}")
    cells = survey.cells
    if _are_tidy_labels(survey):
        return Role(name, Variable(name, cells if survey.declared else sorted(cells)))
    if survey.numbers or len(cells) > _FEW_NUMBERS or not survey.declared:
        spelt = survey.as_numbers() if survey.numbers or any(map(has_digit, cells)) else survey
        if (measured := spelt.numbers) and _mostly_numbers(measured, spelt):
            tallied = survey.weighted and measured.whole and measured.distinct <= _FEW_WHOLE_NUMBERS
            if not tallied and _are_ids(name, measured):
                return Role(name, None, "it holds ids")
            if spelt.cells or not (tallied or _are_levels(measured)):
                return measured
        if survey.numbers and not survey.numbers.shift:
            cells = cells + collections.Counter(
                dict(zip(survey.numbers.lows.tolist(), survey.numbers.counts.tolist(), strict=True))
            )
        elif survey.numbers:
            return Role(name, None, "it holds ids or free text")
    used = [cell for cell, count in cells.items() if count and cell is not None and str(cell).strip() not in ("", "?")]
    present = sum(cells[cell] for cell in used)
    if (
        used
        and all(_DATE.fullmatch(str(cell).strip()) or str(cell).casefold() in MISSING_MARKS for cell in used)
        and any(map(has_digit, used))
    ):
        return Role(name, None, "it holds dates or times")
    if (
        survey.crowded
        or len(used) > max(_FEW_WHOLE_NUMBERS, present / 2)
        or (len(used) == present > _HANDFUL and not survey.weighted)
    ):
        return Role(name, None, "it holds ids or free text")
    if len(used) > max(_MANY_LABELS, math.sqrt(present)):
        return Role(name, None, f"it has {len(used):,} different labels")
    return _labelled(name, +cells if len(cells) > _MANY_LABELS else cells, survey)


def _are_tidy_labels(survey: Survey) -> bool:
    """The usual case, to which none of the other rules apply."""
    cells = survey.cells
    if survey.numbers or not 0 < len(cells) <= _FEW_NUMBERS or cells.total() <= 2 * len(cells):
        return False
    words = {cell.casefold() for cell in cells if type(cell) is str and cell == visible(cell)} - MISSING_MARKS
    return len(words) == len(cells) and (survey.declared or not has_digit("".join(words)))


def _mostly_numbers(measured: Histogram, spelt: Survey) -> bool:
    """Among many numbers, a few other texts are mistakes. They are named when the column is read."""
    if any(map(is_code, spelt.cells)):
        return False
    doubtful = [cell for cell in spelt.cells if doubt_about(cell)]
    others = spelt.crowded + spelt.cells.total() - sum(spelt.cells[cell] for cell in doubtful)
    if not others:
        return bool(measured.total or doubtful)
    share = 1 if len(spelt.cells) - len(doubtful) <= 2 else 10  # one or two texts are marks, however common
    return measured.distinct + len(doubtful) > _FEW_WHOLE_NUMBERS and share * others < measured.total + len(doubtful)


def _are_levels(measured: Histogram) -> bool:
    if measured.whole:
        return measured.distinct <= max(min(_FEW_WHOLE_NUMBERS, measured.total / 2), _HANDFUL)
    return measured.distinct <= max(min(_FEW_NUMBERS, measured.total / 4), 1)


def _are_ids(name: Name, measured: Histogram) -> bool:
    if not measured.whole or measured.distinct <= _HANDFUL:
        return False
    unique = not measured.repeats and (measured.shift or measured.distinct == measured.total)
    if measured.distinct > _FEW_WHOLE_NUMBERS and (_ID_NAME if unique else _SURE_ID_NAME).search(str(name)):
        return True
    span = measured.highs[-1] - measured.lows[0] + 1
    return bool(unique and span <= measured.total * (_SPARSEST_IDS if measured.total > 2 * _FEW_WHOLE_NUMBERS else 1))


def _binned(name: Name, measured: Histogram, bins: int | None = None) -> Variable:
    """By default the bins grow with the fifth root of the rows: four for a thousand, and ten from 100,000 on."""
    return Variable.binned(name, measured.edges(bins or min(max(round(measured.total**0.2), 2), 10)))


def _labelled(name: Name, cells: Mapping[Any, int], survey: Survey) -> Role:
    states, notes = levels_of(name, cells, survey)
    return Role(name, Variable(name, states), "; ".join(notes)) if states else Role(name, None, EMPTY)
