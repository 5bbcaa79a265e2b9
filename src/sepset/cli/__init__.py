"""The `sepset` command. Each command imports what it needs when it runs, so that all start quickly."""

import gc
import io
import re
import sys
import warnings
from typing import Any

import click

from sepset.cli.decisions import decide, next_observation
from sepset.cli.generation import generate
from sepset.cli.learning import fit, learn
from sepset.cli.models import convert, info
from sepset.cli.output import notice, printable
from sepset.cli.pictures import plot, view
from sepset.cli.questions import explain, query
from sepset.cli.reasons import effect, sensitivity, why
from sepset.cli.spelling import correct, typos
from sepset.cli.tables import predict, sample
from sepset.cli.tagging import tag
from sepset.cli.topics import topics
from sepset.runtime.errors import SepsetError

# The library's messages name its parameters. A user's own words stand in quotes.
_PARAMETER = re.compile(
    r"(?<=[ (])(max_memory|time_limit|on_unknown|on_impossible|max_parents|max_iter|prior_weight|query_time"
    r"|sample_size|max_tokens|top_k|top_p)(?=[ ),.])"
    r"|(?<=\()(column|decimal|encoding|separator|missing|sheet|experience|target|l1|over|label|feature|word|order)s?(?=\))"
    r"|(?<=set )header(?= to)"
)


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        """Errors that a user can mend come out as one message, with no traceback."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Results for a file or a pipe are UTF-8 everywhere. A terminal shows what it can.
            sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: notice(_with_options(str(message)))
                return super().invoke(context)
        except SepsetError as error:
            message = str(error)
        except BrokenPipeError:
            raise  # Click ends quietly
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        except MemoryError:
            message = "the machine ran out of memory; --max-memory sets a lower limit"
        raise click.ClickException(printable(_with_options(message)))


def _with_options(message: str) -> str:
    return _PARAMETER.sub(lambda match: "--" + (match[2] or match[0]).replace("_", "-"), message)


@click.group(
    cls=_Commands,
    commands=[
        *(learn, fit, query, explain, predict, sample, info, convert, plot, view),
        *(decide, next_observation, why, sensitivity, effect, tag, correct, typos, topics, generate),
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="sepset", prog_name="sepset")
def main() -> None:
    """Learn Bayesian and Markov networks from tables, ask questions of them, decide, tag words, correct typos, find
    topics, and generate text.

    A MODEL is a .json, .bif, .xmlbif, .net, .xdsl, .dsc, .dne or .uai file, which may be gzipped. To try one:

    \b
        sepset query example:commute -e late=yes
    """


def launch() -> None:
    """As a process of its own. Searching the libraries' objects for cycles, as they load and at the end, would take a
    quarter of a short command's time."""
    gc.set_threshold(200_000)
    try:
        main()
    finally:
        gc.freeze()
