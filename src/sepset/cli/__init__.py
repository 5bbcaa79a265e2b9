"""The `sepset` command. Each command imports what it needs when it runs, so that all start quickly."""

import io
import re
import sys
import warnings
from typing import Any

import click

from sepset.cli.models import convert, info
from sepset.cli.output import notice, printable
from sepset.cli.questions import explain, query
from sepset.cli.tables import predict, sample
from sepset.cli.topics import topics
from sepset.runtime.errors import SepsetError

# The library's messages name its parameters. A user's own words stand in quotes.
_PARAMETER = re.compile(r"(?<=[ (])(max_memory|time_limit|on_unknown|on_impossible)(?=[ ),])")


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        """Errors that a user can mend come out as one message, with no traceback."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Results for a file or a pipe are UTF-8 everywhere. A terminal shows what it can.
            sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: notice(str(message))
                return super().invoke(context)
        except SepsetError as error:
            message = str(error)
        except BrokenPipeError:
            raise  # Click ends quietly
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        except MemoryError:
            message = "the machine ran out of memory; --max-memory sets a lower limit"
        message = _PARAMETER.sub(lambda match: "--" + match[0].replace("_", "-"), message)
        raise click.ClickException(printable(message))


@click.group(
    cls=_Commands,
    commands=[query, explain, predict, sample, info, convert, topics],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="sepset", prog_name="sepset")
def main() -> None:
    """Ask questions of Bayesian and Markov networks, and find the topics of texts.

    A MODEL is a .bif, .uai or .json file, which may be gzipped. To try one:

    \b
        sepset query example:commute -e late=yes
    """
