"""The whole graph at every step: right for any model."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from gatecrash.core.runtime.devices import mirrored
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.base import Wired
from gatecrash.engine.guided import GuidedEngine
from gatecrash.engine.real_pass import real_scores


class WholeGraphEngine(GuidedEngine):
    way = "whole-graph"

    def wire(self, injection: Injection) -> Wired:
        injection = self._in_full(injection)
        constants = mirrored(injection.edge_index, torch.from_numpy(self.targets))
        numbers = injection.edge_numbers(self.graph)

        def forward(features: Tensor) -> Tensor:
            if features.is_cpu:
                return real_scores(self.model, self.graph, injection, features, self.targets)
            (x, edge_index), (added, targets) = self._graph_on(features.device), constants(features.device)
            x, edge_index = torch.cat([x, features.to(x.dtype)]), torch.cat([edge_index, added], dim=1)
            edges = None if numbers is None else numbers.to(features.device)
            model = self._model_on(features.device)
            return model(x, edge_index, edges, injection.listed_values).index_select(0, targets)

        return Wired(torch.arange(len(self.targets)), forward, lambda: self.clean)

    @cached_property
    def _graph_on(self) -> Callable[[torch.device], list[Tensor]]:
        return mirrored(self.graph.x, self.graph.edge_index)
