"""What a single-node attack is handed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Bools, Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.edge_choice import EdgeChoice
from gatecrash.core.threat.threat import Budget
from gatecrash.engine import Batch, Engine
from gatecrash.engine.batch import NO_PARTNER
from gatecrash.metrics.margins import margins, typical_margin

ANY_CLASS = -1
VALUES_PER_GROUP = 2**22
MOST_NODES_IN_FULL = 2**15
FAKES_SHARING_CANDIDATES = 16
# The engine and the real forward pass round differently, so a win has to be by more than that.
SAFE_LEAD = 1e-4


@dataclass(frozen=True, eq=False)
class Pairs:
    """Independent goals: move `nodes[i]` out of the class `current[i]` and into `to[i]`, which is -1 for any."""

    nodes: Ints
    current: Ints
    to: Ints

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, chosen: Ints | Bools | slice) -> Pairs:
        return Pairs(self.nodes[chosen], self.current[chosen], self.to[chosen])

    def gap(self, scores: Tensor) -> Tensor:
        """How far each goal is from being met, in logits. It is met below zero."""
        anywhere, classes = self._aims()
        lead = margins(scores, classes)
        return torch.where(anywhere, lead, -lead)

    def cross_entropy(self, scores: Tensor) -> Tensor:
        """−ln p_to, or ln p_current."""
        anywhere, classes = self._aims()
        log_p = scores.log_softmax(1).gather(1, classes[:, None])[:, 0]
        return torch.where(anywhere, log_p, -log_p)

    def towards(self, clean: Tensor, rank: int = 0) -> Pairs:
        """With a class for every goal: where any will do, the likeliest other one, or the next by `rank`."""
        others = clean.scatter(1, torch.from_numpy(self.current)[:, None], -torch.inf)
        rival = others.argsort(dim=1, descending=True, stable=True)[:, rank % (clean.shape[1] - 1)].numpy()
        return replace(self, to=np.where(self.to == ANY_CLASS, rival, self.to))

    def _aims(self) -> tuple[Tensor, Tensor]:
        anywhere = self.to == ANY_CLASS
        return torch.from_numpy(anywhere), torch.from_numpy(np.where(anywhere, self.current, self.to))


class FlipProblem:
    """`graph` carries only the labels that the attacker knows. The engine's targets are all the nodes.

    The attacked model is the victim, or a surrogate under `transfer`. Under `query` an attack gets its outputs
    from `query` and `clean`, and nothing else. The engine gives new links the values of `edge_choice`.
    """

    def __init__(
        self,
        access: str,
        engine: Engine,
        graph: Graph,
        budget: Budget,
        pairs: Pairs,
        edge_choice: EdgeChoice | None = None,
    ) -> None:
        self.access = access
        self.edge_choice = edge_choice
        self.graph = graph
        self.budget = budget
        self.pairs = pairs
        self.clean = engine.clean
        self.queries = 1
        self.way, self.notes = engine.way, engine.notes
        self._engine = engine
        self._is_linkable = np.isin(np.arange(graph.num_nodes), budget.linkable)
        # A surrogate's boundary is not the victim's, so a transferred attack spends its whole budget.
        self._winning_gap = (
            -np.inf if access == "transfer" else -SAFE_LEAD * typical_margin(engine.clean[: len(graph.scored_nodes)])
        )

    def query(self, batch: Batch) -> Tensor:
        """Each injection's target's logits. One injection is one query."""
        self.queries += len(batch)
        with torch.no_grad():
            return self._engine.scores_apart(batch)

    def is_won(self, pairs: Pairs, scores: Tensor) -> Bools:
        return pairs.gap(scores).numpy() < self._winning_gap

    @property
    def engine(self) -> Engine:
        if self.access == "query":
            raise InputError("This attack needs gradients, which query access does not give.")
        return self._engine

    @cached_property
    def classes(self) -> Ints:
        """Every node's label where the attacker knows it, else its predicted class."""
        return torch.where(self.graph.y >= 0, self.graph.y, self.clean.argmax(1)).numpy()

    def may_link(self, targets: Ints, partners: Ints) -> Bools:
        """Whether an attack on each target may link to each partner. The two broadcast."""
        return self._is_linkable[partners] & ((targets != partners) | self.budget.threat.link_targets)

    @property
    def shortlists(self) -> bool:
        """Whether the graph is so large that partners are chosen from candidates, not from all nodes."""
        return self.graph.num_nodes > MOST_NODES_IN_FULL

    def groups(self, has_candidates: bool = True) -> Iterator[Pairs]:
        """The pairs, in groups small enough for a table of their fake nodes by their possible partners."""
        size = VALUES_PER_GROUP // max(self.graph.num_nodes, self.graph.num_features)
        size = max((FAKES_SHARING_CANDIDATES if has_candidates and self.shortlists else size) // self.budget.nodes, 1)
        for start in range(0, len(self.pairs), size):
            yield self.pairs[start : start + size]

    def unlinked(self, pairs: Pairs, features: Tensor | None = None) -> Batch:
        """An injection for each pair, with no edges yet. Without `features`, all share one valid row."""
        fakes, count = self.budget.nodes, len(pairs)
        rows = np.arange(count * fakes).reshape(count, fakes)
        if features is None or self.budget.domain.is_fixed:
            domain = self.budget.domain
            features, rows = domain.project(domain.lower[None].clone()), np.zeros_like(rows)
        places = min(self.budget.edges, fakes * self.budget.links_per_fake)
        in_turn = np.tile(np.arange(places) % fakes, (count, 1))
        return Batch(pairs.nodes, features, rows, in_turn, np.full_like(in_turn, NO_PARTNER), self.budget.directed)


FlipAttack = Callable[[FlipProblem, np.random.Generator], list[Batch]]
"""By convention a frozen dataclass of settings. Its batches hold one injection for each pair, in order.
If it cannot run under every access, its attribute `accesses` names those under which it can."""
