"""Columns that the attacker cannot set freely, such as an account's age."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from numbers import Real

import numpy as np
import torch

from gatecrash.core.errors import InputError, require_choice
from gatecrash.core.graph.column import Column
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.domains.base import Domain

ColumnName = str | int
"""One of the user's column names, or a feature's number."""
Fixed = tuple[ColumnName, bool | int | float | str]
Bounded = tuple[ColumnName, tuple[float | None, float | None]]

COLUMNS_SUGGESTED = 8


@dataclass(frozen=True)
class Limit:
    """Every feature from `start` up to `stop`, which are part of the column `name`, lies in [lowest, highest]."""

    name: str
    start: int
    stop: int
    lowest: float
    highest: float

    def in_whole_numbers(self) -> Limit:
        lowest, highest = float(np.ceil(self.lowest)), float(np.floor(self.highest))
        if lowest > highest:
            raise InputError(f"Column {self.name!r} holds integers, and none keeps to its limit.")
        return replace(self, lowest=lowest, highest=highest)


def limits_on(graph: Graph, fixed: Iterable[Fixed], bounds: Iterable[Bounded]) -> tuple[Limit, ...]:
    limits = [limit for name, value in fixed for limit in _fix(column_named(graph, name), value)]
    limits += [_bound(column_named(graph, name), ends) for name, ends in bounds]
    taken = np.zeros(graph.num_features, dtype=bool)
    for limit in limits:
        if taken[limit.start : limit.stop].any():
            raise InputError(f"Column {limit.name!r} is fixed or bounded twice.")
        taken[limit.start : limit.stop] = True
    return tuple(limits)


def limited(domain: Domain, limits: Sequence[Limit]) -> Domain:
    """The domain's rows that keep to the limits. A limit outside a column's range replaces that range."""
    if not limits:
        return domain
    lowest, highest = torch.full_like(domain.lower, -torch.inf), torch.full_like(domain.upper, torch.inf)
    for limit in limits:
        ends = torch.tensor([limit.lowest, limit.highest], dtype=torch.float64).to(lowest.dtype)
        lowest[limit.start : limit.stop], highest[limit.start : limit.stop] = ends
    names = ", ".join(dict.fromkeys(repr(limit.name) for limit in limits))
    try:
        narrower = domain.within(lowest, highest)
        row = narrower.sample(1, np.random.default_rng(0))
        if not row.isfinite().all():
            raise InputError("a value is too large")
        for broken, why in narrower.violations(row):
            if broken.any():
                raise InputError(why)
    except InputError as error:
        raise InputError(f"No fake row can keep to the limits on {names}: {error}.") from error
    return narrower


def column_named(graph: Graph, name: ColumnName) -> Column:
    named = {column.name: column for column in graph.columns}
    if isinstance(name, str) and name in named:
        return named[name]
    if str(name).isdecimal() and int(name) < graph.num_features:
        return Column(str(name), int(name), int(name) + 1)
    nearest = get_close_matches(str(name), named, COLUMNS_SUGGESTED, cutoff=0)
    names = f"a name ({', '.join(map(repr, nearest))}) or " if named else ""
    raise InputError(f"Unknown column {name!r}. Give {names}a feature's number from 0 to {graph.num_features - 1}.")


def _fix(column: Column, value: float | str) -> list[Limit]:
    if not column.categories:
        number = _number(column, value)
        return [Limit(column.name, column.start, column.stop, number, number)]
    require_choice(f"category of {column.name!r}:", str(value), column.categories)
    chosen = column.start + column.categories.index(str(value))
    return [
        Limit(column.name, i, i + 1, float(i == chosen), float(i == chosen)) for i in range(column.start, column.stop)
    ]


def _bound(column: Column, ends: tuple[float | None, float | None]) -> Limit:
    if column.categories:
        raise InputError(f"Column {column.name!r} holds categories, so it can be fixed but not bounded.")
    lowest = -math.inf if ends[0] is None else _number(column, ends[0])
    highest = math.inf if ends[1] is None else _number(column, ends[1])
    if lowest > highest:
        raise InputError(f"The bounds of column {column.name!r} are the wrong way round: {lowest:g} to {highest:g}.")
    return Limit(column.name, column.start, column.stop, lowest, highest)


def _number(column: Column, value: object) -> float:
    try:
        number = float({"true": "1", "false": "0"}.get(value.lower(), value)) if isinstance(value, str) else value
    except ValueError:
        number = None
    if not isinstance(number, Real) or not math.isfinite(number):
        raise InputError(f"Column {column.name!r} takes a finite number, not {value!r}.")
    return float(number)
