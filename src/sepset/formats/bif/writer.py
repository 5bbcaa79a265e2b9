"""A Bayesian network as BIF, in bnlearn's layout, with quotes only round labels that need them."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from sepset.formats.numbers import format_rows
from sepset.formats.spelling import ONE_LINE, check_kind, spelt, table_of
from sepset.runtime.errors import warn

_PLAIN = re.compile(r"[\w.+-]+")


def write(model: Any) -> Iterator[str]:
    check_kind(model, "BIF", "BayesianNetwork")
    names = _spellings(model.variables, "the names of the variables")
    states = [_spellings(variable.states, f"the states of {variable.name!r}") for variable in model.scope]
    if odd := next((text for own in (names, *states) for text in own if "," in text), None):
        warn(f"pyAgrum and pgmpy cannot read a label such as {odd} from BIF; for them, save the model as .bifxml")
    yield f"network {_spellings([model.name or 'unknown'], 'the name of the network')[0]} {{\n}}\n"
    for own, name, labels in zip(model.variables, names, states, strict=True):
        yield f"variable {name} {{\n  type discrete [ {len(labels)} ] {{ {', '.join(labels)} }};\n"
        if own in model.places:
            yield '  property position = "({:.0f}, {:.0f})";\n'.format(*model.places[own])
        yield "}\n"
    for name, node, parents in zip(names, model.nodes, model.parent_positions, strict=True):
        given = " | " + ", ".join(names[parent] for parent in parents) if parents else ""
        yield f"probability ( {name}{given} ) {{\n"
        rows = format_rows(table_of(node, "BIF"), ", ")
        for case, row in zip(itertools.product(*(states[parent] for parent in parents)), rows, strict=True):
            yield f"  ({', '.join(case)}) {row};\n" if parents else f"  table {row};\n"
        yield "}\n"


def _spellings(labels: Sequence[object], role: str) -> list[str]:
    return [text if _PLAIN.fullmatch(text) else f'"{text}"' for text in spelt(labels, role, "BIF", ONE_LINE)]
