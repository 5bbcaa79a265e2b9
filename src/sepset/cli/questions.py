"""Commands about one case: `query` and `explain`."""

import contextlib
import itertools
import math
from typing import TYPE_CHECKING, Any

import click

import sepset
from sepset.cli.options import (
    evidence_options,
    json_option,
    limit_options,
    load_network,
    method_options,
    model_argument,
    read_evidence,
    read_names,
)
from sepset.cli.output import finite, keyed_by_text, notice, print_json, print_table, probability_cells
from sepset.inference.approximate.methods import FOR_MARGINALS, FOR_MAXIMA
from sepset.runtime import clock
from sepset.runtime.errors import TooLarge

if TYPE_CHECKING:
    from sepset.model.networks import Network

_TOTAL_SECONDS = 10.0


@click.command()
@model_argument
@evidence_options
@click.option("-t", "--target", "targets", multiple=True, metavar="NAME", help="Repeatable. [default: all unobserved]")
@click.option(
    "--do", "settings", multiple=True, metavar="NAME=STATE", help="Set a variable by an intervention. Repeatable."
)
@click.option("--joint", is_flag=True, help="One table over all targets together.")
@click.option("--uai", type=click.Choice(["MAR", "PR"], case_sensitive=False), help="Print a UAI result file.")
@json_option
@limit_options
@method_options(FOR_MARGINALS)
@click.option("--draws", type=click.IntRange(1000), metavar="N", help="For a method that samples.")
def query(
    model_path: str,
    findings: tuple[str, ...],
    evidence_file: str | None,
    targets: tuple[str, ...],
    settings: tuple[str, ...],
    joint: bool,
    uai: str | None,
    as_json: bool,
    **limits: Any,
) -> None:
    """Posterior probabilities, given evidence."""
    if joint and not targets:
        raise click.UsageError("--joint needs targets")
    if uai and (targets or as_json):
        raise click.UsageError("--uai covers all variables, and goes with neither --target nor --json")
    model = _load(model_path, bool(uai))
    evidence, names = read_evidence(model, findings, evidence_file), read_names(model, targets)
    if settings:
        model = sepset.do(model, read_evidence(model, settings, None))  # type: ignore[arg-type]
    if uai == "PR":
        if not (found := sepset.log_partition(model, evidence, **limits)).exact:
            notice(f"ln Z is {found!r}")
        _print_result("PR", found / math.log(10))
        return
    if joint:
        (_print_joint if model.states(names[0]) else _print_density)(
            sepset.joint(model, names, evidence, **_only_exact(limits, "--joint")), as_json
        )
        return
    start, posterior = (
        clock.now(),
        sepset.marginals(model, evidence, model.variables if uai else names or None, **limits),
    )
    errors: Any = {} if posterior.exact else posterior.errors or {}
    if not posterior.exact:
        settled = "settled" if posterior.diagnostics["converged"] else "did NOT settle"
        largest = max((max(own.values()) for own in errors.values()), default=None)
        error = "has no estimate of its error" if largest is None else f"its largest estimated error is {largest:.2g}"
        notice(f"these marginals are approximate: {posterior.method} {settled}, and {error}")
    if uai:
        _print_result("MAR", list(posterior.values()))
        return
    key, total = _log_total(model, evidence, limits, start, wanted=posterior.exact)
    if as_json:
        marginals = keyed_by_text((name, keyed_by_text(_entries(each))) for name, each in posterior.items())
        method = {"exact": posterior.exact, "method": posterior.method, **finite(posterior.diagnostics)}
        method |= (
            {"errors": keyed_by_text((name, keyed_by_text(own.items())) for name, own in errors.items())}
            if errors
            else {}
        )
        print_json({"marginals": marginals, key: total, **method})
        return
    rows = [
        ["" if number else name, state, *(probability_cells(value) if model.states(name) else (f"{value:.6g}", ""))]
        for name, distribution in posterior.items()
        for number, (state, value) in enumerate(_entries(distribution))
    ]
    print_table(["variable", "state", "value" if model.continuous else "probability", ""], rows, numeric=[2])
    if total is not None and key == "log_partition":
        click.echo(f"\nln Z = {total:.6g}")
    elif total is not None and evidence and not any(isinstance(x, sepset.Likelihood) for x in evidence.values()):
        measure = "P(evidence)" if all(map(model.states, evidence)) else "density of the evidence"
        click.echo(f"\n{measure} = {math.exp(total):.4g}" if abs(total) < 700 else f"\nln {measure} = {total:.6g}")


def _entries(posterior: Any) -> list[tuple[Any, float]]:
    """Each state with its probability, or what sums up a density."""
    if posterior.variable.states:
        return list(posterior.items())
    low, high = posterior.quantile([0.025, 0.975]).tolist()
    return [("mean", posterior.mean), ("std", posterior.std), ("2.5%", low), ("97.5%", high)]


def _print_density(density: Any, as_json: bool) -> None:
    names, means, rows = density.variables, density.mean.tolist(), density.covariance.tolist()
    if as_json:
        return print_json({"variables": names, "mean": means, "covariance": rows, "exact": True})
    cells = [
        [name, *(f"{value:.6g}" for value in [mean, *row])] for name, mean, row in zip(names, means, rows, strict=True)
    ]
    return print_table(["variable", "mean", *(f"cov {name}" for name in names)], cells, range(1, len(names) + 2))


def _print_joint(table: Any, as_json: bool) -> None:
    cases = itertools.product(*(variable.states for variable in table.scope))
    cells = zip(cases, table.values.ravel().tolist(), strict=True)
    if as_json:
        entries = [{"states": states, "probability": probability} for states, probability in cells]
        print_json({"variables": table.variables, "joint": entries, "exact": True})
    else:
        rows = [[*states, *probability_cells(probability)] for states, probability in cells]
        print_table([*table.variables, "probability", ""], rows, numeric=[len(table.scope)])


@click.command()
@model_argument
@evidence_options
@click.option("-k", "--top", default=1, type=click.IntRange(1), metavar="K", help="How many. [default: 1]")
@click.option("--over", multiple=True, metavar="NAME", help="Assign only these, and sum the others out. Repeatable.")
@click.option("--query-file", metavar="FILE", help="The variables for --over, from a UAI .query file.")
@click.option("--uai", is_flag=True, help="Print a UAI result file: MAP, or MMAP with --over.")
@json_option
@limit_options
@method_options(FOR_MAXIMA)
def explain(
    model_path: str,
    findings: tuple[str, ...],
    evidence_file: str | None,
    top: int,
    over: tuple[str, ...],
    query_file: str | None,
    uai: bool,
    as_json: bool,
    **limits: Any,
) -> None:
    """The most probable explanations of the evidence."""
    if uai and (top > 1 or as_json):
        raise click.UsageError("--uai holds one explanation, and goes with neither --top nor --json")
    model = _load(model_path, uai)
    evidence, names = read_evidence(model, findings, evidence_file), read_names(model, over)
    names += [] if query_file is None else sepset.load_query(query_file)
    marginal = bool(over) or query_file is not None
    start, asked = clock.now(), names if marginal else model.variables if uai else None
    if top > 1:
        found = sepset.top_k(model, evidence, top, over=asked, **_only_exact(limits, "--top"))
    else:
        found = [sepset.most_probable(model, evidence, asked, **limits)]
    if not (best := found[0]).exact:
        bound = f"no other's ln score is over {best.gap:.4g} higher" if best.gap < math.inf else "has no bound"
        notice(f"this explanation may not be the best: it comes from {best.method}, and {bound}")
    if uai:
        states = {model.position(name): model.variable(name).position(x) for name, x in found[0].assignment.items()}
        return _print_result("MMAP" if marginal else "MAP", states)
    _, total = _log_total(model, evidence, limits, start, wanted=best.exact and all(map(model.states, best.assignment)))
    chances = [None if total is None else min(math.exp(each.log_score - total), 1.0) for each in found]
    if as_json:
        entries = [
            {"assignment": keyed_by_text(each.assignment.items()), "log_score": each.log_score, "probability": chance}
            for each, chance in zip(found, chances, strict=True)
        ]
        return print_json(
            {"explanations": entries, "exact": best.exact, "method": best.method, **finite({"upper": best.upper})}
        )
    rows = [
        [name, *(format(each.assignment[name], "" if model.states(name) else ".6g") for each in found)]
        for name in found[0].assignment
    ]
    rows += [[""] * (len(found) + 1), ["ln score", *(f"{each.log_score:.6g}" for each in found)]]
    if total is not None:
        rows.append(["probability", *(f"{chance:.4g}" for chance in chances)])
    return print_table(["variable", *(f"#{rank}" for rank in range(1, len(found) + 1))], rows)


def _only_exact(options: dict[str, Any], asking: str) -> dict[str, Any]:
    if options["method"] not in (None, "exact") or options.get("draws"):
        raise click.UsageError(f"{asking} has only an exact answer")
    return {name: options[name] for name in ("max_memory", "time_limit")}


def _load(path: str, for_uai: bool) -> "Network":
    if (model := load_network(path)).continuous and for_uai:
        raise click.UsageError("--uai needs a model without continuous variables")
    return model


def _log_total(
    model: "Network", evidence: dict[Any, Any], limits: dict[str, Any], start: float, wanted: bool
) -> tuple[str, float | None]:
    """It can cost far more than the question did, and is then left out."""
    total = None
    with contextlib.suppress(TooLarge):
        seconds = min(start + (limits["time_limit"] or math.inf) - clock.now(), _TOTAL_SECONDS)
        if wanted and seconds > 0:
            total = float(
                sepset.log_partition(
                    model, evidence, max_memory=limits["max_memory"], time_limit=seconds, method="exact"
                )
            )
    return "log_probability" if isinstance(model, sepset.BayesianNetwork) else "log_partition", total


def _print_result(task: str, value: Any) -> None:
    from sepset.formats.uai import write_result

    click.echo(write_result(task, value), nl=False)
