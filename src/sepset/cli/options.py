"""Arguments that several commands take, and evidence as it is typed."""

import errno
import os
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

import sepset
from sepset.runtime.errors import DataError, UnknownLabel

if TYPE_CHECKING:
    from sepset.model.networks import Network
    from sepset.model.variable import Variable

Command = TypeVar("Command", bound=Callable[..., None])

_SIZE = re.compile(r"(\d+\.?\d*(?:e\d+)?)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)


def _bytes(text: str) -> float:
    match = _SIZE.fullmatch(str(text).strip())
    if match is None:
        raise click.BadParameter(f"{text!r} is not a size such as 500MB or 2GiB")
    return float(match[1]) * float((1024 if match[3] else 1000) ** " kmgt".index((match[2] or " ").lower()))


def all_of(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


model_argument = click.argument("model_path", metavar="MODEL")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
evidence_options = all_of(
    click.option(
        "-e",
        "--evidence",
        "findings",
        multiple=True,
        metavar="NAME=STATE",
        help="A finding. NAME=A,B means one of these states, and NAME=A:0.8,B:0.2 is a likelihood. Repeatable.",
    ),
    click.option("--evidence-file", metavar="FILE", help="Findings from a UAI .evid file or a .json object."),
)
limit_options = all_of(
    click.option(
        "--max-memory", type=_bytes, metavar="SIZE", help="As in 500MB. [default: a quarter of the machine's]"
    ),
    click.option(
        "--time-limit",
        type=float,
        metavar="SECONDS",
        help="Approximate a query or an explanation that would take longer; refuse other jobs. [default: refuse "
        "past 600]",
    ),
)
table_options = all_of(
    click.option("--separator", metavar="CHARACTER", help="Between cells; 'tab' for a tab. [default: found]"),
    click.option("--header", type=click.IntRange(0), metavar="LINE", help="Of the names; 0 for none. [default: found]"),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark. [default: found]"),
    click.option("--encoding", metavar="NAME", help="As in cp1251. [default: UTF-8, UTF-16 or Windows-1252]"),
    click.option("--sheet", metavar="NAME", help="Of a spreadsheet. [default: the first]"),
)


def table_file(path: str | None, options: dict[str, Any]) -> Any:
    """The `table_options` are taken out of `options`. With no path there is no table, and pandas is not loaded."""
    given = {name: options.pop(name) for name in ("separator", "header", "decimal", "encoding", "sheet")}
    if given["separator"] in ("tab", "\\t"):
        given["separator"] = "\t"
    return None if path is None else sepset.TableFile(path, **given)


def check_output(path: str, *inputs: str) -> None:
    from sepset.runtime.files import same_file

    if any(same_file(path, other) for other in inputs):
        raise DataError(f"{path} is an input, and would be lost; write to another file")
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)


def read_evidence(model: "Network", findings: Sequence[str], path: str | None) -> dict[Any, Any]:
    """Evidence by the model's own names."""
    pairs = [] if path is None else [(model.variable(n), x) for n, x in sepset.load_evidence(path).items()]
    evidence = {}
    for variable, value in [*pairs, *(_finding(model, text) for text in findings)]:
        if variable.name in evidence:
            raise DataError(f"the evidence names {variable.name!r} twice; for either state, write NAME=A,B")
        evidence[variable.name] = value
    return evidence


def read_names(model: "Network", words: Sequence[str]) -> list[Any]:
    """Variables, given one by one or between commas."""
    names = (name for word in words for name in ([word] if model.index.matches(word) else word.split(",")))
    return [model.variable(name if model.index.matches(name) else name.strip()).name for name in names]


def _finding(model: "Network", text: str) -> tuple["Variable", Any]:
    """Names and states may hold '=' themselves, so each one is tried."""
    splits = [(text[:at].strip(), text[at + 1 :].strip()) for at, mark in enumerate(text) if mark == "="]
    if not splits:
        raise DataError(f"a finding is written NAME=STATE, not {text!r}")
    name, value = next((split for split in splits if model.index.matches(split[0])), splits[0])
    variable = model.variable(name)
    if isinstance(variable, sepset.Continuous):
        return variable, variable.number(value)
    try:
        return variable, variable.states[variable.position(value)]
    except UnknownLabel:
        if "," not in value:
            raise
    parts = _between_commas(variable, value)
    if not all(":" in part and not variable.index.matches(part) for part in parts):
        if variable.edges is not None and not all(map(variable.index.matches, parts)):
            raise DataError(f"{text!r} is ambiguous: write decimals with a point, and several bins by their labels")
        return variable, set(parts)
    weights = dict(part.rsplit(":", 1) for part in parts)
    if len(weights) < len(parts):
        raise DataError(f"{text!r} gives a state two weights")
    return variable, sepset.Likelihood(weights)  # type: ignore[arg-type]


def _between_commas(variable: "Variable", text: str) -> list[str]:
    """Two pieces stay together where they make a label, as in '[0, 18)', with or without a weight."""
    parts: list[str] = []
    for piece in text.split(","):
        joined = f"{parts[-1]},{piece}".strip() if parts else ""
        if parts and (joined in variable.index.exact or joined.rpartition(":")[0] in variable.index.exact):
            parts[-1] = joined
        else:
            parts.append(piece)
    return [part.strip() for part in parts]


def read_target(model: "Network", text: str, evidence: dict[Any, Any]) -> tuple[Any, Any]:
    """A variable and a state: by default, its most probable."""
    if "=" in text and not model.index.matches(text):
        variable, state = _finding(model, text)
        return variable.name, state
    if not (variable := model.variable(text)).states:
        raise DataError(f"the target must have states, and {variable.name!r} is continuous")
    posterior = sepset.marginals(model, evidence, [variable.name])[variable.name]
    return variable.name, max(posterior, key=posterior.__getitem__)


def load_model(path: str) -> "sepset.BayesianNetwork | sepset.MarkovNetwork | sepset.InfluenceDiagram":
    if not isinstance(
        model := sepset.load(path), sepset.BayesianNetwork | sepset.MarkovNetwork | sepset.InfluenceDiagram
    ):
        raise sepset.ModelError(f"{path} holds a {type(model).__name__}, and this command takes a network")
    return model


def load_network(path: str) -> "sepset.BayesianNetwork | sepset.MarkovNetwork":
    if isinstance(model := load_model(path), sepset.InfluenceDiagram):
        raise sepset.ModelError(f"{path} holds an influence diagram, and this command takes a network; try decide")
    return model


def method_options(methods: Sequence[str]) -> Callable[[Command], Command]:
    return all_of(
        click.option("--method", type=click.Choice(["exact", *methods]), help="[default: the best for --time-limit]"),
        click.option("--seed", type=click.IntRange(0), help="For an approximate answer."),
    )
