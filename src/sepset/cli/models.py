"""Commands about a model itself: `info` and `convert`."""

import dataclasses
from typing import Any

import click

import sepset
from sepset.cli.options import json_option, limit_options, load_network, model_argument, read_names
from sepset.cli.output import notice, print_json, print_table, printable


@click.command()
@model_argument
@click.option(
    "--observed", multiple=True, metavar="NAME", help="Cost the plan with this variable observed. Repeatable."
)
@json_option
@limit_options
def info(model_path: str, observed: tuple[str, ...], as_json: bool, **limits: Any) -> None:
    """A model's variables, and what all its marginals would cost."""
    model = load_network(model_path)
    plan = sepset.plan(model, read_names(model, observed), **limits)
    links: dict[Any, Any]
    if isinstance(model, sepset.BayesianNetwork):
        relation, links = "parents", {name: model.parents(name) for name in model.variables}
    else:
        relation, links = (
            "neighbours",
            {n: sorted(near, key=model.position) for n, near in sepset.moral_graph(model).items()},
        )
    if as_json:
        variables = [{"name": name, "states": model.states(name), relation: links[name]} for name in links]
        kind = type(model).__name__
        print_json({"kind": kind, "name": model.name, "variables": variables, "plan": dataclasses.asdict(plan)})
        return
    click.echo(f"{printable(repr(model)[1:-1])}\n")
    rows = [
        [name, ", ".join(map(str, model.states(name))) or "(continuous)", ", ".join(map(str, links[name]))]
        for name in links
    ]
    print_table(["variable", "states", relation], rows)
    click.echo(f"\n{click.style('plan for all marginals', bold=True)}\n{plan}")


@click.command()
@model_argument
@click.argument("output")
@json_option
def convert(model_path: str, output: str, as_json: bool) -> None:
    """Save a model in the format that OUTPUT's ending names: .json, .bif or .uai."""
    model = load_network(model_path)
    losses = save_network(model, output, quietly=as_json)
    if as_json:
        print_json({"output": output, "variables": len(model.variables), "not_kept": losses})


def save_network(model: Any, output: str, quietly: bool = False) -> list[str]:
    """Returns what the format could not hold, which reading the file back shows."""
    from sepset.runtime.files import extension

    sepset.save(model, output)
    saved = model if extension(output) == ".json" else sepset.load(output)
    losses = []
    if saved.scope != model.scope:
        losses.append("the labels, their types or the bins")
    if list(map(type, getattr(saved, "nodes", ()))) != list(map(type, getattr(model, "nodes", ()))):
        losses.append("noisy and deterministic nodes other than as whole tables")
    if losses and not quietly:
        notice(f"{output} does not keep {', nor '.join(losses)}; .json keeps everything")
    return losses
