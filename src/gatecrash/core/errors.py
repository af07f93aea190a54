"""Errors whose message is one line, fit to show to a user."""

from collections.abc import Iterable
from numbers import Integral


class GatecrashError(Exception):
    """The base of every error that gatecrash raises on purpose."""


class InputError(GatecrashError, ValueError):
    """A graph, model, file or setting that cannot be used."""


class AdapterNeededError(InputError):
    """A model whose inputs cannot be given to it. Its arguments are the message and the code that adapts the model."""

    def __str__(self) -> str:
        return "\n\n".join(self.args)


class InvalidInjectionError(GatecrashError, ValueError):
    """An injection that breaks its threat."""


def require_choice(kind: str, value: object, choices: Iterable[str]) -> None:
    names = list(choices)
    if value not in names:
        raise InputError(f"Unknown {kind} {value!r}. Choose from: {', '.join(names)}.")


def require_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def first_line(error: BaseException) -> str:
    """Another library's error, cut down to fit inside one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__
