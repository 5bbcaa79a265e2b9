"""Commands that make a model from a table: `learn` and `fit`."""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click

import sepset
from sepset.cli.models import save_network
from sepset.cli.options import Command, all_of, check_output, json_option, load_network, table_file, table_options
from sepset.cli.output import notice, print_json, print_table, printable
from sepset.runtime.errors import ColumnNotice, DataError

_METHODS = ["orders", "hill-climb", "chow-liu", "tan", "pc", "exact", "markov"]


def _arc_option(flag: str, name: str, text: str) -> Callable[[Command], Command]:
    return click.option(flag, name, nargs=2, multiple=True, metavar="PARENT CHILD", help=f"{text} Repeatable.")


_shared_options = all_of(
    click.option("-o", "--output", metavar="MODEL", help="Where to save it. Only .json keeps everything."),
    click.option(
        "-c",
        "--column",
        "choices",
        multiple=True,
        metavar="NAME=CHOICE",
        help="labels, bins, gaussian, ignore, a number of bins, or cuts as in 18,65 or 18,. Repeatable.",
    ),
    click.option(
        "--continuous",
        type=click.Choice(["auto", "bins", "gaussian"], case_sensitive=False),
        help="What measurements become. [default: Gaussian if the table has nothing else]",
    ),
    click.option("--missing", multiple=True, metavar="TEXT", help="A further mark of a missing cell. Repeatable."),
    click.option(
        "--on-unknown",
        type=click.Choice(["error", "missing"]),
        help="'missing' takes a cell that does not fit as empty.",
    ),
    click.option("--weights", metavar="COLUMN", help="How many rows each row stands for."),
    table_options,
    click.option(
        "--prior", type=click.Choice(["uniform", "bdeu", "k2", "none"], case_sensitive=False), help="[default: uniform]"
    ),
    click.option("--prior-weight", type=float, metavar="ROWS", help="[default: 1]"),
    click.option("--max-iter", type=int, metavar="N", help="Steps of EM. [default: 500]"),
    click.option("--seed", type=click.IntRange(0), metavar="N", help="[default: 0]"),
    json_option,
)


@click.command()
@click.argument("table_path", metavar="TABLE")
@click.option("--method", type=click.Choice(_METHODS, case_sensitive=False), help="[default: orders]")
@click.option(
    "--score",
    type=click.Choice(["bic", "bdeu", "qnml"], case_sensitive=False),
    help="[default: qNML, with a price on arcs]",
)
@_arc_option("--require", "required", "An arc that must be there.")
@_arc_option("--forbid", "forbidden", "An arc that must not.")
@click.option(
    "--tier",
    "tiers",
    multiple=True,
    metavar="NAMES",
    help="Columns between commas. No arc leads to an earlier tier. Repeatable.",
)
@click.option("--max-parents", type=int, metavar="N")
@click.option("--time-limit", type=float, metavar="SECONDS", help="For the search.")
@click.option("--effort", type=float, metavar="TIMES", help="Search so many times as long. [default: 1]")
@click.option(
    "--query-time", type=float, metavar="SECONDS", help="What all marginals may take. [default: 0.1 for orders]"
)
@click.option("-t", "--target", metavar="NAME", help="The class, for tan.")
@click.option("--alpha", type=float, metavar="LEVEL", help="Of the tests, for pc. [default: 0.05]")
@click.option("--sample-size", type=float, metavar="ROWS", help="The equivalent one, for bdeu. [default: 1]")
@click.option("--l1", type=float, metavar="PENALTY", help="On edges, for markov.")
@click.option("--bootstrap", type=click.IntRange(1), metavar="N", help="Show how often N resamples give each arc.")
@click.option(
    "--folds", type=click.IntRange(2), metavar="K", help="Show the log-likelihood in K-fold cross-validation."
)
@_shared_options
def learn(
    table_path: str, output: str | None, as_json: bool, bootstrap: int | None, folds: int | None, **given: Any
) -> None:
    """A network from a CSV, TSV, Excel or Parquet file, as it is."""
    from sepset.learning.networks.learning import learner_for
    from sepset.runtime.random import generator_for

    _check_model_output(output, table_path)
    table, options = table_file(table_path, given), _options(given)
    options["tiers"] = [tier.split(",") for tier in options.get("tiers", ())]
    generator = generator_for(options.get("seed", 0))
    with _without_column_notices():
        learner = learner_for(table, options)
    model, strengths, held_out = learner.network(learner.sample, generator), None, None
    _save(model, output)
    if bootstrap or folds:
        from sepset.learning.networks.validation import confidence_of, held_out_scores

        if bootstrap:
            strengths = {frozenset(row[:2]): row[2] for row in confidence_of(learner, bootstrap, generator).to_numpy()}
        if folds:
            held_out = float(held_out_scores(learner, folds, generator).mean())
    _show(model, output, as_json, True, strengths, held_out)


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="[MODEL] TABLE")
@_arc_option("--arc", "arcs", "An arc, in place of a MODEL.")
@click.option(
    "--latent",
    multiple=True,
    metavar="NAME=STATES",
    help="A variable of the arcs with no column, and its number of states. Repeatable.",
)
@click.option("--update", is_flag=True, help="Add the rows to those that MODEL was fitted to.")
@click.option("--experience", type=float, metavar="ROWS", help="With --update: how many rows MODEL is worth.")
@_shared_options
def fit(
    paths: tuple[str, ...],
    arcs: Sequence[tuple[str, str]],
    update: bool,
    output: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """New parameters for MODEL's structure, or for some arcs, from a table file."""
    if len(paths) != 2 - bool(arcs):
        raise click.UsageError("give a MODEL and a TABLE, or --arc and a TABLE")
    _check_model_output(output, paths[-1])
    table, options = table_file(paths[-1], given), _options(given)
    if "latent" in options:
        options["latent"] = {name: _choice(states) for name, states in map(_assignment, options["latent"])}
    unused = (
        options.keys() - {"experience", "max_iter", "weights", "missing", "on_unknown"}
        if update
        else options.keys() & {"experience"}
    )
    if unused or (update and arcs):
        raise click.UsageError(
            f"--{min(unused, default='arc').replace('_', '-')} does not go {'with' if update else 'without'} --update"
        )
    structure: Any = arcs or load_network(paths[0])
    with _without_column_notices():
        model = sepset.update(structure, table, **options) if update else sepset.fit(structure, table, **options)
    _save(model, output)
    _show(model, output, as_json)


@contextlib.contextmanager
def _without_column_notices() -> Iterator[None]:
    """The report tells of every column."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the column ", ColumnNotice)
        yield


def _check_model_output(output: str | None, table_path: str) -> None:
    """Before the work, not after it."""
    from sepset.store import format_of

    if output is not None:
        check_output(output, table_path)
        format_of(output)


def _options(given: dict[str, Any]) -> dict[str, Any]:
    """The arguments that the user set, as the library takes them."""
    options = {name: value for name, value in given.items() if value not in (None, ())}
    if "choices" in options:
        options["columns"] = {name: _choice(text) for name, text in map(_assignment, options.pop("choices"))}
    return options | ({"prior": None} if options.get("prior") == "none" else {})


def _assignment(text: str) -> tuple[str, str]:
    name, mark, value = text.rpartition("=")
    if not mark:
        raise DataError(f"{text!r} must be written NAME=CHOICE")
    return name.strip(), value.strip()


def _choice(text: str) -> Any:
    return int(text) if text.isdecimal() else [cut for cut in text.split(",") if cut.strip()] if "," in text else text


def _save(model: Any, output: str | None) -> None:
    if output is None:
        notice("the model is not saved; -o MODEL.json does that")
    else:
        save_network(model, output)


def _show(
    model: Any,
    output: str | None,
    as_json: bool,
    with_links: bool = False,
    strengths: dict[frozenset[Any], float] | None = None,
    held_out: float | None = None,
) -> None:
    """An arc that the data could as well have the other way round is shown as such."""
    directed, report = isinstance(model, sepset.BayesianNetwork), model.report
    pairs = model.arcs if directed else [factor.variables for factor in model.factors if len(factor.scope) == 2]
    compelled = sepset.equivalence_class(model).arcs if directed else frozenset()
    links = [
        {"from": pair[0], "to": pair[1], "compelled": pair in compelled}
        | ({} if strengths is None else {"strength": strengths.get(frozenset(pair), 0.0)})
        for pair in pairs
    ]
    if as_json:
        checks = {} if held_out is None else {"held_out_log_likelihood": held_out}
        return print_json(
            {"output": output, **dataclasses.asdict(report), "arcs" if directed else "edges": links, **checks}
        )
    header, *rows = report.table()
    print_table(header, rows, numeric=[2])
    if with_links and links:
        click.echo()
        marks = ("-->", "--?") if directed else ("---", "---")
        rows = [
            [
                link["from"],
                marks[not link["compelled"]],
                link["to"],
                *([f"{link['strength']:.2f}"] if strengths else []),
            ]
            for link in links
        ]
        print_table(["from", "", "to", *["strength"] * bool(strengths)], rows)
        if directed and len(compelled) < len(links):
            click.echo("--? marks an arc whose direction the data cannot tell")
    click.echo(f"\n{printable(repr(model)[1:-1])}\n{report.outcome()}")
    if held_out is not None:
        click.echo(f"held-out log-likelihood: {held_out:.4f} a row")
    return None
