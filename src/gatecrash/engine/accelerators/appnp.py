"""A shortcut for a built-in `appnp`, whose ten hops are one linear map."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.runtime.devices import mirrored
from gatecrash.core.runtime.scratch import filled
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.accelerators.incremental import IncrementalEngine
from gatecrash.engine.base import Wired
from gatecrash.engine.rows import take
from gatecrash.engine.split import feature_blocks
from gatecrash.models.zoo.blocks import Block
from gatecrash.models.zoo.builtin import APPNP_HOPS, APPNP_RESTART

MOST_MESSAGE_VALUES = 2**23


class AppnpEngine(IncrementalEngine):
    """On a small graph, a wiring works out each fake node's share in each target. A step is then one product."""

    def wire(self, injection: Injection) -> Wired:
        fakes, classes = injection.num_nodes, self.clean.shape[1]
        if not self._is_small(injection, classes + fakes):
            return super().wire(injection)
        start = torch.block_diag(self._real, torch.eye(fakes, dtype=self._real.dtype))
        fixed, shares = self._spread(injection, start).split([classes, fakes], dim=1)
        reached = shares.any(1).nonzero()[:, 0]
        constants = mirrored(fixed[reached], shares[reached])

        def forward(features: Tensor) -> Tensor:
            base, weights = constants(features.device)
            return self.model.logits(torch.addmm(base, weights, self._before_hops(features)))

        return Wired(reached, forward, lambda: self.model.logits(fixed))

    def scores(self, injection: Injection) -> Tensor:
        if not self._is_small(injection, self.clean.shape[1]):
            return super().scores(injection)
        start = torch.cat([self._real, self._before_hops(injection.features)])
        return self.model.logits(self._spread(injection, start))

    def _is_small(self, injection: Injection, width: int) -> bool:
        messages = self.graph.num_nodes + self.graph.edge_index.shape[1] + injection.num_nodes + 2 * injection.num_edges
        return messages * width <= MOST_MESSAGE_VALUES

    def _spread(self, injection: Injection, start: Tensor) -> Tensor:
        """The targets' rows after all hops."""
        matrix = Block.whole(torch.cat([self.graph.edge_index, injection.edge_index], dim=1), start).normalised
        state = start
        for _ in range(APPNP_HOPS):
            state = (matrix @ state).lerp_(start, APPNP_RESTART)
        return take(state, self.targets)

    @cached_property
    def _real(self) -> Tensor:
        """Every real row before the hops."""
        every = np.arange(self.graph.num_nodes)
        return filled(
            feature_blocks(self.graph, len(every)), lambda rows: self._before_hops(self.graph.rows(every[rows]))
        )

    def _before_hops(self, x: Tensor) -> Tensor:
        model = self._model_on(x.device).builtin
        assert model is not None
        first, *others, _ = model.convs
        x = first(model.standardise(x.to(self.model.runner.dtype)))
        for layer in others:
            x = layer(x.relu())
        return x
