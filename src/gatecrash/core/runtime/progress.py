"""Long loops report here. Nothing is shown unless a caller, such as the command, installs a display."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from rich.progress import Progress

from gatecrash.core.runtime.deadline import stop_if_late
from gatecrash.core.runtime.text import printable

_display: ContextVar[Progress | None] = ContextVar("display", default=None)


@contextmanager
def showing(display: Progress) -> Iterator[None]:
    token = _display.set(display)
    try:
        with display:
            yield
    finally:
        _display.reset(token)


def track[T](items: Sequence[T], label: str) -> Iterator[T]:
    """It also stops the loop at a deadline."""
    display = _display.get()
    task = None if display is None else display.add_task(label, total=len(items))
    try:
        for item in items:
            stop_if_late()
            yield item
            if display is not None and task is not None:
                display.advance(task)
    finally:
        if display is not None and task is not None:
            display.remove_task(task)


def announce(text: str) -> None:
    """One line that stays, for logs where a bar cannot move."""
    display = _display.get()
    if display is not None:
        display.console.print(printable(text), markup=False, highlight=False, style="dim")
