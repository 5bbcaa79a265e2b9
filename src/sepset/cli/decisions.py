"""Commands for acting: `decide`, and `next` for what to find out first."""

from typing import Any

import click

import sepset
from sepset.cli.options import (
    evidence_options,
    json_option,
    limit_options,
    load_model,
    model_argument,
    read_evidence,
    read_names,
    table_file,
)
from sepset.cli.output import notice, print_json, print_table, printable
from sepset.cli.tables import answers, check_rows_output, deliver, row_options
from sepset.runtime.errors import DataError, listing

_SHOWN_CASES = 200

loss_option = click.option(
    "--loss",
    metavar="FILE",
    help="A table with a row for each action and a column for each state. [default: 1 if wrong]",
)
_order_option = click.option(
    "--order", multiple=True, metavar="NAMES", help="Of decisions that the arcs leave in no order."
)


@click.command()
@model_argument
@evidence_options
@_order_option
@click.option("--policy", "policy_path", metavar="FILE", help="Give the value of this policy, as --json prints one.")
@click.option("-t", "--target", metavar="NAME", help="In a network: the variable that the loss depends on.")
@loss_option
@click.option("--quantile", type=float, metavar="SHARE", help="For a number; --loss may also be squared or absolute.")
@click.option("--reject", type=float, metavar="COST", help="Of taking no action.")
@click.option("--rows", "rows_path", metavar="FILE", help="Decide for each row of a table.")
@row_options
@json_option
@limit_options
def decide(
    model_path: str,
    findings: tuple[str, ...],
    evidence_file: str | None,
    order: tuple[str, ...],
    policy_path: str | None,
    target: str | None,
    rows_path: str | None,
    output: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """An influence diagram's best policy, or the action of least expected loss under a network."""
    decimal, keep = options["decimal"], options.pop("keep")
    model, table = load_model(model_path), table_file(rows_path, options)
    faults = {key: options.pop(key) for key in ("on_unknown", "on_impossible")}
    if not rows_path:
        _refuse("goes with --rows", output=output, keep=keep)
    evidence, choosing = (
        read_evidence(model, findings, evidence_file),
        {key: options.pop(key) for key in ("loss", "quantile", "reject")},
    )
    if isinstance(model, sepset.InfluenceDiagram):
        _refuse("is for a network; a diagram has its own utilities", target=target, rows=rows_path, **choosing)
        options["order"] = read_names(model, order) or None
        if policy_path is None:
            return _print_solution(sepset.solve(model, evidence, **options), as_json)
        value = sepset.expected_utility(model, _read_policy(model, policy_path), evidence, **options)
        return print_json({"expected_utility": value}) if as_json else click.echo(f"expected utility {value:.10g}")
    _refuse("is for an influence diagram", order=order, policy=policy_path)
    if target is None:
        raise click.UsageError("a network needs --target")
    loss_path, choosing["loss"] = choosing["loss"], read_loss(choosing["loss"], model.variable(target), decimal)
    if rows_path:
        _refuse("does not go with --rows; put it in a column", evidence=evidence or None)
        check_rows_output(output, model_path, rows_path, loss_path or model_path)
        options |= choosing | faults | {"target": target}
        return deliver(
            answers(model, table, keep, lambda frame: sepset.best_actions(model, frame, **options)), output, as_json
        )
    choice = sepset.best_action(
        sepset.marginals(model, evidence, [target], method="exact", **options)[target], **choosing
    )
    if as_json:
        return print_json(choice._asdict() | {"risks": [{"action": own, "risk": x} for own, x in choice.risks.items()]})
    if choice.risks:
        print_table(["action", "expected loss"], [[own, f"{risk:.6g}"] for own, risk in choice.risks.items()], [1])
    action = f"{choice.action:.6g}" if isinstance(choice.action, float) else printable(choice.action)
    return click.echo(
        f"{chr(10) * bool(choice.risks)}{'reject' if choice.rejected else f'best: {action}'}, at a risk of "
        f"{choice.risk:.6g}"
    )


def _refuse(cause: str, **given: Any) -> None:
    if name := next((name for name, own in given.items() if own is not None and own != ()), None):
        raise click.UsageError(f"--{name} {cause}")


@click.command("next")
@model_argument
@evidence_options
@click.option("-t", "--target", metavar="NAME", help="In a network: the variable to learn about.")
@click.option("-c", "--candidate", "candidates", multiple=True, metavar="NAME", help="Repeatable. [default: all]")
@click.option("--cost", "costs", multiple=True, metavar="NAME=COST", help="In utility, or in bits. Repeatable.")
@click.option("--before", metavar="DECISION", help="When it is seen. [default: as early as it can be]")
@_order_option
@json_option
@limit_options
def next_observation(
    model_path: str,
    findings: tuple[str, ...],
    evidence_file: str | None,
    target: str | None,
    candidates: tuple[str, ...],
    costs: tuple[str, ...],
    before: str | None,
    order: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """What to observe next: by its value in an influence diagram, or by what it says of a target."""
    model = load_model(model_path)
    evidence, names = read_evidence(model, findings, evidence_file), read_names(model, candidates) or None
    try:
        options["costs"] = {name: float(cost) for name, cost in (text.rsplit("=", 1) for text in costs)}
    except ValueError:
        raise click.UsageError("a cost is written NAME=NUMBER") from None
    if isinstance(model, sepset.InfluenceDiagram) and target is None:
        options |= {"before": before, "order": read_names(model, order) or None}
        unit, found = "utility", sepset.value_of_information(model, names, evidence, **options)
    elif isinstance(model, sepset.InfluenceDiagram) or target is None or before or order:
        raise click.UsageError("a network needs --target; --before and --order are for a diagram, which takes none")
    else:
        unit, found = "bits", sepset.most_informative(model, target, evidence, names, **options)
    if as_json:
        return print_json({"unit": unit, "observations": [own._asdict() for own in found]})
    columns = 4 if costs else 2
    rows = [[own.variable, *(f"{x:.4g}" for x in own[1:columns])] for own in found]
    return print_table(["variable", unit, "cost", "net"][:columns], rows, range(1, 4))


def read_loss(path: str | None, variable: "sepset.Variable", decimal: str | None = None) -> Any:
    if path is None or path in ("squared", "absolute"):
        return path
    import pandas as pd

    from sepset.data.column import Column
    from sepset.data.frames import read_column
    from sepset.data.kinds import wrapped
    from sepset.runtime.files import naming

    pieces = list(sepset.TableFile(path, decimal=decimal).frames(variable.index))
    with naming(path):
        frame = wrapped(pd.concat(pieces))
        columns = [Column(frame, at) for at in range(len(frame.names))]
        states = [own for own in columns if variable.index.matches(own.name, loose=True)]
        others = [own for own in columns if own not in states and any(map(str.strip, map(str, own.cells.in_use())))]
        if not others or len(states) != len(variable):
            raise DataError(f"a loss table needs a column of actions, and one for each state of {variable.name!r}")
        actions, *unused = sorted(others, key=lambda own: own.numbers()[1] is None)
        if unused:
            notice(f"the actions are the column {actions.name!r}; {listing(own.name for own in unused)} is not used")
        losses = [read_column(own, sepset.Continuous(str(own.name)), "error", "") for own in states]
        return pd.DataFrame(losses, [own.name for own in states], [str(x).strip() for x in actions.cells.to_list()]).T


def _print_solution(solution: Any, as_json: bool) -> None:
    import itertools

    if as_json:
        rules = [
            {
                "decision": name,
                "options": rule.variable.states,
                "parents": [parent.name for parent in rule.parents],
                "cases": [{"states": case, "choice": choice, "worths": worths} for case, choice, worths in rule.rows()],
            }
            for name, rule in solution.policy.items()
        ]
        return print_json({"expected_utility": solution.expected_utility, "policy": rules})
    for name, rule in solution.policy.items():
        header = [
            *(parent.name for parent in rule.parents),
            f"-> {name}",
            *(f"worth of {own}" for own in rule.variable.states),
        ]
        rows = [
            [*case, choice, *(f"{x:.6g}" for x in own)]
            for case, choice, own in itertools.islice(rule.rows(), _SHOWN_CASES)
        ]
        print_table(header, rows, range(len(rule.parents) + 1, len(header)))
        click.echo()
        if (count := int((~rule.impossible).sum())) > _SHOWN_CASES:
            notice(f"showing {_SHOWN_CASES} of the {count:,} cases of {name!r}; --json has them all")
    return click.echo(f"expected utility {solution.expected_utility:.10g}")


def _read_policy(model: "sepset.InfluenceDiagram", path: str) -> dict[Any, Any]:
    """A case that is not listed, as the impossible ones are not, gets the first choice."""
    from sepset.formats.native import parse_json
    from sepset.runtime.files import naming, read_text

    with naming(path):
        document = parse_json(read_text(path, DataError), DataError)
        try:
            entries = [
                (model.variable(own["decision"]), [model.variable(name) for name in own["parents"]], own["cases"])
                for own in document["policy"]
            ]
            tables = [{tuple(case["states"]): case["choice"] for case in cases} for _, _, cases in entries]
        except (KeyError, TypeError) as error:
            raise DataError(f"this is no policy as decide --json prints one: {error}") from None
        return {
            variable.name: sepset.Deterministic(variable, table | {...: variable.states[0]}, parents)
            for (variable, parents, _), table in zip(entries, tables, strict=True)
        }
