"""The engine for a model in which only established nodes send: that of the model inside, without the other edges."""

from collections.abc import Callable
from functools import lru_cache
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.types import NO_RELATION, LinkType
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.base import Engine, LinkGradient, Loss, Wired
from gatecrash.models.adapter.classifier import Classifier


class TrustedEngine(Engine):
    """`inner` is for the model and the graph that `Classifier.behind_rule` gives."""

    def __init__(self, model: Classifier, graph: Graph, inner: Engine) -> None:
        assert model.senders is not None
        self.model, self.graph, self.refusals = model, graph, inner.refusals
        self._inner, self._senders = inner, model.senders
        vars(self).update(way=inner.way, link_proposals=inner.link_proposals)
        self._aim_at(inner.targets, inner.clean)

    @property
    def device(self) -> torch.device:
        return self._inner.device

    def narrowed(self, targets: Ints) -> Self:
        narrow = type(self)(self.model, self.graph, self._inner.narrowed(targets))
        return narrow.linking(self.link).choosing(self.choice)

    def scores(self, injection: Injection) -> Tensor:
        return self._inner.scores(self._heard(injection))

    def wire(self, injection: Injection) -> Wired:
        if not self._senders.conditions:
            return self._inner.wire(self._heard(injection))
        # The features decide which fake nodes send, and seldom change that from one step to the next.
        latest = [injection]

        @lru_cache(maxsize=1)
        def wired(_: bytes) -> Wired:
            return self._inner.wire(self._heard(latest[0]))

        def forward(features: Tensor) -> Tensor:
            latest[0] = injection.with_features(features)
            marks = self._senders.with_further(latest[0].features)[self.graph.num_nodes :]
            return wired(marks.numpy().tobytes()).scores(features).to(features.device)

        return Wired(torch.arange(len(self.targets)), forward, lambda: self.clean)

    def link_gradient(self, injection: Injection, loss: Loss) -> LinkGradient:
        heard, sends = self._heard(injection), self._senders.with_further(injection.features).numpy()
        out, back = self.link
        back = NO_RELATION if injection.directed and not self.graph.has_schema else back
        inner = self._inner.choosing(self.choice)
        slopes = {
            relation: inner.linking(LinkType(relation, NO_RELATION)).link_gradient(heard, loss)
            for relation in {out, back} - {NO_RELATION}
        }

        def one_way(relation: int) -> Callable[[Ints, Ints], Tensor | int]:
            if relation == NO_RELATION:
                return lambda *_: 0
            return lambda start, end: slopes[relation](start, end) * torch.from_numpy(np.asarray(sends[start]))

        return lambda fakes, partners: torch.as_tensor(one_way(out)(fakes, partners) + one_way(back)(partners, fakes))

    def _heard(self, injection: Injection) -> Injection:
        """With each direction that is kept as a one-way edge."""
        injection = self._in_full(injection)
        ends, relations = injection.edge_index, injection.edge_type
        kept = self._senders.with_further(injection.features)[ends[0]]
        if relations is not None:
            relations = torch.stack([relations[kept], torch.full_like(relations[kept], NO_RELATION)])
        values = {name: each[kept] for name, each in (injection.listed_values or {}).items()}
        return Injection(injection.features, ends[:, kept], True, relations, injection.names, values)
