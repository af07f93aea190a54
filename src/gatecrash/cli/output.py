"""Results go to standard output, and progress to standard error."""

import json
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from gatecrash.core.runtime.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType


def progress_bars() -> AbstractContextManager[None]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    from gatecrash.core.runtime.progress import showing

    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    return showing(
        Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)
    )


def show(content: RenderableType) -> None:
    from rich.console import Console

    Console(highlight=False, markup=False).print(content)


def remark(text: str) -> None:
    """One line on standard error."""
    print(printable(text).replace("\n", "\\n"), file=sys.stderr)


class Savable(Protocol):
    def save(self, folder: Path, *, overwrite: bool = False) -> None: ...


@contextmanager
def saving(found: Savable, out: Path | None, overwrite: bool, page: str) -> Iterator[None]:
    """Saves after the printing, also if that fails: a closed pipe must not cost the user the files."""
    try:
        yield
    finally:
        if out is not None:
            found.save(out, overwrite=overwrite)
            remark(f"The report is in {out / page}")


def show_json(content: object) -> None:
    print(json.dumps(content, indent=1))


def show_interruption(interruption: KeyboardInterrupt, as_json: bool) -> None:
    from gatecrash.core.runtime.interruption import Interrupted

    if isinstance(interruption, Interrupted) and as_json:
        show_json({"incomplete": True, "doubts": interruption.doubts, "figures": interruption.figures})
    elif isinstance(interruption, Interrupted):
        from gatecrash.report.terminal import incomplete_summary

        show(incomplete_summary(interruption))
    remark(" ".join(["Interrupted.", *getattr(interruption, "__notes__", ())]))
