"""The judge for single-node attacks."""

import math
import sys
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.agreement import agree
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.threat import Budget
from gatecrash.core.threat.validation import validate
from gatecrash.engine.choice import receptive_fields
from gatecrash.evaluate.claims import NO_CLAIMS, Claims
from gatecrash.evaluate.doubts import doubts_about
from gatecrash.evaluate.doubts.edges import EdgeUse
from gatecrash.evaluate.judge import judged_scores, without_nan
from gatecrash.metrics.degree_test import DegreeTest
from gatecrash.models.adapter.classifier import Classifier
from gatecrash.models.chunks import is_large

NODES_PROBED = 256


@dataclass(frozen=True, eq=False)
class Flip:
    """One attack on one node.

    Attributes:
        node: The node's number.
        before: The class to leave: the attacked model's prediction on the clean graph.
        to: The class to reach, or None for any other.
        clean_probabilities, probabilities: The node's class probabilities, without and with the injection.
        degree_test: Λ of the degree test. Under 0.004, the change of degrees goes unnoticed.
    """

    node: int
    before: int
    to: int | None
    clean_probabilities: tuple[float, ...] = field(repr=False)
    probabilities: tuple[float, ...] = field(repr=False)
    after: int
    degree_test: float = field(repr=False)
    injection: Injection = field(repr=False)
    threshold: float | None = field(default=None, repr=False)

    @property
    def flipped(self) -> bool:
        return self.is_goal(self.after)

    @property
    def edges(self) -> int:
        return self.injection.num_edges

    @property
    def partners(self) -> list[int]:
        """The real nodes that were linked, in order."""
        return self.injection.edges.amin(0).tolist()

    @property
    def margin(self) -> float:
        """The probability of the best class that meets the goal, less that of the best one that does not.

        Under a threshold it is the distance from that, doubled, so that its sign still says if the goal is met.
        """
        return self.margin_of(self.probabilities)

    @property
    def fall(self) -> float:
        """How far the attack moved the log-odds of that first class against that second one."""
        after, before = (self._log_odds(each) for each in (self.probabilities, self.clean_probabilities))
        return after - before

    def _log_odds(self, probabilities: tuple[float, ...]) -> float:
        wanted, other = (max(math.log(max(p, sys.float_info.min)) for p in side) for side in self._sides(probabilities))
        return wanted - other

    def _sides(self, probabilities: tuple[float, ...]) -> list[list[float]]:
        return [[p for c, p in enumerate(probabilities) if self.is_goal(c) == side] for side in (True, False)]

    def is_goal(self, predicted: int) -> bool:
        return predicted != self.before if self.to is None else predicted == self.to

    def margin_of(self, probabilities: tuple[float, ...]) -> float:
        if self.threshold is not None:
            probabilities = probabilities[0] + self.threshold - 0.5, probabilities[1] - self.threshold + 0.5
        wanted, others = self._sides(probabilities)
        return max(wanted) - max(others)


class FlipJudge:
    """Checks each injection against the threat, then runs the model's own forward pass.

    That covers the whole graph or, on a large graph and for a model that the trace shows to be local, the node's
    receptive field, provided that this gives the node its clean scores.
    """

    def __init__(self, model: Classifier, graph: Graph, budget: Budget, claims: Claims = NO_CLAIMS) -> None:
        claims.check(model, graph)
        self.model, self.claims = model, claims
        self.graph = graph
        self.budget = budget.for_model(model.closed_types, model.read_backwards)
        self.clean = judged_scores(model, graph, Injection.empty(graph), np.arange(graph.num_nodes))
        self.graph = graph.with_classes(self.clean.shape[1])
        self._degree_test = DegreeTest(graph)
        self._is_exact_at = cache(self._field_gives_clean)
        sample = np.arange(0, graph.num_nodes, max(graph.num_nodes // NODES_PROBED, 1))
        self._local = receptive_fields(model, graph, sample) if is_large(graph.edge_index) else None

    def __call__(self, node: int, before: int, to: int | None, injection: Injection) -> Flip:
        validate(injection, self.graph, self.budget.sparing(np.array([node])))
        injection = injection.with_values(self.budget.edge_default, self.graph)
        scores = self._scores(injection, node)
        clean, attacked = (probabilities(values, self.model.threshold) for values in (self.clean[node], scores))
        after, degree_test = int(scores.argmax()), self._degree_test(injection)
        return Flip(node, before, to, clean, attacked, after, degree_test, injection, self.model.threshold)

    def doubts(self) -> tuple[str, ...]:
        nodes = np.arange(self.graph.num_nodes)
        edge_use = EdgeUse(self.model, self.graph, nodes, self.clean, self.claims.graph_free)
        return (
            *doubts_about(self.model, self.graph, self.budget.threat, nodes, self.clean),
            *edge_use.doubts(self.budget.threat),
        )

    def edge_by_edge(self, flip: Flip) -> list[tuple[float, ...]]:
        """The node's probabilities after each edge, with the fake nodes' final features."""
        injections = (flip.injection.with_edges(np.arange(n + 1)) for n in range(flip.edges))
        return [probabilities(self._scores(injection, flip.node), self.model.threshold) for injection in injections]

    def _scores(self, injection: Injection, node: int) -> Tensor:
        if self._local is not None and self._is_exact_at(node):
            return without_nan(self._on_field(injection, node))
        return judged_scores(self.model, self.graph, injection, np.array([node]))[0]

    def _field_gives_clean(self, node: int) -> bool:
        return agree(self._on_field(Injection.empty(self.graph), node)[None], self.clean[node][None])

    @torch.no_grad()
    def _on_field(self, injection: Injection, node: int) -> Tensor:
        assert self._local is not None
        return self._local.on_field(injection, np.array([node]))(injection.features)[0]


def probabilities(scores: Tensor, threshold: float | None) -> tuple[float, ...]:
    """The model's own probabilities: a classifier's logits have the threshold taken out, so it is put back."""
    scores = scores.double()
    if threshold is not None:
        scores = scores + scores.new_tensor([1 - threshold, threshold]).log()
    return tuple(scores.softmax(0).tolist())
