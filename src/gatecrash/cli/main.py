"""The entry point. Exit status: 0 done, 1 a gate failed, 2 bad input or too little memory."""

import gc
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from gatecrash.cli.audit import audit
from gatecrash.cli.certify import certify
from gatecrash.cli.convert import convert
from gatecrash.cli.flip import flip
from gatecrash.cli.harden import harden
from gatecrash.cli.inspect import inspect
from gatecrash.cli.output import remark
from gatecrash.cli.replay import replay
from gatecrash.cli.reproduce import reproduce
from gatecrash.cli.study import study
from gatecrash.cli.train import train
from gatecrash.core.errors import GatecrashError
from gatecrash.core.memory import explaining_memory

BAD_INPUT = 2

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (audit, flip, inspect, convert, train, harden, certify, replay, study, reproduce):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(version("gatecrash"))
        raise typer.Exit


@app.callback()
def _gatecrash(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Measure how far fake nodes can fool a graph neural network."""


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        arguments = sys.argv[1:]
        # PyTorch's modules live as long as the command. Sweeping them again and again costs a short run a second.
        gc.freeze()
    try:
        with explaining_memory():
            sys.exit(app(arguments or ["--help"], prog_name="gatecrash", standalone_mode=False) or 0)
    except (GatecrashError, typer.TyperException) as error:
        remark(f"Error: {error if isinstance(error, GatecrashError) else error.format_message()}")
        sys.exit(BAD_INPUT)
