"""A shortcut for a model whose only messages are those of one `APPNP`, since all its hops are one linear map."""

from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor
from torch_geometric.nn import APPNP

from gatecrash.core.runtime.devices import mirrored
from gatecrash.core.runtime.scratch import filled
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.accelerators.cached_model import CachedModel
from gatecrash.engine.accelerators.incremental import IncrementalEngine
from gatecrash.engine.base import Wired
from gatecrash.engine.rows import take
from gatecrash.engine.split import Answer, feature_blocks
from gatecrash.models.zoo.blocks import Block

MOST_MESSAGE_VALUES = 2**23


class AppnpEngine(IncrementalEngine):
    """On a small graph, a wiring works out each fake node's share in each target. A step is then one product."""

    @staticmethod
    def serves(cached: CachedModel) -> bool:
        layers, forms = cached.run.layers, cached.run.forms
        is_alone = len(layers) == 1 and type(layers[0]) is APPNP
        return is_alone and forms[0].adds_loops and getattr(forms[0], "edge_weight", None) is None

    def wire(self, injection: Injection) -> Wired:
        fakes, width = injection.num_nodes, self._width
        if not self._is_small(injection, width + fakes):
            return super().wire(injection)
        start = torch.block_diag(self._real, torch.eye(fakes, dtype=self._real.dtype))
        fixed, shares = self._spread(injection, start).split([width, fakes], dim=1)
        reached = shares.any(1).nonzero()[:, 0]
        constants = mirrored(fixed[reached], shares[reached])

        def forward(features: Tensor) -> Tensor:
            return self._around_hops(features, partial(torch.addmm, *constants(features.device)))

        return Wired(reached, forward, lambda: self._around_hops(injection.features.clone(), lambda _: fixed.clone()))

    def scores(self, injection: Injection) -> Tensor:
        if not self._is_small(injection, self._width):
            return super().scores(injection)
        with torch.no_grad():
            return self._around_hops(
                injection.features.clone(), lambda h: self._spread(injection, torch.cat([self._real, h]))
            )

    def _is_small(self, injection: Injection, width: int) -> bool:
        messages = self.graph.num_nodes + self.graph.edge_index.shape[1] + injection.num_nodes + 2 * injection.num_edges
        return messages * width <= MOST_MESSAGE_VALUES

    def _spread(self, injection: Injection, start: Tensor) -> Tensor:
        """The targets' rows after all hops."""
        matrix = Block.whole(torch.cat([self.graph.edge_index, injection.edge_index], dim=1), start).normalised
        state, (layer,) = start, self._cached.run.layers
        for _ in range(layer.K):
            state = (matrix @ state).lerp_(start, layer.alpha)
        return take(state, self.targets)

    def _around_hops(self, features: Tensor, hops: Answer) -> Tensor:
        run = self._cached.split_on(features.device)
        return run(features, [hops, *[lambda rows: rows] * (len(run.forms) - 1)])

    @cached_property
    def _width(self) -> int:
        return self._cached.run.up_to(self.graph.x[:1].clone(), []).shape[1]

    @cached_property
    def _real(self) -> Tensor:
        """Every real row before the hops."""
        every, run = np.arange(self.graph.num_nodes), self._cached.run
        with torch.no_grad():
            return filled(
                feature_blocks(self.graph, len(every)), lambda rows: run.up_to(self.graph.rows(every[rows]), [])
            )
