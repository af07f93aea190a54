"""The victim's exact logits for some targets, one injection after another."""

from collections.abc import Callable

import torch
from torch import Tensor

from gatecrash.core.threat.injection import Injection
from gatecrash.engine import Engine, Wired


class Oracle:
    """`check` is told of each query, and may refuse it. Queries that share a wiring share the work on it."""

    def __init__(self, engine: Engine, check: Callable[[Injection], None] | None = None) -> None:
        self.clean = engine.clean
        self._engine, self._check = engine, check
        self._last_edges: Tensor | None = None
        self._kept: tuple[Tensor, Wired] | None = None

    @torch.no_grad()
    def __call__(self, injection: Injection) -> Tensor:
        if self._check is not None:
            self._check(injection)
        edges, is_repeat = injection.edges, injection.edges is self._last_edges
        self._last_edges = edges
        if self._kept is None or self._kept[0] is not edges:
            if not is_repeat:
                return self._engine.scores(injection)
            self._kept = edges, self._engine.wire(injection)
        return self._kept[1].scores(injection.features.clone())
