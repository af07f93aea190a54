"""Ending work early. Long loops look at the clock here, and go on unless a caller has set a deadline."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)


class Stopped(BaseException):
    """Its message says when the work stopped. It is no `Exception`, so that nothing takes it for a model's failure."""


@contextmanager
def until(moment: float | None) -> Iterator[None]:
    """The moment is on the clock of `time.monotonic`."""
    token = _deadline.set(moment)
    try:
        yield
    finally:
        _deadline.reset(token)


def is_late() -> bool:
    return (moment := _deadline.get()) is not None and time.monotonic() >= moment


def stop_if_late() -> None:
    if is_late():
        raise Stopped("at its time limit")
