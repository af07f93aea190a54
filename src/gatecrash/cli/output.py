"""Results go to standard output, and progress to standard error."""

import json
import sys
from contextlib import AbstractContextManager

from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from gatecrash.core.progress import showing
from gatecrash.report.words import printable


def progress_bars() -> AbstractContextManager[None]:
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    return showing(
        Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)
    )


def show(content: RenderableType) -> None:
    Console(highlight=False, markup=False).print(content)


def remark(text: str) -> None:
    """One line on standard error."""
    print(printable(text).replace("\n", "\\n"), file=sys.stderr)


def show_json(content: object) -> None:
    print(json.dumps(content, indent=1))
