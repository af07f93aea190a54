"""The entry point. Exit status: 0 done, 1 a gate failed, 2 anything else."""

import atexit
import gc
import io
import os
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Annotated, Any

import typer

from gatecrash.cli import output
from gatecrash.cli.audit import audit
from gatecrash.cli.certify import certify
from gatecrash.cli.compare import compare
from gatecrash.cli.convert import convert
from gatecrash.cli.flip import flip
from gatecrash.cli.groups import with_groups
from gatecrash.cli.harden import harden
from gatecrash.cli.inspect import inspect
from gatecrash.cli.price import price
from gatecrash.cli.replay import replay
from gatecrash.cli.reproduce import reproduce
from gatecrash.cli.study import study
from gatecrash.cli.train import train
from gatecrash.core.errors import AdapterNeededError, GatecrashError

NOT_DONE = 2


def _explained(command: Callable[..., None]) -> Callable[..., None]:
    """Catches what Typer would give a status of its own."""

    @wraps(command)
    def run(**given: Any) -> None:
        try:
            from gatecrash.core.runtime.memory import explaining_memory
            from gatecrash.models.adapter.failures import blaming_model

            if not gc.isenabled():
                gc.freeze()
                gc.enable()
                # Triton, which PyTorch imports, prints whatever is still frozen at the exit as a leak.
                atexit.register(gc.unfreeze)
            with explaining_memory(), blaming_model():
                command(**given)
        except KeyboardInterrupt as interruption:
            output.show_interruption(interruption, bool(given.get("json")))
            raise typer.Exit(NOT_DONE) from None
        except SystemExit as stop:
            if not isinstance(stop.__context__, BrokenPipeError):
                output.remark(f"Error: Your code ended the program by sys.exit({stop.code!r}).")
            raise typer.Exit(NOT_DONE) from None

    return run


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for each in (audit, price, compare, flip, inspect, convert, train, harden, certify, replay, study, reproduce):
    app.command()(_explained(with_groups(each)))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("gatecrash"))
        raise typer.Exit


@app.callback()
def _gatecrash(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Measure how far fake nodes can fool a graph neural network."""


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        # Until PyTorch is imported. Its modules live as long as the command, and sweeping them costs seconds.
        gc.disable()
        # Importing PyG causes it, and a user can do nothing about it.
        warnings.filterwarnings("ignore", "`torch.jit.script` is not supported", FutureWarning)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = _status(sys.argv[1:] if arguments is None else arguments)
    try:
        sys.stdout.flush()
    except OSError:
        # Python flushes again as it ends, and would then choose a status itself.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = NOT_DONE
    sys.exit(status)


def _status(arguments: Sequence[str]) -> int:
    # Typer answers a closed pipe with status 1.
    with suppress(SystemExit, BrokenPipeError):
        try:
            # A time limit counts from here, before PyTorch is imported.
            return app(arguments or ["--help"], prog_name="gatecrash", standalone_mode=False, obj=time.monotonic()) or 0
        except AdapterNeededError as error:
            output.remark(f"Error: {error.args[0]}")
            print(f"\n{error.args[1]}", file=sys.stderr)
        except GatecrashError as error:
            output.remark(f"Error: {error}")
        except typer.TyperException as error:
            output.remark(f"Error: {error.format_message()}")
        except Exception:
            traceback.print_exc()
    return NOT_DONE
