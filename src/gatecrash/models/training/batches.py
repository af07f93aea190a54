"""What a training step sees: all the examples on a small graph, and a sample of them on a large one.

On samples, unbalanced classes are drawn equally often, and validation runs ten times on one fixed sample. The default
recipe's rate falls to zero over the last third. Sampling that drops many edges regularises enough, so then
there is no dropout, and less weight decay. The recipe `kipf` keeps its decay, and validates after each step.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from gatecrash.core.arrays import Floats, Ints, spans
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.sparse import Pattern, Rows, SparseMatrix, Stacked, sparse_if_mostly_zeros
from gatecrash.core.threat.injection import Injection
from gatecrash.models.training.block_forward import block_forward, dropped
from gatecrash.models.zoo.blocks import Block, Fields, Sampling
from gatecrash.models.zoo.builtin import BuiltinModel
from gatecrash.models.zoo.defended import Noise, in_stages, staged_forward
from gatecrash.models.zoo.edge_filter import EdgeFilter, edge_filter_for
from gatecrash.models.zoo.pruning import pruned_graph

MOST_FULL_BATCH_NODES = 30_000
MOST_FULL_BATCH_EDGES = 1_000_000
MOST_FULL_BATCH_STORED_VALUES = 2**27
# Wide rows are mostly sparse words. They are cheap in a whole pass, which keeps them sparse, and dear in a sample.
WIDE_ABOVE = 1024
MOST_FULL_BATCH_WIDE_NODES = 100_000
BATCH_NODES = 256
LEAST_BATCH_NODES = 16
ROWS_PER_NODE = 256
VALUES_PER_BATCH = 2**25
SAMPLED_APPNP_HOPS = 2
STEPS_PER_EPOCH = 2
VALIDATION_BATCHES = 6
THIN_BELOW = 0.6


class Examples(NamedTuple):
    graph: Graph
    nodes: Ints


Wire = Callable[[Injection], Callable[[Tensor], Tensor]]
"""From an injection's edges to the examples' logits, as a differentiable function of the fake features."""

Adversary = Callable[[Wire, Examples, np.random.Generator], Injection]
"""Attacks the examples, by links to any nodes. It sees the model only through `Wire`, so any model will do."""


def is_large(graph: Graph) -> bool:
    return (
        graph.num_nodes > (MOST_FULL_BATCH_WIDE_NODES if graph.num_features > WIDE_ABOVE else MOST_FULL_BATCH_NODES)
        or graph.edge_index.shape[1] > MOST_FULL_BATCH_EDGES
        or (graph.is_stored and graph.x.numel() > MOST_FULL_BATCH_STORED_VALUES)
    )


def fanout_for(hops: int) -> int:
    """Deeper models sample fewer neighbours, so that a node needs about the same number of rows."""
    return max(round(ROWS_PER_NODE ** (1 / max(hops, 1))) - 1, 2)


def batch_size(graph: Graph) -> int:
    """Fewer nodes where rows are wide, so that a batch's features take bounded memory."""
    return min(max(VALUES_PER_BATCH // (ROWS_PER_NODE * graph.num_features), LEAST_BATCH_NODES), BATCH_NODES)


@dataclass(eq=False)
class _Batch:
    """`picked` are the examples' positions among the last block's outputs. `penalties` are the last pass's."""

    model: BuiltinModel
    x: Tensor | SparseMatrix
    blocks: list[Block]
    picked: Tensor
    edge_filter: EdgeFilter
    marks: Tensor | None
    turn: int = 0
    penalties: list[Tensor] = field(default_factory=list)

    def scores(self, fake: Tensor | None = None, dropout_rng: np.random.Generator | None = None) -> Tensor:
        real, drop, noise, self.penalties = self.x, None, None, []
        like = next(self.model.parameters())
        raw = like.new_empty(0, self.model.architecture.features) if fake is None else fake.to(like.device)
        fake = None if fake is None else self.model.standardise(raw)
        if dropout_rng is not None:
            self.turn += 1
            drop = partial(dropped, rate=self.model.architecture.dropout, rng=dropout_rng)
            noise = Noise(drop, partial(_normal, rng=dropout_rng), self.penalties)
            real = drop(real) if isinstance(real, Tensor) else SparseMatrix(real.pattern, drop(real.values))
            fake = None if fake is None else drop(fake)
        x: Rows = real if fake is None else Stacked(fake, real)
        if self.model.is_defended:
            scores = staged_forward(in_stages(self.model.convs), x, self.blocks, self.edge_filter(raw), noise)
        else:
            marks = None if self.marks is None else torch.cat([raw[:, -self.marks.shape[1] :].detach(), self.marks])
            scores = block_forward(self.model, x, self.blocks, drop, self.turn, marks)
        return scores.index_select(0, self.picked)


def _normal(like: Tensor, rng: np.random.Generator) -> Tensor:
    return torch.from_numpy(rng.standard_normal(like.shape)).to(like)


class Batches:
    """A model's logits for examples, under an adversary's injection if there is one.

    Args:
        model: The model in training.
        examples: Distinct nodes, and their graph.
        weights: Each class's weight. On a large graph it sets how often the class is drawn.
        adversary: Attacks each batch afresh.
        every_row: On a small graph, compute every row, and not only those that the examples need.
    """

    def __init__(
        self,
        model: BuiltinModel,
        examples: Examples,
        weights: Tensor | None = None,
        adversary: Adversary | None = None,
        every_row: bool = False,
    ) -> None:
        self._model, self._adversary, self._weights = model, adversary, weights
        self._graph, self._nodes = examples
        self._like = next(model.parameters())
        self._fields = Fields(pruned_graph(self._graph) if model.prunes else self._graph, self._like)
        self.is_sampled = is_large(self._graph)
        every_row = every_row and not model.is_defended and model.encoder is None
        self._every_row = not self.is_sampled and (every_row or model.head is not None)
        # An APPNP's weights serve for any number of hops, and ten sampled ones would be nothing but noise.
        self._hops = SAMPLED_APPNP_HOPS if self.is_sampled and model.architecture.kind == "appnp" else model.hops

    @property
    def steps_per_epoch(self) -> int:
        return STEPS_PER_EPOCH if self.is_sampled else 1

    @cached_property
    def is_thin(self) -> bool:
        """Sampling drops about as many edges as dropout would features. With both, a model learns little."""
        if not self.is_sampled:
            return False
        degree = self._graph.incoming.degree(self._nodes)
        return bool(np.minimum(degree, fanout_for(self._hops)).sum() < THIN_BELOW * degree.sum())

    def draw(self, rng: np.random.Generator, with_dropout: bool = True) -> tuple[Tensor, Ints]:
        """The logits of one batch, and its nodes."""
        return self._draw(rng, with_dropout)[:2]

    def _draw(self, rng: np.random.Generator, with_dropout: bool) -> tuple[Tensor, Ints, list[Tensor]]:
        nodes = self._sample(rng) if self.is_sampled else self._nodes
        dropout_rng = rng if with_dropout and not self.is_thin else None
        if self._adversary is None:
            batch = self._batch(nodes, rng) if self.is_sampled else self._only_batch
            return batch.scores(None, dropout_rng), nodes, batch.penalties
        injection = self._adversary(
            lambda wiring: self._batch(nodes, rng, wiring).scores, Examples(self._graph, nodes), rng
        )
        batch = self._batch(nodes, rng, injection)
        return batch.scores(injection.features, dropout_rng), nodes, batch.penalties

    def loss(self, rng: np.random.Generator) -> Tensor:
        """The cross-entropy of one batch, with dropout, and the model's own penalties."""
        scores, nodes, penalties = self._draw(rng, with_dropout=True)
        weights = None if self._weights is None or self.is_sampled else self._weights.to(scores)
        return sum(penalties, cross_entropy(scores, self._graph.y[nodes].to(scores.device), weights))

    @torch.no_grad()
    def evaluate(self) -> tuple[Tensor, Tensor]:
        """Logits without dropout, and labels. A large graph gives the same bounded sample every time."""
        rng = stream(0, "validation")
        drawn = [self.draw(rng, with_dropout=False) for _ in range(VALIDATION_BATCHES if self.is_sampled else 1)]
        scores = torch.cat([scores for scores, _ in drawn])
        return scores, self._graph.y[np.concatenate([nodes for _, nodes in drawn])].to(scores.device)

    def _sample(self, rng: np.random.Generator) -> Ints:
        # An edge costs several times as much under attention.
        size = batch_size(self._graph) // (2 if self._model.architecture.kind == "gat" else 1)
        return self._nodes[np.searchsorted(self._line[:-1], rng.random(size) * self._line[-1])]

    @cached_property
    def _line(self) -> Floats:
        """The examples end to end, each as long as its class's weight."""
        if self._weights is None:
            return np.arange(1.0, len(self._nodes) + 1)
        return self._weights[self._graph.y[self._nodes]].double().cumsum(0).numpy()

    @cached_property
    def _only_batch(self) -> _Batch:
        return self._batch(self._nodes, None)

    def _batch(self, nodes: Ints, rng: np.random.Generator | None, injection: Injection | None = None) -> _Batch:
        injection = injection and injection.on(self._graph)
        # A field's fake edges end at its outputs.
        ends = nodes if injection is None else np.concatenate([nodes, injection.edges.numpy().ravel()])
        count = self._graph.num_nodes
        outputs = np.arange(count) if self._every_row else np.unique(ends[ends < count])
        picked = np.searchsorted(outputs, nodes)
        sampling = Sampling(fanout_for(self._hops), rng) if self.is_sampled and rng is not None else None
        field = self._fields(outputs, self._hops, sampling, injection)
        fakes = 0 if injection is None else injection.num_nodes
        positions = torch.from_numpy(picked + fakes).to(self._like.device)
        edge_filter = edge_filter_for(self._model, self._graph, field.blocks, fakes)
        marks = self._model.marks(self._graph.x)
        marks = None if marks is None else marks[field.rows].to(self._like)
        return _Batch(self._model, self._rows(field.rows), field.blocks, positions, edge_filter, marks)

    def _rows(self, nodes: Ints) -> Tensor | SparseMatrix:
        if self.is_sampled:
            return self._model.standardise(self._graph.rows(nodes).to(self._like))
        if isinstance(x := self._features, Tensor):
            return x[nodes]
        starts, stops = np.searchsorted(x.pattern.rows, [nodes, nodes + 1])
        owner, entries = spans(starts, stops)
        pattern = Pattern(owner, x.pattern.columns[entries], (len(nodes), self._graph.num_features))
        return SparseMatrix(pattern, x.values[entries])

    @cached_property
    def _features(self) -> Tensor | SparseMatrix:
        return sparse_if_mostly_zeros(self._model.standardise(self._graph.x.to(self._like)))
