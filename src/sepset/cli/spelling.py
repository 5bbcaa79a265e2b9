"""The `correct` and `typos` commands."""

import difflib
import os
import re
import sys
import zlib
from collections.abc import Callable
from typing import Any

import click

import sepset
from sepset.cli.options import check_output, json_option
from sepset.cli.output import notice, print_json, print_table, printable, probability_cells
from sepset.runtime.errors import DataError, ModelError

_PATH = re.compile(r"\S*[/\\]\S*|\S+\.\w+")
_words_option = click.option(
    "--words", metavar="FILE", help="The lexicon: a word a line, perhaps with its count. [default: English]"
)
_add_option = click.option("--add", metavar="FILE", help="Further words that are right.")


@click.command()
@click.argument("inputs", nargs=-1, metavar="[WORD|TEXT|FILE]...")
@click.option("-n", "--suggestions", "count", type=click.IntRange(1), help="Rank so many readings of each word.")
@click.option("--diff", is_flag=True, help="Show only what would change.")
@click.option("--in-place", is_flag=True, help="Rewrite each FILE.")
@click.option("--model", metavar="FILE", help="A corrector that `sepset typos` saved.")
@_words_option
@_add_option
@json_option
def correct(
    inputs: tuple[str, ...],
    count: int | None,
    diff: bool,
    in_place: bool,
    as_json: bool,
    model: str | None,
    **lists: Any,
) -> None:
    """Correct the typos in words, texts, files or standard input. A FILE's name has a full stop or a slash."""
    from sepset.runtime.files import decoded_exactly, read_bytes

    paths = [given for given in inputs if _PATH.fullmatch(given) or ("." in given and os.path.isfile(given))]
    if (count and (paths or not inputs or diff)) or (in_place and (len(paths) < len(inputs) or not paths)):
        raise click.UsageError("--suggestions takes only words, and --in-place only files")
    if model is not None and any(lists.values()):
        raise click.UsageError("a --model has its own words")
    texts = [(path, *decoded_exactly(read_bytes(path), path)) if path in paths else (None, path, "") for path in inputs]
    texts = texts or [("standard input", *decoded_exactly(sys.stdin.buffer.read(), "standard input"))]
    corrector = _corrector(**lists) if model is None else sepset.load(model)
    if not isinstance(corrector, sepset.TypoCorrector):
        raise ModelError(f"{model} holds a {type(corrector).__name__}, and this command takes a TypoCorrector")
    if count:
        return _show_suggestions({word: corrector.suggest(word, count) for word in inputs}, as_json)
    write = None if as_json else _write
    results = [_corrected(corrector, name, text, code, diff, in_place, write) for name, text, code in texts]
    return print_json(results) if as_json else None


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PAIRS...")
@click.option("-o", "--output", required=True, metavar="MODEL.json", help="Where to save the corrector.")
@click.option("--from-scratch", is_flag=True, help="Do not start from what English typos teach.")
@click.option("--hold-out", is_flag=True, help="Leave out a fifth of the intended words, and test on them.")
@_words_option
@_add_option
@json_option
def typos(paths: tuple[str, ...], output: str, from_scratch: bool, hold_out: bool, as_json: bool, **lists: Any) -> None:
    """Train a corrector. A line of PAIRS has a typed and an intended word, or `$word` before its misspellings."""
    from sepset.runtime.files import extension
    from sepset.spelling.files import read_pairs

    check_output(output, *paths, *filter(None, lists.values()))
    if extension(output) != ".json":
        raise ModelError(f"{output}: only a .json file can hold a TypoCorrector")
    corrector, pairs, tests = _corrector(**lists), set[tuple[str, str]](), dict[str, list[tuple[str, str]]]()
    for path in paths:
        for typed, intended in dict.fromkeys((one.lower(), other.lower()) for one, other in read_pairs(path)):
            if not (hold_out and zlib.crc32(intended.encode()) % 5 == 0):
                pairs.add((typed, intended))
            elif (typed + intended).isalpha() and intended in corrector and typed not in corrector:
                tests.setdefault(path, []).append((typed, intended))
    sepset.save(corrector.fit(sorted(pair for pair in pairs if "_" not in "".join(pair)), from_scratch), output)
    shares = {path: sum(corrector.correct(a) == b for a, b in own) / len(own) for path, own in tests.items()}
    if as_json:
        return print_json({"output": output, "pairs": len(pairs), "held_out_accuracy": shares})
    click.echo(printable(f"{output}: {repr(corrector)[1:-1]}, from {len(pairs):,} pairs"))
    for path, share in shares.items():
        click.echo(printable(f"{path}: {share:.1%} of {len(tests[path]):,} held-out typos get the intended word first"))
    return None


def _corrector(words: str | None, add: str | None) -> "sepset.TypoCorrector":
    from sepset.spelling.files import read_counts

    return sepset.TypoCorrector(words and read_counts(words), extra_words=list(read_counts(add)) if add else ())


def _corrected(
    corrector: "sepset.TypoCorrector",
    name: str | None,
    text: str,
    encoding: str,
    diff: bool,
    in_place: bool,
    write: Callable[[str, str], None] | None,
) -> dict[str, Any]:
    from sepset.runtime.files import replacing
    from sepset.spelling.corrector import with_changes

    changes = [] if name is None and text.isalpha() else corrector.changes(text)
    result = corrector.correct(text) if name is None and text.isalpha() else with_changes(text, changes)
    try:
        content = result.encode(encoding or "utf-8", "surrogateescape")
    except UnicodeError as error:
        raise DataError(f"{name}: a correction cannot be written in its encoding, {encoding}: {error}") from None
    if in_place and name is not None:
        if changes:
            with replacing(name) as file:
                file.buffer.write(content)
        notice(f"{name}: {len(changes):,} corrected")
    if write and diff:
        before, after = (each.splitlines(keepends=True) for each in (text, result))
        for line in difflib.unified_diff(before, after, name or "text", name or "text", n=0):
            write(line if line.endswith("\n") else line + "\n", "utf-8")
    elif write and not in_place:
        write(result + "\n" * (name is None), encoding or "utf-8")
    return {"input": name or text, **({"changes": [c._asdict() for c in changes]} if name else {"corrected": result})}


def _write(text: str, encoding: str) -> None:
    """A pipe gets the bytes as they came, and a terminal no escape codes."""
    if sys.stdout.isatty():
        click.echo(re.sub(r"[^\n\r\t]+", lambda run: printable(run[0]), text), nl=False)
    else:
        click.echo(text.encode(encoding, "surrogateescape"), nl=False)


def _show_suggestions(found: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json({word: dict(own) for word, own in found.items()})
    rows = [
        [word * (not at), other, *probability_cells(share)]
        for word, own in found.items()
        for at, (other, share) in enumerate(own)
    ]
    return print_table(["typed", "meant", "probability", ""], rows, numeric=[2])
