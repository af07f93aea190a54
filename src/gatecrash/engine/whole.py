"""The whole graph at every step: right for any model."""

import torch

from gatecrash.core.injection import Injection
from gatecrash.engine.base import Engine, Wired, real_scores


class WholeGraphEngine(Engine):
    way = "whole-graph"

    def wire(self, injection: Injection) -> Wired:
        return Wired(
            torch.arange(len(self.targets)),
            lambda features: real_scores(self.model, self.graph, injection, features, self.targets),
            lambda: self.clean,
        )
