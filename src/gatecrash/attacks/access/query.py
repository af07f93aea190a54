"""Query access: the graph, the public labels, and the victim's outputs."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from gatecrash.attacks.access.oracle import Oracle
from gatecrash.attacks.access.problem import Problem, WhiteBox, public_labels
from gatecrash.attacks.access.surrogates import SURROGATES, Surrogates
from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.goal import Aim
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.threat import Budget
from gatecrash.core.threat.validation import validate
from gatecrash.engine import Engine, build_engine
from gatecrash.engine.real_pass import real_scores
from gatecrash.metrics.margins import typical_margin
from gatecrash.models.adapter.classifier import Classifier
from gatecrash.models.training.imitation import imitate
from gatecrash.models.zoo.builtin import BuiltinModel

TYPICAL_LEAD = 3.0


class Query(Problem):
    """Neither the victim's weights or gradients, nor any target's label.

    The victim's logits are given centred and on one scale, whatever its own. `engines` are imitations of it,
    trained on what it says of the clean graph.

    Args:
        surrogates: Those of the transfer problem with the same targets, which saves training them again.
        imitations: Where those of this victim are kept, for the same reason.
    """

    access = "query"
    _victim: Engine

    def __init__(
        self,
        victim: Classifier,
        graph: Graph,
        budget: Budget,
        aim: Aim,
        seed: int,
        surrogates: Surrogates | None = None,
        imitations: dict[str, BuiltinModel] | None = None,
    ) -> None:
        super().__init__(self._known(graph, aim), budget, aim, seed)
        if surrogates is not None:
            self.surrogates = surrogates
        self._imitations = {} if imitations is None else imitations
        # The engine only answers sooner what the forward pass would.
        self._victim = build_engine(victim, graph, aim.targets)
        with torch.no_grad():
            scores = real_scores(victim, graph, Injection.empty(graph), rows=graph.scored_nodes)
        self.queries = 1
        self._unit = typical_margin(scores) / TYPICAL_LEAD
        self._clean = self._rescaled(scores)

    @staticmethod
    def _known(graph: Graph, aim: Aim) -> Graph:
        return graph.with_labels_of(public_labels(graph, aim.targets))

    def ask(self, injection: Injection) -> Tensor:
        """The targets' logits under an injection that keeps to the threat. This is one query."""
        self._count(injection)
        return self._rescaled(self._in_role(self._victim).scores(injection))

    def oracle(self, targets: Ints) -> Oracle:
        return Oracle(self._in_role(self._victim).narrowed(targets), self._count)

    def _count(self, injection: Injection) -> None:
        validate(injection, self.graph, self.budget)
        self.queries += 1

    @property
    def clean(self) -> Tensor:
        """The targets' logits without an injection."""
        return self._clean[self.aim.targets]

    def engines(self, surrogates: Sequence[str], hedged: bool = False) -> list[Engine]:
        layers = dict.fromkeys(SURROGATES[kind][0] for kind in surrogates)
        return self._engines_of(list(layers), hedged)

    def labels(self, engine: Engine) -> Tensor:
        return self.clean.argmax(1)

    def beliefs(self) -> Tensor:
        return self._beliefs

    @property
    def way(self) -> str:
        return self._victim.way

    @property
    def notes(self) -> tuple[str, ...]:
        return self._victim.notes

    @cached_property
    def _beliefs(self) -> Tensor:
        """The victim's opinion and, if there are labels to learn from, a second one."""
        own = (2 * self.clean).softmax(1)
        if not len(self.surrogates.training_nodes):
            return own
        return (own + self.surrogates.label_beliefs(self.aim.targets)) / 2

    def _surrogate(self, kind: str) -> BuiltinModel:
        if kind not in self._imitations:
            self._imitations[kind] = imitate(kind, self.graph, self._clean, stream(self.seed, "imitation", kind))
        return self._imitations[kind]

    def _rescaled(self, scores: Tensor) -> Tensor:
        return ((scores - scores.mean(1, keepdim=True)) / self._unit).to(self.graph.x.dtype)


class QueryWithLabels(Query):
    """A white-box attacker, who has every true label, and finds the victim's answers more useful than its gradients."""

    access = WhiteBox.access

    @staticmethod
    def _known(graph: Graph, aim: Aim) -> Graph:
        return graph

    def labels(self, engine: Engine) -> Tensor:
        return self.graph.y[self.aim.targets]

    @cached_property
    def _beliefs(self) -> Tensor:
        return one_hot(self.graph.y[self.aim.targets], self._clean.shape[1]).to(self._clean.dtype)
