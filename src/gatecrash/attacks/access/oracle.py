"""The victim's exact logits for some targets, one injection after another."""

from collections.abc import Callable

import torch
from torch import Tensor

from gatecrash.core.runtime.deadline import stop_if_late
from gatecrash.core.threat.injection import Injection
from gatecrash.engine import Engine, Wired


class Oracle:
    """`check` is told of each query, and may refuse it. Queries that share a wiring share the work on it."""

    def __init__(self, engine: Engine, check: Callable[[Injection], None] | None = None) -> None:
        self.clean = engine.clean
        self._engine, self._check = engine, check
        self._last: Injection | None = None
        self._kept: tuple[Injection, Wired] | None = None

    @torch.no_grad()
    def __call__(self, injection: Injection) -> Tensor:
        stop_if_late()
        if self._check is not None:
            self._check(injection)
        is_repeat, self._last = self._last is not None and _share_wiring(self._last, injection), injection
        if self._kept is None or not _share_wiring(self._kept[0], injection):
            if not is_repeat:
                return self._engine.scores(injection)
            self._kept = injection, self._engine.wire(injection)
        return self._kept[1].scores(injection.features.clone())


def _share_wiring(one: Injection, other: Injection) -> bool:
    values, others = one.edge_values or {}, other.edge_values or {}
    is_same = values.keys() == others.keys() and all(values[name].equal(others[name]) for name in values)
    return one.edges is other.edges and is_same
