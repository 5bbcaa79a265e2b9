"""The `generate` command."""

import math
import sys
from typing import Any

import click

import sepset
from sepset.cli.options import json_option
from sepset.cli.output import finite, notice, print_json, printable
from sepset.runtime.errors import DataError


@click.command()
@click.argument("model")
@click.argument("prompt", default="")
@click.option("--prompt-file", metavar="FILE", help="Take the prompt from a file, less its last line end.")
@click.option("--chat", is_flag=True, help="Pose the prompt as a user's message, in the model's template.")
@click.option("--regex", metavar="PATTERN", help="The whole text must match this.")
@click.option("--schema", metavar="FILE", help="The text must be a document of this JSON schema.")
@click.option("--choice", "choices", multiple=True, metavar="TEXT", help="The text must be one of these. Repeatable.")
@click.option("--require", "required", multiple=True, metavar="WORD", help="It must appear. Repeatable.")
@click.option("--forbid", "forbidden", multiple=True, metavar="WORD", help="It may not appear. Repeatable.")
@click.option(
    "--stop",
    type=click.Choice(["limit", "end", "match"]),
    default="limit",
    show_default=True,
    help="At the model's end or --max-tokens; only at its end; or at the first match.",
)
@click.option("--max-tokens", type=click.IntRange(1), default=50, show_default=True)
@click.option("-n", "count", type=click.IntRange(1), default=1, show_default=True, help="How many texts.")
@click.option("--temperature", type=float, default=1.0, show_default=True, help="0 is greedy.")
@click.option("--top-k", type=click.IntRange(1), help="Draw from this many of the likeliest tokens.")
@click.option("--top-p", type=float, help="Draw from the likeliest tokens that make up this share.")
@click.option("--particles", type=click.IntRange(1), default=16, show_default=True, help="For a constraint.")
@click.option("--lookahead", metavar="FILE", help="A saved model from sepset.decoding.distill.")
@click.option("--draft", default="auto", show_default=True, help="ngram, prompt, none, or a smaller MODEL.")
@click.option("--seed", type=click.IntRange(0))
@json_option
def generate(
    model: str, prompt: str, prompt_file: str | None, chat: bool, count: int, as_json: bool, **options: Any
) -> None:
    """Go on from PROMPT with a language MODEL: a folder, or a name on the Hugging Face hub."""
    from sepset.runtime.files import read_text

    if prompt and prompt_file:
        raise DataError("give PROMPT or --prompt-file, not both")
    prompt = read_text(prompt_file, DataError).removesuffix("\n") if prompt_file else prompt
    options["schema"] = options["schema"] and read_text(options["schema"], DataError)
    options["lookahead"] = options["lookahead"] and sepset.load(options["lookahead"])
    options["choices"], options["draft"] = (
        options["choices"] or None,
        None if options["draft"] == "none" else options["draft"],
    )
    decoding = sepset.decoding
    if not sys.stderr.isatty():
        import transformers

        transformers.logging.disable_progress_bar()
    texts = decoding.generate(
        model, None, [{"role": "user", "content": prompt}] if chat else prompt, n=count, **options
    )
    if as_json:
        print_json({"texts": [finite(vars(own)) for own in texts]})
        return
    for own in texts:
        click.echo("\n".join(map(printable, own.text.split("\n"))) if count == 1 else printable(own.text))
    if not all(own.exact for own in texts):
        top = max(own.log_probability for own in texts)
        log = top + math.log(sum(math.exp(own.log_probability - top) for own in texts) / count)
        least = min(own.effective_size for own in texts)
        notice(f"approximate: ln P(constraint) is about {log:.2f}, and the least effective sample size {least:,.1f}")
