"""From an estimator's `family` argument and a look at the data, the family of each column."""

import collections
import dataclasses
import inspect
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sepset.data.cells import column_index, column_position
from sepset.data.estimator_input import Columns
from sepset.data.numerals import spell_numbers
from sepset.data.states import states_of, symbols_of
from sepset.families import (
    BUILT_IN,
    Categorical,
    Dirichlet,
    ExponentialFamily,
    Gaussian,
    Multinomial,
    MultivariateGaussian,
)
from sepset.learning.layout import Block, Layout
from sepset.model.labels import Label
from sepset.model.variable import Variable
from sepset.runtime.errors import DataError, listing
from sepset.runtime.sparse import is_sparse

_AUTO = "auto"
_MANY_LABELS = 50
_UNIQUE_SHARE = 0.7  # of its cells; a column with more distinct labels holds ids or free text

_Request = tuple[Any, Sequence[int]]  # a family, "auto" or None, and its columns


@dataclasses.dataclass
class Survey:
    """What the choice needs to know of a table's part."""

    length: int
    width: int
    names: list[Label] | None
    labels: dict[int, collections.Counter[Any]]  # of the columns that may hold labels
    declared: set[int]  # the columns whose type is categorical


def survey_of(table: Columns, family: Any) -> Survey:
    labels: dict[int, collections.Counter[Any]] = {}
    numeric = table.is_matrix_of_numbers
    for wanted, columns in _requests(family, table.names, table.width):
        if _is(wanted, Categorical) or (wanted is _AUTO and not numeric):
            labels |= {
                at: table.cells(at).counts() for at in columns if wanted is not _AUTO or not table.is_numeric(at)
            }
    if is_sparse(table.matrix) and not takes_sparse_rows(family):
        raise DataError("a sparse X needs one family of counts, such as family='multinomial'; or else X.toarray()")
    return Survey(table.length, table.width, table.names, labels, set(filter(table.is_categorical, labels)))


def choose_layout(surveys: Sequence[Survey], family: Any, correlated: bool, verbatim: bool = False) -> Layout:
    """With `correlated`, all Gaussian columns make up one vector. A batch of members has a block of its own.

    With `verbatim`, a column that is said to be categorical has a state for each distinct cell, even ' ' or '?'.
    """
    layout = Layout(surveys[0].names, surveys[0].width, [], {})
    scalars: dict[Any, Block] = {}
    for wanted, columns in _requests(family, layout.names, layout.width):
        for chosen, own in _resolved(wanted, columns, surveys, layout, verbatim):
            member = member_for(chosen, len(own))
            if member.support.rank or member.batch_shape:
                layout.blocks.append(Block(member, own))
            else:
                key = type(member), *member.settings.values()
                scalars[key] = Block(member, [*scalars[key].columns, *own] if key in scalars else own)
    for block in scalars.values():
        columns = block.columns if isinstance(block.columns, range) else sorted(block.columns)
        joined = correlated and type(block.family) is Gaussian
        layout.blocks.append(Block(MultivariateGaussian.standard(len(columns)) if joined else block.family, columns))
    if not layout.blocks:
        raise DataError("no column is left to model")
    return layout


def checked_family(given: Any) -> Any:
    """A family's class or member, from that or its name."""
    if isinstance(given, str) and given.lower() in BUILT_IN:
        return BUILT_IN[given.lower()]
    if _is(given, ExponentialFamily):
        return given
    advice = f"The names are {listing(BUILT_IN, most=len(BUILT_IN))}."
    raise DataError(f"{given!r} is no family: give a class from sepset.families, a member, or a name. {advice}")


def takes_sparse_rows(family: Any) -> bool:
    return getattr(BUILT_IN.get(family.lower()) if isinstance(family, str) else family, "takes_sparse_rows", False)


def _requests(family: Any, names: list[Label] | None, width: int) -> list[_Request]:
    def checked(given: Any) -> Any:
        return None if given is None else _AUTO if given == _AUTO else checked_family(given)

    if isinstance(family, list | tuple):
        if len(family) != width:
            raise DataError(f"family lists {len(family)} families, but X has {width} columns")
        return [(checked(given), [column]) for column, given in enumerate(family)]
    if not isinstance(family, Mapping):
        return [(checked(family), range(width))]
    index = column_index(names, width)
    requests: list[_Request] = [
        (checked(given), [column_position(index, name) for name in (key if isinstance(key, tuple) else [key])])
        for key, given in family.items()
    ]
    named = collections.Counter(column for _, columns in requests for column in columns)
    if twice := [column if names is None else names[column] for column, count in named.items() if count > 1]:
        raise DataError(f"family names the column {listing(twice)} more than once")
    return [*requests, (_AUTO, [column for column in range(width) if column not in named])]


def _resolved(
    wanted: Any, columns: Sequence[int], surveys: Sequence[Survey], layout: Layout, verbatim: bool
) -> Iterator[_Request]:
    """Columns of labels get their variable in `layout`, and a family over the positions of its states."""
    if wanted is None or not columns:
        return
    if not (_is(wanted, Categorical) or (wanted is _AUTO and any(survey.labels for survey in surveys))):
        yield Gaussian if wanted is _AUTO else wanted, columns
        return
    for column in columns:
        counts_of = [survey.labels[column] for survey in surveys if column in survey.labels]
        cells: collections.Counter[Any] = collections.Counter()
        for part in counts_of:
            cells.update(part)
        title, guessed = f"column {layout.name(column)!r}", wanted is _AUTO and column not in surveys[0].declared
        if guessed and (not counts_of or spell_numbers(cells)):
            yield Gaussian, [column]
        elif guessed and len(cells) > max(_MANY_LABELS, _UNIQUE_SHARE * cells.total()):
            warnings.warn(f"{title} is left out: most of its labels occur only once", stacklevel=5)
        else:
            given = isinstance(wanted, Categorical)
            read = symbols_of if verbatim and wanted is not _AUTO else states_of
            states = wanted.states if given else read(cells, title)
            if not states:
                raise DataError(f"{title} is empty; drop it, or give it the family None")
            layout.variables[column] = Variable(layout.name(column), states)
            yield Categorical(wanted.probabilities if given else None, range(len(states))), [column]


def member_for(family: Any, width: int) -> ExponentialFamily:
    """Any member with the family's settings. A vector's length is that of its columns."""
    if family is Multinomial:
        return Multinomial(1, np.full(width, 1 / width), any_total=True)
    if family is Dirichlet:
        return Dirichlet(np.ones(width))
    if family is MultivariateGaussian:
        return MultivariateGaussian.standard(width)
    if family is Categorical:
        return Categorical(states=range(width))
    member: ExponentialFamily = family if isinstance(family, ExponentialFamily) else family._for_data(None)
    if getattr(member.support, "length", width) != width:
        raise DataError(f"{member.family_name} takes {member.support}, but is given {width} columns")
    return member


def _is(given: Any, family: type) -> bool:
    return isinstance(given, family) or (inspect.isclass(given) and issubclass(given, family))
