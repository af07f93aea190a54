"""g-Faker's Q-network: structure2vec (Eq. 4) under a perceptron (Eq. 5)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.sparse import Pattern, SparseMatrix, sparse_if_mostly_zeros
from gatecrash.engine import Batch
from gatecrash.engine.batch import NO_PARTNER
from gatecrash.engine.rows import take

VALUES_PER_BLOCK = 2**18


@dataclass(frozen=True, eq=False)
class GraphInputs:
    """The graph, scaled so that a row of features, and a sum over neighbours, are of size 1 or so."""

    x: Tensor | SparseMatrix
    adjacency: SparseMatrix
    edge_scale: float

    @classmethod
    def of(cls, graph: Graph) -> GraphInputs:
        x = graph.x.float()
        x = x / x.square().sum(1).mean().sqrt().clamp(min=1e-12)
        receiver, sender = graph.incoming.expand(np.arange(graph.num_nodes))
        # The mean degree at the end of an edge, since hubs would otherwise swamp the embeddings.
        scale = 1 / float(np.bincount(receiver)[receiver].mean()) if len(receiver) else 1.0
        adjacency = SparseMatrix(Pattern(receiver, sender, (len(x), len(x))), torch.full((len(sender),), scale))
        return cls(sparse_if_mostly_zeros(x), adjacency, scale)


class Embedded(NamedTuple):
    """For each node of the clean graph: μ⁰, μ² before its ReLU, and its term as an action in the perceptron."""

    start: Tensor
    last_sum: Tensor
    as_action: Tensor


class QNetwork(nn.Module):
    """μ⁰ = relu(W₁x), then two rounds of μ_v = relu(W₁x_v + W₂ Σ_j μ_j), and Q = MLP([μ_action, μ_target, y*]).

    The embeddings are those of the modified graph. A fake node's features are zero, so in two rounds it changes
    only the nodes that it is linked to. These are no longer actions, which leaves the target to recompute.
    """

    def __init__(self, features: int, classes: int, embedding: int, hidden: int) -> None:
        super().__init__()
        self.sizes = {"features": features, "classes": classes, "embedding": embedding, "hidden": hidden}
        self.from_features = nn.Parameter(torch.randn(features, embedding) * 0.1)
        self.from_neighbours = nn.Linear(embedding, embedding, bias=False)
        self.from_action = nn.Linear(embedding, hidden, bias=False)
        self.from_state = nn.Linear(embedding + classes, hidden)
        self.output = nn.Linear(hidden, 1)
        nn.init.normal_(self.from_state.weight[:, embedding:].data, std=0.5)

    def embed(self, graph: GraphInputs) -> Embedded:
        own = graph.x @ self.from_features
        start = own.relu()
        first = (own + self.from_neighbours(graph.adjacency @ start)).relu()
        last_sum = own + self.from_neighbours(graph.adjacency @ first)
        return Embedded(start, last_sum, self.from_action(last_sum.relu()))

    def state(self, graph: GraphInputs, embedded: Embedded, batch: Batch, wanted: Ints) -> Tensor:
        """Each injection's term in the perceptron, from its target's embedding and the wanted class."""
        held = (batch.partners != NO_PARTNER)[:, None] & (batch.fakes[:, None] == np.arange(batch.num_fakes)[:, None])
        sums = torch.from_numpy(held).float() @ take(embedded.start, batch.partners.clip(min=0))
        fakes = self.from_neighbours(sums * graph.edge_scale).relu()
        at_target = torch.from_numpy((held & (batch.partners == batch.targets[:, None])[:, None]).any(2))
        received = self.from_neighbours((fakes * at_target[..., None]).sum(1) * graph.edge_scale)
        target = (take(embedded.last_sum, batch.targets) + received).relu()
        return self.from_state(torch.cat([target, one_hot(torch.from_numpy(wanted), self.sizes["classes"])], dim=1))

    def value(self, embedded: Embedded, states: Tensor, actions: Ints) -> Tensor:
        return self.output((states + take(embedded.as_action, actions)).relu())[:, 0]

    @torch.no_grad()
    def values(self, embedded: Embedded, states: Tensor) -> Tensor:
        """Q for every state and every node, in blocks that stay in the processor's cache."""
        actions = embedded.as_action.T.contiguous()
        blocks = states.split(max(VALUES_PER_BLOCK // actions.numel(), 1))
        values = [(self.output.weight @ (block[..., None] + actions).relu_())[:, 0] for block in blocks]
        return torch.cat(values) + self.output.bias
