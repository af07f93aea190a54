"""The user's names for features."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Column:
    """One of the user's own columns, which fills `x[:, start:stop]`: one-hot if it has categories."""

    name: str
    start: int
    stop: int
    categories: tuple[str, ...] = ()
