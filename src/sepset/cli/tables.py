"""Commands that read or write rows: `predict` and `sample`."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TextIO

import click

import sepset
from sepset.cli.options import (
    all_of,
    check_output,
    evidence_options,
    json_option,
    limit_options,
    load_network,
    model_argument,
    read_evidence,
    read_names,
    table_file,
    table_options,
)
from sepset.cli.output import keyed_by_text, notice, print_table
from sepset.runtime.errors import DataError, listing
from sepset.runtime.progress import Progress

if TYPE_CHECKING:
    import pandas as pd

_SHOWN_ROWS = 50

_output_option = click.option(
    "-o", "--output", metavar="FILE", help="A .csv, .tsv or .json file. [default: standard output]"
)
_on_fault = click.Choice(["error", "missing"])
row_options = all_of(
    click.option(
        "--keep", multiple=True, metavar="COLUMN", help="Copy a column, such as an id, to the output. Repeatable."
    ),
    click.option(
        "--on-unknown", type=_on_fault, default="error", help="'missing' takes a cell that is no state as empty."
    ),
    click.option(
        "--on-impossible", type=_on_fault, default="error", help="'missing' gives an impossible row no answer."
    ),
    table_options,
    _output_option,
)


@click.command()
@model_argument
@click.argument("rows_path", metavar="ROWS")
@click.option("-t", "--target", "targets", multiple=True, required=True, metavar="NAME", help="Repeatable.")
@row_options
@json_option
@limit_options
def predict(
    model_path: str,
    rows_path: str,
    targets: tuple[str, ...],
    keep: tuple[str, ...],
    output: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """The targets' probabilities for each row of a CSV, TSV, Excel or Parquet file."""
    check_rows_output(output, model_path, rows_path)
    model, table = load_network(model_path), table_file(rows_path, options)
    names = read_names(model, targets)
    deliver(answers(model, table, keep, lambda frame: sepset.predict(model, frame, names, **options)), output, as_json)


def answers(model: Any, table: Any, keep: tuple[str, ...], answer: Callable[[Any], Any]) -> Iterator["pd.DataFrame"]:
    """For each piece of the table, with the columns to `keep` before them."""
    from sepset.runtime.files import naming

    for frame in table.frames(model.index):
        headers = [str(name).strip() for name in frame.columns]
        for name in keep:
            if headers.count(name) != 1 or keep.count(name) != 1:
                raise DataError(f"--keep {name!r} must name one column, once. The columns are {listing(headers)}.")
        with naming(table.path):
            result = answer(frame)
        for name in reversed(keep):
            result.insert(0, name, frame.iloc[:, headers.index(name)], allow_duplicates=True)
        yield result
    if unused := [name for name in headers if name and name not in keep and not model.index.matches(name, loose=True)]:
        notice(f"these columns name no variable: {listing(unused)}")


@click.command()
@model_argument
@click.option("-n", "--count", "rows", default=10, type=click.IntRange(0), metavar="N", help="How many. [default: 10]")
@evidence_options
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Gives the same rows each time.")
@_output_option
@json_option
@limit_options
def sample(
    model_path: str,
    rows: int,
    findings: tuple[str, ...],
    evidence_file: str | None,
    output: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Independent rows from the model, given any evidence."""
    check_rows_output(output, model_path)
    model = load_network(model_path)
    deliver([sepset.sample(model, rows, read_evidence(model, findings, evidence_file), **options)], output, as_json)


def deliver(frames: Iterable["pd.DataFrame"], path: str | None, as_json: bool) -> None:
    """A terminal gets an aligned table of the first rows. A file or a pipe gets them all, piece by piece."""
    from sepset.data.tables.writing import write_table
    from sepset.runtime.files import extension, replacing

    if path is None and not as_json and sys.stdout.isatty():
        rows, count = [], 0
        for frame in frames:
            shown = frame.head(max(_SHOWN_ROWS - count, 0)).astype(object).to_numpy().tolist()
            rows += [[f"{cell:.4g}" if isinstance(cell, float) else cell for cell in row] for row in shown]
            count += len(frame)
        print_table(list(frame.columns), rows)
        if count > _SHOWN_ROWS:
            notice(f"showing {_SHOWN_ROWS} of {count:,} rows; -o FILE or a pipe gets them all")
        return
    with contextlib.nullcontext(sys.stdout) if path is None else replacing(path) as file:
        if as_json or extension(path or "") == ".json":
            _write_json(frames, file)
        else:
            for number, frame in enumerate(frames):
                write_table(frame, file, path or "", header=not number)


def _write_json(frames: Iterable["pd.DataFrame"], file: TextIO) -> None:
    before = "["
    for frame in frames:
        names = list(keyed_by_text((name, None) for name in frame.columns))
        with Progress("Writing", len(frame)) as progress:
            for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None):
                file.write(f"{before}\n  {json.dumps(dict(zip(names, row, strict=True)), default=str)}")
                before = ","
                progress.advance(1)
    file.write("[\n]\n" if before == "[" else "\n]\n")


def check_rows_output(path: str | None, *inputs: str) -> None:
    from sepset.data.tables import PARQUET_ENDINGS, SHEET_ENDINGS
    from sepset.runtime.files import extension

    if path is not None:
        check_output(path, *inputs)
        if extension(path) in (*PARQUET_ENDINGS, *SHEET_ENDINGS, ".feather"):
            raise DataError(f"{path}: rows are written only as .csv, .tsv or .json")
