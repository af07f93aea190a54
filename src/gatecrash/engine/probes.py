"""Two injections on the real graph, under which a way must give what the model's own pass gives."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.agreement import UnsupportedError, agree, attempt
from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.edge_domain import EdgeDomain
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.base import Engine
from gatecrash.engine.real_pass import real_scores
from gatecrash.models.adapter.classifier import Classifier
from gatecrash.models.adapter.trial import trial_injection
from gatecrash.models.chunks import is_large

GRADIENT_TOLERANCE = 1e-3
SHARE_IF_SORTED = 0.9
VALUE_CHANGES = 4


class Probes:
    """Each real pass is made when it is first needed."""

    def __init__(self, model: Classifier, graph: Graph, targets: Ints) -> None:
        self._model, self._graph, self._targets = model, graph, targets
        self._expected: dict[Injection, Tensor] = {}

    @cached_property
    def clean(self) -> Tensor:
        return real_scores(self._model, self._graph, Injection.empty(self._graph), rows=self._targets)

    @cached_property
    def injections(self) -> list[Injection]:
        """The last has edge values of its own, if the model is given any."""
        *others, tangle = self._wirings()
        if not self._model.edge_fields:
            return [*others, tangle]
        graph, rng = self._graph, stream(0, "engine probe", "edge values")
        rules, relations = EdgeDomain(graph), tangle.link_relations(graph)
        values = rules.typical(relations)
        for _ in range(VALUE_CHANGES):
            values = rules.changed(values, relations, rng)
        return [*others, replace(tangle, edge_values=values)]

    def _wirings(self) -> list[Injection]:
        """One edge to a quiet target, then a tangle: links to targets, to other nodes and between fake nodes."""
        graph, targets, rng = self._graph, self._targets, stream(0, "engine probe")
        if graph.has_schema:
            tangle = trial_injection(graph, self._model.open_types, targets)
            return [tangle.with_edges(np.arange(tangle.num_edges) < 1), tangle]
        first = graph.num_nodes
        lower, upper = graph.feature_range
        real = graph.rows(rng.integers(first, size=4))
        features = real.clone()
        features[::2] = lower + (upper - lower) * torch.from_numpy(rng.random((2, graph.num_features))).to(
            features.dtype
        )

        # A model that looks a column up in a table refuses rows that no real node could have.
        features = features if self._takes(features) or not self._takes(real) else real

        degree = graph.incoming.degree(targets)
        quiet = targets[np.where(degree > 0, degree, first).argmin()]
        partners = np.unique([*rng.choice(targets, 6), *rng.integers(first, size=6), targets[degree.argmax()]])
        links = np.stack([first + np.arange(len(partners)) % 3, partners])
        return [
            Injection(features[:1], torch.tensor([[first], [quiet]])),
            Injection(features, torch.from_numpy(np.column_stack([links, [first, first + 1]]))),
        ]

    def _takes(self, rows: Tensor) -> bool:
        with attempt():
            self._model(rows.clone(), torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]]))
            return True
        return False

    def _other_rows(self, rows: Tensor) -> Tensor:
        """Of the same types. A trial has two of each in a row."""
        return rows.unflatten(0, (-1, 2)).flip(1).flatten(0, 1) if self._graph.has_schema else rows.flip(0)

    def passed[Way: Engine](self, engine: Way, sorts_nodes: bool = False) -> Way:
        """Each wiring is made with other features than it is asked about.

        Where a model sorts its nodes, rounding swaps a few of them, which moves the rows around those.
        """
        others = self._other_rows(self.injections[-1].features)
        for probe in self.injections:
            scores = engine.wire(probe.with_features(others[: probe.num_nodes])).scores(probe.features.clone())
            if probe not in self._expected:
                self._expected[probe] = real_scores(self._model, self._graph, probe, rows=self._targets)
            if not agree(scores, self._expected[probe], share=SHARE_IF_SORTED if sorts_nodes else 1):
                raise UnsupportedError("its outputs differ from the model's own under a trial injection")
        return engine

    def compare_gradients(self, engine: Engine, own: Engine) -> None:
        """On a large graph, the tangle reaches too many rows for the model's own backward pass."""
        for probe in self.injections[: 1 if is_large(self._graph.edge_index) else None]:
            # Exact copies would tie in a maximum, where either of two gradients is right.
            rows = 0.9 * probe.features + 0.1 * self._other_rows(probe.features)
            ours, theirs = (
                way.wire(probe).gradient(rows, lambda scores: scores.sin().sum())[1] for way in (engine, own)
            )
            if not agree(ours.view(1, -1), theirs.view(1, -1), GRADIENT_TOLERANCE):
                raise UnsupportedError("it has a backward pass of its own, which gives other gradients")
