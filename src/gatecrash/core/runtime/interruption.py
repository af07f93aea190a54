"""What had been found when the user pressed Ctrl-C."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Partial = dict[str, dict[str, float | None]]
"""Shares, by row and then by column."""


class Interrupted(KeyboardInterrupt):
    def __init__(self, doubts: tuple[str, ...], figures: Partial) -> None:
        super().__init__()
        self.doubts, self.figures = doubts, figures


@contextmanager
def keeping_figures(doubts: tuple[str, ...], figures: Callable[[], Partial]) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interruption:
        raise Interrupted(doubts, figures()) from interruption
