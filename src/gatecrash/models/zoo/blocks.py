"""The rows and edges that some nodes' outputs need, hop by hop: all of them, or a sample of each row's neighbours."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Floats, Ints, distinct, rank_in_group, spans, stable_order
from gatecrash.core.graph.adjacency import Adjacency
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import mirrored
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.sparse import Pattern, SparseMatrix
from gatecrash.core.threat.injection import Injection
from gatecrash.models.zoo.cosines import link_cosines
from gatecrash.models.zoo.edge_list import check_ends
from gatecrash.models.zoo.median import SoftMedian

MOST_ATTENDED_EDGES = 100_000
LEAST_NEIGHBOURS = 4
NEIGHBOUR_SAMPLES = 8


class Added(NamedTuple):
    """The injection's edges into a block's inputs: places among those, and node numbers.

    The edges into outputs come first, and are the block's last links.
    """

    receivers: Ints
    senders: Ints


class Block:
    """One hop, from input rows to output rows, which are the first of the inputs.

    Args:
        links: Edges as (output, input), without self-loops.
        shares: How many of the graph's edges each link stands for.
        degree: Each input's true number of incoming edges, without self-loops.
        loops: Each output's self-loops.
        like: A tensor of the type and on the device that the model has.
        nodes: Each input's node number.
        added: The fake edges.
        relations: Each link's, if the graph has types.
    """

    def __init__(
        self,
        links: Pattern,
        shares: Floats,
        degree: Ints,
        loops: Ints,
        like: Tensor,
        nodes: Ints,
        added: Added,
        relations: Ints | None = None,
    ) -> None:
        self.nodes, self.added, self._relations = nodes, added, relations
        self._by_relation: dict[int, tuple[SparseMatrix, Tensor]] = {}
        self.outputs, self.inputs = links.shape
        self.links, self._shares, self.degree, self._loops, self._like = links, shares, degree, loops, like
        self._attended: list[Attended] = []

    @classmethod
    def whole(cls, edge_index: Tensor, x: Tensor) -> Block:
        """All of a graph's edges, between the rows of `x`."""
        (senders, receivers), size = edge_index.cpu().long().numpy(), len(x)
        check_ends(edge_index, size)
        apart = senders != receivers
        links = Pattern(receivers[apart], senders[apart], (size, size))
        degree, loops = (np.bincount(receivers[chosen], minlength=size) for chosen in (apart, ~apart))
        return cls(links, np.ones(len(links.rows)), degree, loops, x, np.arange(size), Added(senders[:0], senders[:0]))

    def shares_on(self, device: torch.device) -> Tensor:
        return self._mirrored_shares(device)[0]

    def receivers_on(self, device: torch.device) -> Tensor:
        return self.links.ends_on(device)[0]

    def dots(self, rows: Tensor) -> Tensor:
        """Between the ends of each link."""
        return self.links.dots(rows[: self.outputs], rows)

    def cosines(self, rows: Tensor) -> Tensor:
        return link_cosines(self.links, rows)

    def weighted(self, values: Tensor) -> SparseMatrix:
        return SparseMatrix(self.links, values)

    @cached_property
    def normalised(self) -> SparseMatrix:
        """GCN's matrix. It has the true degrees, so a sampled product is an unbiased estimate of the whole one."""
        return SparseMatrix(self._looped[0], self._tensor(self._scaled(-0.5)))

    @cached_property
    def squared(self) -> SparseMatrix:
        """GCN's matrix with each edge's entry squared."""
        return SparseMatrix(self._looped[0], self._tensor(self._scaled(-1.0)))

    @cached_property
    def soft_median(self) -> SoftMedian:
        """With the weights of GCN's matrix."""
        return SoftMedian(self._looped[0], self._scaled(-0.5), self._like.dtype)

    @cached_property
    def mean(self) -> SparseMatrix:
        pattern, shares = self._as_given
        return SparseMatrix(pattern, self._tensor(shares / (self.degree[: self.outputs] + self._loops)[pattern.rows]))

    @cached_property
    def total(self) -> SparseMatrix:
        pattern, shares = self._as_given
        return SparseMatrix(pattern, self._tensor(shares))

    def relation_mean(self, relation: int, messages: Tensor) -> tuple[Tensor, Tensor]:
        """Each output's mean over one relation's links, and their number."""
        if relation not in self._by_relation:
            chosen = slice(None) if self._relations is None else self._relations == relation
            rows, shares = self.links.rows[chosen], self._shares[chosen]
            counts = np.bincount(rows, shares, self.outputs).astype(float)
            pattern = Pattern(rows, self.links.columns[chosen], self.links.shape)
            self._by_relation[relation] = (
                SparseMatrix(pattern, self._tensor(shares / counts[rows])),
                self._tensor(counts),
            )
        matrix, numbers = self._by_relation[relation]
        return matrix @ messages, numbers

    def attended(self, turn: int) -> Attended:
        """All edges or, past a limit, one of a few samples that keep each self-loop and as many neighbours as fit."""
        links = len(self._shares)
        is_whole = links + self.outputs <= MOST_ATTENDED_EDGES
        turn = 0 if is_whole else turn % NEIGHBOUR_SAMPLES
        while len(self._attended) <= turn:
            pattern, shares = self._with_loops(np.arange(self.outputs))
            if not is_whole:
                edges_at_cap = np.bincount(rank_in_group(pattern.rows)).cumsum()
                cap = max(int(np.searchsorted(edges_at_cap, MOST_ATTENDED_EDGES)), LEAST_NEIGHBOURS + 1)
                order = np.concatenate([np.arange(links, len(shares)), self._rng.permutation(links)])
                kept = np.sort(order[rank_in_group(pattern.rows[order]) < cap])
                pattern, shares = Pattern(pattern.rows[kept], pattern.columns[kept], pattern.shape), shares[kept]
            self._attended.append(Attended(pattern, self._tensor(np.log(shares))))
        return self._attended[turn]

    @cached_property
    def _mirrored_shares(self) -> Callable[[torch.device], list[Tensor]]:
        return mirrored(self._tensor(self._shares))

    @cached_property
    def _looped(self) -> tuple[Pattern, Floats]:
        return self._with_loops(np.arange(self.outputs))

    def _scaled(self, power: float) -> Floats:
        (pattern, shares), scale = self._looped, (self.degree + 1) ** power
        return shares * scale[pattern.rows] * scale[pattern.columns]

    @cached_property
    def _rng(self) -> np.random.Generator:
        return stream(0, "neighbour samples")

    @property
    def _as_given(self) -> tuple[Pattern, Floats]:
        return self._with_loops(np.repeat(np.arange(self.outputs), self._loops))

    def _with_loops(self, looped: Ints) -> tuple[Pattern, Floats]:
        rows, columns = (np.concatenate([ends, looped]) for ends in (self.links.rows, self.links.columns))
        return Pattern(rows, columns, self.links.shape), np.concatenate([self._shares, np.ones(len(looped))])

    def _tensor(self, values: Floats) -> Tensor:
        return torch.from_numpy(values).to(self._like)


class Attended:
    """The edges of one softmax. Adding `log_shares` to the scores makes a sampled edge count for all it stands for."""

    def __init__(self, pattern: Pattern, log_shares: Tensor) -> None:
        self.log_shares = log_shares[:, None]
        self.receiver, self.sender = torch.from_numpy(np.stack([pattern.rows, pattern.columns])).to(log_shares.device)
        self._per_head = {1: pattern}

    def per_head(self, heads: int) -> Pattern:
        if heads not in self._per_head:
            self._per_head[heads] = self._per_head[1].repeated(heads)
        return self._per_head[heads]


@dataclass(frozen=True, eq=False)
class Field:
    """`rows` are the real nodes whose features go in, after any fake nodes'. The first block is applied first."""

    rows: Ints
    blocks: list[Block]


@dataclass(frozen=True)
class Sampling:
    """At most `fanout` neighbours for each row."""

    fanout: int
    rng: np.random.Generator

    def expand(self, adjacency: Adjacency, nodes: Ints) -> tuple[Ints, Ints, Floats]:
        """(position in `nodes`, place in the lists, edges that it stands for). A hub costs no more than others."""
        degree = adjacency.degree(nodes)
        counts = np.minimum(degree, self.fanout)
        owner, slot = spans(np.zeros_like(counts), counts)
        # One neighbour from each equal stretch of the list.
        places = (slot * degree[owner] + self.rng.integers(degree[owner])) // counts[owner]
        return owner, adjacency.pointers[nodes][owner] + places, degree[owner] / counts[owner]


class Fields:
    """Makes receptive fields in one graph, each at the cost of its own size."""

    def __init__(self, graph: Graph, like: Tensor) -> None:
        self._graph, self._like = graph, like
        self._position = np.empty(graph.num_nodes, dtype=np.int64)

    def __call__(
        self, nodes: Ints, hops: int, sampling: Sampling | None = None, injection: Injection | None = None
    ) -> Field:
        """The field whose outputs are the fake nodes and then `nodes`, which are distinct.

        Fake edges are never sampled, and end at fake nodes or at `nodes`.
        """
        graph, position = self._graph, self._position
        fakes = 0 if injection is None else injection.num_nodes
        position[nodes] = fakes + np.arange(len(nodes))
        added = np.empty((2, 0), dtype=np.int64) if injection is None else injection.edge_index.cpu().numpy()
        added = np.where(added < graph.num_nodes, position.take(added, mode="clip"), added - graph.num_nodes)
        blocks: list[Block] = []
        for _ in range(hops):
            if blocks and sampling is None and blocks[0].inputs == blocks[0].outputs:
                blocks.insert(0, blocks[0])
                continue
            if sampling is None:
                owner, places = spans(graph.incoming.pointers[nodes], graph.incoming.pointers[nodes + 1])
                shares: Floats = np.ones(len(owner))
            else:
                owner, places, shares = sampling.expand(graph.incoming, nodes)
            neighbours, relations = graph.incoming.neighbours[places].astype(np.int64, copy=False), None
            if graph.edge_type is not None:
                new = None if injection is None else injection.edge_type
                relations = np.append(self._relations[places], places[:0] if new is None else new.numpy())
            position[neighbours] = -1
            position[nodes] = 0
            wider = np.concatenate([nodes, distinct(neighbours[position[neighbours] < 0])])
            position[wider] = fakes + np.arange(len(wider))
            links = Pattern(
                np.concatenate([fakes + owner, added[1]]),
                np.concatenate([position[neighbours], added[0]]),
                (fakes + len(nodes), fakes + len(wider)),
            )
            degree = np.pad(graph.incoming.degree(wider), (fakes, 0)) + np.bincount(added[1], minlength=links.shape[1])
            shares = np.concatenate([shares, np.ones(added.shape[1])])
            loops = np.pad(graph.self_loops[nodes], (fakes, 0))
            inputs = np.concatenate([graph.num_nodes + np.arange(fakes), wider])
            blocks.insert(
                0, Block(links, shares, degree, loops, self._like, inputs, Added(added[1], inputs[added[0]]), relations)
            )
            nodes = wider
        return Field(nodes, blocks)

    @cached_property
    def _relations(self) -> Ints:
        assert self._graph.edge_type is not None
        return self._graph.edge_type.numpy()[incoming_numbers(self._graph)]


def incoming_numbers(graph: Graph) -> Ints:
    """The number in `edge_index` of each edge in `graph.incoming`."""
    senders, receivers = graph.edge_index.numpy()
    links = np.flatnonzero(senders != receivers)
    return links[stable_order(receivers[links])]
