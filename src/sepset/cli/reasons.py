"""Commands about what lies behind an answer: `why`, `sensitivity` and `effect`."""

import dataclasses
import itertools
from collections.abc import Set
from typing import Any

import click

import sepset
from sepset.cli.decisions import loss_option, read_loss
from sepset.cli.options import (
    evidence_options,
    json_option,
    limit_options,
    load_network,
    model_argument,
    read_evidence,
    read_names,
    read_target,
    table_file,
    table_options,
)
from sepset.cli.output import finite, print_json, print_table, printable
from sepset.runtime.errors import DataError

_target_option = click.option(
    "-t", "--target", required=True, metavar="NAME[=STATE]", help="[default state: the most probable]"
)


@click.command()
@model_argument
@_target_option
@evidence_options
@json_option
@limit_options
def why(
    model_path: str, target: str, findings: tuple[str, ...], evidence_file: str | None, as_json: bool, **limits: Any
) -> None:
    """What each finding does to a posterior, and whether the findings conflict."""
    model = load_network(model_path)
    evidence = read_evidence(model, findings, evidence_file)
    name, state = read_target(model, target, evidence)
    found = sepset.why(model, name, evidence, state=state, **limits)
    if as_json:
        return print_json(found._asdict() | {"findings": [finite(own._asdict()) for own in found.findings]})
    click.echo(f"P({printable(name)}={printable(found.state)}) goes from {found.prior:.4f} to {found.posterior:.4f}\n")
    rows = [
        [own.variable, f"{own.without:.4f}", f"{own.alone:.4f}", f"{own.weight:+z.3f}", f"{own.conflict:+z.3f}"]
        for own in found.findings
    ]
    print_table(["finding", "without it", "alone", "log-odds", "conflict"], rows, range(1, 5))
    return click.echo(f"\nconflict {found.conflict:+z.3f}; above 0, the findings are rarer together than by chance")


@click.command()
@model_argument
@_target_option
@evidence_options
@click.option("-n", "--count", default=10, type=click.IntRange(1), metavar="N", help="Of parameters. [default: 10]")
@click.option("--flip", is_flag=True, help="The smallest changes that change the best action.")
@loss_option
@json_option
@limit_options
def sensitivity(
    model_path: str,
    target: str,
    findings: tuple[str, ...],
    evidence_file: str | None,
    count: int,
    flip: bool,
    loss: str | None,
    as_json: bool,
    **limits: Any,
) -> None:
    """The parameters that a posterior depends on most."""
    model: Any = load_network(model_path)
    evidence = read_evidence(model, findings, evidence_file)
    name, state = read_target(model, target, evidence)
    if flip or loss:
        flips = sepset.smallest_flips(model, name, evidence, read_loss(loss, model.variable(name)), count, **limits)
        if as_json:
            return print_json({"flips": [own._asdict() | {"parameter": _entry(own.parameter)} for own in flips]})
        rows = [
            [own.parameter, f"{own.parameter.value:.4g}", f"{own.threshold:.4g}", own.instead_of, own.action]
            for own in flips
        ]
        header = ["parameter", "value", "threshold", "best now", "then"]
        return print_table(header, rows, [1, 2]) if rows else click.echo("no one parameter can change the best action")
    found = sepset.sensitivity(model, name, state, evidence, **limits)
    curves = found.largest(count)
    if as_json:
        entries = [_entry(own.parameter) | {"derivative": own.derivative, "growth": own.growth} for own in curves]
        return print_json({"probability": found.probability, "parameters": entries})
    click.echo(f"P({printable(found.question)}) = {found.probability:.4g}\n")
    rows = [[own.parameter, f"{own.parameter.value:.4g}", f"{own.derivative:+.4g}"] for own in curves]
    return print_table(["parameter", "value", "derivative"], rows, [1, 2])


@click.command()
@model_argument
@click.option("-x", "--treatment", required=True, metavar="NAME")
@click.option("-y", "--outcome", required=True, metavar="NAME")
@evidence_options
@click.option("--hidden", multiple=True, metavar="NAME", help="Use only the others, by a formula. Repeatable.")
@click.option(
    "--rows", "rows_path", metavar="FILE", help="Take only the arcs from the model, and the numbers from a table."
)
@table_options
@json_option
@limit_options
def effect(
    model_path: str,
    treatment: str,
    outcome: str,
    findings: tuple[str, ...],
    evidence_file: str | None,
    hidden: tuple[str, ...],
    rows_path: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """The outcome's distribution under each setting of the treatment, and how that follows from observations."""
    model: Any = load_network(model_path)
    evidence, table = read_evidence(model, findings, evidence_file), table_file(rows_path, options)
    (treatment, outcome), unseen = read_names(model, [treatment, outcome]), read_names(model, hidden)
    # A set or a likelihood weighs several states, so their joint effect must be identified.
    soft = {name: own for name, own in evidence.items() if isinstance(own, Set | sepset.Likelihood)}
    hard = {name: own for name, own in evidence.items() if name not in soft}
    estimand = sepset.identify(model, treatment, [outcome, *soft], unseen, list(hard))
    if rows_path:
        from sepset.analysis.interventions import warn_of_directions

        warn_of_directions(model, treatment)
        factor = estimand.evaluate(table).given(hard)
        settings, columns, values = factor.scope[0].states, factor.scope[1].states, _weighted(factor, soft)
    else:
        found = sepset.effect(model, treatment, outcome, evidence, **options)
        settings, columns = tuple(found), model.states(outcome) or ("mean", "std")
        values = [list(own.values()) if own.variable.states else [own.mean, own.std] for own in found.values()]
    doors = {"back": sepset.backdoor_set, "front": sepset.frontdoor_set}
    sets = {door: None if evidence else find(model, treatment, outcome, unseen) for door, find in doors.items()}
    listed = {f"{door}door": None if own is None else sorted(own, key=model.position) for door, own in sets.items()}
    if as_json:
        entries = [{"setting": setting, "outcome": own} for setting, own in zip(settings, values, strict=True)]
        return print_json({"columns": columns, "effects": entries, "formula": str(estimand), **listed})
    rows = [[setting, *(f"{x:.4g}" for x in own)] for setting, own in zip(settings, values, strict=True)]
    rows += [
        [f"{setting} less {settings[0]}", *(f"{x - first:+z.4g}" for x, first in zip(own, values[0], strict=True))]
        for setting, own in itertools.islice(zip(settings, values, strict=True), 1, None)
    ]
    header = [f"do({treatment})", *(f"{outcome}{'=' if model.states(outcome) else ' '}{own}" for own in columns)]
    print_table(header, rows, range(1, len(header)))
    click.echo(f"\n{printable(estimand)}")
    for door, names in listed.items():
        if names is not None:
            click.echo(f"{door.replace('door', '-door')} set: {printable(', '.join(map(str, names))) or 'empty'}")
    return None


def _weighted(factor: Any, findings: dict[Any, Any]) -> Any:
    """The outcome's shares under each setting, given findings on the factor's last variables."""
    from sepset.inference.evidence import weights_of

    values = factor.values
    for variable, finding in zip(factor.scope[:1:-1], reversed(findings.values()), strict=True):
        values = values @ weights_of(variable, finding)
    if not (totals := values.sum(axis=1, keepdims=True)).all():
        raise DataError("the evidence never occurs under one of the settings")
    return (values / totals).tolist()


def _entry(parameter: Any) -> dict[str, Any]:
    return dataclasses.asdict(parameter) | {"given": [[name, state] for name, state in parameter.given.items()]}
