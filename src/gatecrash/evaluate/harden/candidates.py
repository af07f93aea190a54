"""The models that `harden` compares, and their training."""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import nn

from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import current_device
from gatecrash.core.runtime.progress import announce
from gatecrash.core.threat.threat import Threat
from gatecrash.defences.adversarial import train_adversarially
from gatecrash.defences.self_training import self_trained
from gatecrash.defences.training import train
from gatecrash.evaluate.harden.names import BASELINE, DISTILLED, Name
from gatecrash.evaluate.journal import graph_digest, model_digest, recalled, recalled_model
from gatecrash.models.copies import frozen_copy
from gatecrash.models.training.batches import Examples
from gatecrash.models.training.inductive import without
from gatecrash.models.training.provenance import marked
from gatecrash.models.zoo.builtin import BuiltinModel
from gatecrash.models.zoo.pruning import Pruned
from gatecrash.results.hardening import OWN, PRUNED, TRUST


class Trained(NamedTuple):
    """`seconds` include the training of the model that it started from, unless that is the user's."""

    model: nn.Module
    seconds: float


@dataclass(eq=False)
class Trainer:
    """Trains each candidate once. An adversarial one starts from its standard one.

    If `inductive`, the built-in ones never see the test nodes.
    """

    graph: Graph
    threat: Threat
    own: nn.Module | None
    threshold: float | None
    seed: int
    epochs: int | None
    inductive: bool = False
    _done: dict[str, Trained] = field(default_factory=dict)

    def __call__(self, name: str) -> Trained:
        if name not in self._done:
            start = BASELINE if name == DISTILLED else name.partition("+")[0]
            base = None if start == name else self(start)
            model, seconds = self._made(name, None if base is None else base.model)
            self._done[name] = Trained(model, seconds + (0 if base is None else base.seconds))
        return self._done[name]

    def _made(self, name: str, base: nn.Module | None) -> Trained:
        if self.own is not None and name in (OWN, OWN + PRUNED, OWN + TRUST):
            return Trained(Pruned(frozen_copy(self.own)[0]) if name == OWN + PRUNED else self.own, 0)

        def key() -> tuple[object, ...]:
            start = None if base is None else model_digest(base)
            return (
                graph_digest(self._seen(name)[0]),
                name,
                start,
                self.threat,
                self.threshold_of(name),
                self.seed,
                self.epochs,
            )

        started = time.perf_counter()
        model = recalled_model(key, lambda: self._train(name, base), like=base)
        # An inductive candidate has seen only a part of the graph, under other numbers.
        model = marked(model, self.graph, base)
        seconds = time.perf_counter() - started
        kept = recalled(
            lambda: (*key(), "seconds"), lambda: seconds, lambda s: str(s).encode(), lambda p: float(p.read_text())
        )
        return Trained(model, kept)

    def threshold_of(self, name: str) -> float | None:
        """A threshold is chosen for one model's probabilities, and means nothing for a built-in candidate's."""
        return self.threshold if Name.of(name).is_own else None

    def _train(self, name: str, base: nn.Module | None) -> nn.Module:
        announce(f"Training {name}")
        (graph, threat), settings = self._seen(name), {"epochs": self.epochs, "device": current_device()}
        if base is None:
            has_protocol = graph.origin is not None and graph.origin.protocol is not None
            return train(name, graph, self.seed, inductive=has_protocol, **settings)  # type: ignore[arg-type]
        if name.endswith(TRUST) and isinstance(base, BuiltinModel):
            return self_trained(base, graph, self.seed, self.epochs)
        return train_adversarially(base, graph, threat, self.seed, threshold=self.threshold_of(name), **settings)  # type: ignore[arg-type]

    def _seen(self, name: str) -> tuple[Graph, Threat]:
        """The graph that a candidate learns on, and the threat in its numbering."""
        return self._before_test_nodes if self.inductive and not Name.of(name).is_own else (self.graph, self.threat)

    @cached_property
    def _before_test_nodes(self) -> tuple[Graph, Threat]:
        whole, threat = self.graph, self.threat
        kept = np.setdiff1d(np.arange(whole.num_nodes), whole.test)
        graph, train_nodes = without(Examples(whole, whole.train), whole.test)
        graph = replace(graph, train=train_nodes, val=np.searchsorted(kept, whole.val))
        linkable = None if threat.linkable is None else np.isin(kept, threat.on(whole).linkable)
        return graph, replace(threat.without_edge_limits(), linkable=linkable)
