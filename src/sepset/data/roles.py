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
from sepset.data.numerals import MISSING_MARKS, doubt_about, is_code, numbers_of
from sepset.data.states import states_of
from sepset.data.survey import Survey
from sepset.model.labels import Label
from sepset.model.variable import Continuous, Name, Variable
from sepset.runtime.errors import DataError, ModelError, listing

AUTO, LABELS, BINS, GAUSSIAN, IGNORE = ROLES = ("auto", "labels", "bins", "gaussian", "ignore")

_NEEDED = "needed"  # as AUTO, but never left out
_FEW_WHOLE_NUMBERS, _FEW_NUMBERS, _HANDFUL = 20, 10, 5
_MANY_LABELS = 250
_SPARSEST_IDS = 5  # the range of ids over their number, as in a part drawn from a numbered table
_NEVER_LABELS = {"#n/a", "nan", "<na>"}
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|index|no|nr)\.?$|^(#|id[\W_]|unnamed))|[a-z](Id|ID|No)$")
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?|\d\d?\.?[- ][^\W\d]{3,9}\.?[- ]\d\d(\d\d)?"
    r"|[^\W\d]{3,9}\.? \d\d?, \d{4})([ T]\d\d?:.*)?"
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
        spelt = survey.as_numbers() if survey.numbers or any(map(_has_digit, cells)) else survey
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
        and any(map(_has_digit, used))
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
    words = {cell.casefold() for cell in cells if type(cell) is str and cell == cell.strip()} - MISSING_MARKS
    return len(words) == len(cells) and (survey.declared or not _has_digit("".join(words)))


def _has_digit(cell: object) -> bool:
    return any(map(str.isdigit, str(cell)))


def _mostly_numbers(measured: Histogram, spelt: Survey) -> bool:
    """Among many numbers, a few other texts are mistakes. They are named when the column is read."""
    if any(map(is_code, spelt.cells)):
        return False
    doubtful = [cell for cell in spelt.cells if doubt_about(cell)]
    others = spelt.crowded + spelt.cells.total() - sum(spelt.cells[cell] for cell in doubtful)
    if not others:
        return bool(measured.total or doubtful)
    return measured.distinct + len(doubtful) > _FEW_WHOLE_NUMBERS and 4 * others < measured.total + len(doubtful)


def _are_levels(measured: Histogram) -> bool:
    if measured.whole:
        return measured.distinct <= max(min(_FEW_WHOLE_NUMBERS, measured.total / 2), _HANDFUL)
    return measured.distinct <= max(min(_FEW_NUMBERS, measured.total / 4), 1)


def _are_ids(name: Name, measured: Histogram) -> bool:
    if not measured.whole or measured.distinct <= _HANDFUL:
        return False
    unique = not measured.repeats and (measured.shift or measured.distinct == measured.total)
    if _ID_NAME.search(str(name)) and (unique or str(name).lower().endswith("id")) and not _are_levels(measured):
        return True
    span = measured.highs[-1] - measured.lows[0] + 1
    return bool(unique and span <= measured.total * (_SPARSEST_IDS if measured.total > 2 * _FEW_WHOLE_NUMBERS else 1))


def _binned(name: Name, measured: Histogram, bins: int | None = None) -> Variable:
    """By default the bins grow with the fifth root of the rows: four for a thousand, and ten from 100,000 on."""
    return Variable.binned(name, measured.edges(bins or min(max(round(measured.total**0.2), 2), 10)))


def _labelled(name: Name, cells: Mapping[Any, int], survey: Survey) -> Role:
    texts = [cell for cell in cells if isinstance(cell, str)]
    marks = [text for text in texts if text.strip().casefold() in MISSING_MARKS]
    spelt = _spelt_numbers([cell for cell in cells if cell not in marks], survey)
    dropped = [mark for mark in marks if spelt or mark.strip().casefold() in _NEVER_LABELS]
    labels: collections.Counter[Any] = collections.Counter()
    for cell, count in cells.items():
        labels[None if cell in dropped else spelt.get(cell, cell)] += count
    states = states_of(labels, f"column {name!r}", quietly=True)
    if not any(count for label, count in labels.items() if label is not None and str(label).strip() not in ("", "?")):
        return Role(name, None, "it is empty")
    if survey.declared and set(states) <= set(cells):
        states = [cell for cell in cells if cell in states]
    notes = []
    if merged := sorted({text.strip() for text in texts if text not in marks and text not in spelt} - set(states)):
        notes.append(f"{listing(merged, 4)} merged with the commonest spelling")
    words = collections.Counter(state.casefold() for state in states if isinstance(state, str))
    if apart := [state for state in states if isinstance(state, str) and words[state.casefold()] > 1]:
        notes.append(f"{listing(apart, 4)} kept apart, as letter case may carry meaning")
    if kept := [state for state in states if isinstance(state, str) and state.casefold() in MISSING_MARKS]:
        notes.append(f"{listing(kept)} kept as a label, unless listed as missing")
    return Role(name, Variable(name, states), "; ".join(notes))


def _spelt_numbers(cells: list[Any], survey: Survey) -> dict[Any, Label]:
    """The number of each cell, if all are numbers: a file's 1 and 1.0 are then one state, as in a frame."""
    cells = [cell for cell in cells if cell is not None]
    if survey.declared or not all(map(_has_digit, cells)) or any(map(is_code, cells)):
        return {}
    spelt = numbers_of(cells, survey.decimal)
    if not all(number is not None and math.isfinite(number) for number in spelt):
        return {}
    whole = all(number == int(number) for number in spelt if number is not None)
    return {
        cell: int(number) if whole else float(number)
        for cell, number in zip(cells, spelt, strict=True)
        if number is not None
    }
