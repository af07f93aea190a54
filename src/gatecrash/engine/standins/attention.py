"""Layers that take a softmax-weighted mean of their neighbours' messages."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, linear, pad
from torch_geometric.nn import GATConv, GATv2Conv

from gatecrash.core.arrays import Bools, Ints, stable_order
from gatecrash.core.graph import Graph
from gatecrash.core.injection import Injection
from gatecrash.core.sparse import Pattern, SparseMatrix
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import NO_ROWS, Changes, RowSet, take
from gatecrash.engine.standins.base import EdgeSlope, Hop, StandIn, UnsupportedError
from gatecrash.engine.standins.weighting import Weighting

LARGEST_LOG_WEIGHT = 30.0
# The peak's own weight is 1, so only a row without edges has a smaller total.
LEAST_TOTAL = 0.5
EDGES_PER_PIECE = 2**17


class Pooled(NamedTuple):
    """Some of each row's edges, summed up for each head: the log of their total weight, and their mean."""

    log_weight: Tensor
    mean: Tensor


class Parts(NamedTuple):
    message: Tensor
    as_sender: Tensor
    as_receiver: Tensor
    residual: Tensor


class AttentionStandIn(StandIn):
    """Edges with no live end are pooled once for each wiring, and join each softmax as one more term.

    A row whose real edges are all unchanged takes its pool from a cache. Any other is summed afresh, not taken
    out of a cached sum: one term can hold nearly all of a softmax, and what remained would be rounding error.
    """

    def __init__(self, layer: GATConv | GATv2Conv, graph: Graph, x: Tensor, maps: list[Tensor]) -> None:
        if layer.aggr not in ("add", "sum"):
            raise UnsupportedError(f"{type(layer).__name__} with aggr={layer.aggr}")
        self.layer, self.heads, self.width = layer, layer.heads, layer.out_channels
        self._weighting = Weighting(layer.add_self_loops)
        if layer.res is not None:
            maps = [*maps, layer.res.weight if layer.concat else layer.res.weight.repeat(self.heads, 1)]
        self.weight = torch.cat(maps)
        self.clean = self.project(x)

        clean = PatchedGraph.of(graph, Injection.empty(graph))
        pieces = np.array_split(np.arange(graph.num_nodes), graph.edge_index.shape[1] // EDGES_PER_PIECE + 1)
        hops = [Hop(clean, NO_ROWS, RowSet(rows)) for rows in pieces]
        pools = [self._pool_known(hop, *self._edges_into(hop, np.ones(len(hop.outputs), dtype=bool))) for hop in hops]
        self._clean_pool = Pooled(*(torch.cat(parts) for parts in zip(*pools, strict=True)))

    @abstractmethod
    def _parts(self, projected: Tensor) -> Parts: ...

    @abstractmethod
    def _score(self, as_sender: Tensor, as_receiver: Tensor) -> Tensor: ...

    def project(self, x: Tensor) -> Tensor:
        return x @ self.weight.T

    def aggregator(self, hop: Hop) -> Callable[[Tensor], Tensor]:
        cached, receiver, senders = self._edges(hop)
        live_output = hop.live.locate(hop.outputs.rows)
        moves = (hop.live.locate(senders) >= 0) | (live_output >= 0)[receiver]
        settled = self._pool_known(hop, receiver[~moves], senders[~moves], cached)

        # Each call reads from one table: the live rows, then the other ends of their edges.
        order = np.flatnonzero(moves)[stable_order(receiver[moves])]
        receiver, senders = receiver[order], senders[order]
        ends = np.concatenate([senders, hop.outputs.rows[receiver]])
        at = hop.live.locate(ends)
        others = RowSet.of(ends[at < 0])
        sender_at, receiver_at = np.split(np.where(at < 0, len(hop.live) + others.locate(ends), at), 2)
        other_rows = self.projected(hop, others.rows)
        add_residual = self._residual_adder(hop, live_output)

        # One matrix holds every head's edges, head after head, so no message is ever copied for an edge.
        heads, count = np.arange(self.heads)[:, None], len(hop.outputs)
        sender_at, receiver_at = ((at * self.heads + heads).ravel() for at in (sender_at, receiver_at))
        shape = self.heads * count, (len(hop.live) + len(others)) * self.heads
        pattern = Pattern((heads * count + receiver).ravel(), sender_at, shape)
        softmax, sender, itself = pattern.csr.rows, pattern.csr.columns, torch.from_numpy(receiver_at)
        log_weight, mean = (part.transpose(0, 1).flatten(0, 1).contiguous() for part in settled)

        def by_edge(values: Tensor, entries: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, entries).unflatten(0, (self.heads, -1)).transpose(0, 1)

        def aggregate(projected: Tensor) -> Tensor:
            table = self._parts(torch.cat([projected, other_rows]))
            scores = self._score(by_edge(table.as_sender, sender), by_edge(table.as_receiver, itself)).T.flatten()
            peak = log_weight.scatter_reduce(0, softmax, scores.detach(), "amax").nan_to_num_(neginf=0)
            weights, settled_weight = (scores - peak.index_select(0, softmax)).exp_(), (log_weight - peak).exp_()
            total = settled_weight.scatter_add(0, softmax, weights)
            summed = (SparseMatrix(pattern, weights) @ table.message.flatten(0, 1)).addcmul_(
                mean, settled_weight[:, None]
            )
            means = summed * total.clamp(min=LEAST_TOTAL).reciprocal()[:, None]
            return add_residual(means.view(self.heads, count, self.width).transpose(0, 1).flatten(1), table.residual)

        return aggregate

    def finish(self, aggregate: Tensor) -> Tensor:
        if not self.layer.concat:
            aggregate = aggregate.unflatten(1, (self.heads, self.width)).mean(1)
        return aggregate if self.layer.bias is None else aggregate + self.layer.bias

    def edge_slope(self, hop: Hop, aggregate: Tensor, gradient: Tensor) -> EdgeSlope:
        cached, *edges = self._edges(hop)
        pooled = self._pool_known(hop, edges[0], edges[1], cached)
        gradient = gradient.unflatten(1, (self.heads, self.width))
        pull, displaced = (Changes(hop.outputs, gradient), Changes(hop.outputs, (gradient * pooled.mean).sum(2)))
        log_weight = Changes(hop.outputs, pooled.log_weight)

        def slope(senders: Ints, receivers: Ints) -> Tensor:
            sent, received = (self._parts(self.projected(hop, rows)) for rows in (senders, receivers))
            log_share = self._score(sent.as_sender, received.as_receiver) - log_weight.or_zero(receivers)
            carried = torch.einsum("...hc,...hc->...h", pull.or_zero(receivers), sent.message)
            return (log_share.clamp(max=LARGEST_LOG_WEIGHT).exp() * (carried - displaced.or_zero(receivers))).sum(-1)

        return slope

    def _edges(self, hop: Hop) -> tuple[Pooled, Ints, Ints]:
        """The cached pools that still hold, and all other edges into the outputs, as `_edges_into` gives them."""
        patched, rows = hop.patched, hop.outputs.rows
        changed = hop.live if hop.known is None else RowSet.of(hop.live.rows, hop.known.rows.rows)
        _, receiver, is_new = patched.edges_between(changed, hop.outputs)
        is_stale = (changed.locate(rows) >= 0) | (patched.nodes(rows) >= patched.graph.num_nodes)
        is_stale[receiver[~is_new]] = True
        cached = Pooled(*(patched.cached(part, rows) for part in self._clean_pool))
        stale = torch.from_numpy(is_stale)
        cached.log_weight[stale], cached.mean[stale] = -torch.inf, 0
        return cached, *self._edges_into(hop, is_stale)

    def _edges_into(self, hop: Hop, is_stale: Bools) -> tuple[Ints, Ints]:
        """Stale outputs' edges and self-loops, and the others' new edges, as (position in the outputs, sender)."""
        rows, stale, fresh = hop.outputs.rows, np.flatnonzero(is_stale), np.flatnonzero(~is_stale)
        receiver, senders, _ = hop.patched.predecessors(rows[stale])
        new_receiver, new_senders = hop.patched.new_predecessors(rows[fresh])
        loops = np.repeat(stale, self._weighting.loops(hop.patched, rows[stale]))
        return (
            np.concatenate([stale[receiver], fresh[new_receiver], loops]),
            np.concatenate([senders, new_senders, rows[loops]]),
        )

    def _pool_known(self, hop: Hop, receiver: Ints, senders: Ints, earlier: Pooled | None = None) -> Pooled:
        distinct = RowSet.of(senders)
        sent, received = (self._parts(self.projected(hop, rows.rows)) for rows in (distinct, hop.outputs))
        if earlier is None:
            mean = torch.zeros_like(received.message)
            earlier = Pooled(mean.new_full(mean.shape[:2], -torch.inf), mean)
        sender = distinct.locate(senders)
        scores = self._score(take(sent.as_sender, sender), take(received.as_receiver, receiver))
        return _pool(scores, take(sent.message, sender), torch.from_numpy(receiver), earlier)

    def _residual_adder(self, hop: Hop, live_output: Ints) -> Callable[[Tensor, Tensor], Tensor]:
        if self.layer.res is None:
            return lambda mean, _: mean
        is_live = torch.from_numpy(live_output >= 0)
        fixed = self._parts(self.projected(hop, hop.outputs.rows)).residual * ~is_live[:, None]
        owners, own = is_live.nonzero()[:, 0], live_output[live_output >= 0]
        return lambda mean, residual: (mean + fixed).index_add(0, owners, take(residual, own))


class GATStandIn(AttentionStandIn):
    def __init__(self, layer: GATConv, graph: Graph, x: Tensor) -> None:
        if layer.lin is None:
            raise UnsupportedError("GATConv with two input widths")
        # Attention scores are linear in the input, so one product gives them along with the messages.
        by_head = layer.lin.weight.view(layer.heads, layer.out_channels, -1)
        scores = [torch.einsum("hcf,hc->hf", by_head, a[0]) for a in (layer.att_src, layer.att_dst)]
        super().__init__(layer, graph, x, [layer.lin.weight, *scores])

    def _parts(self, projected: Tensor) -> Parts:
        sizes = [self.heads * self.width, self.heads, self.heads]
        message, *others = projected.split([*sizes, projected.shape[-1] - sum(sizes)], dim=-1)
        return Parts(message.unflatten(-1, (self.heads, self.width)), *others)

    def _score(self, as_sender: Tensor, as_receiver: Tensor) -> Tensor:
        return leaky_relu(as_sender + as_receiver, self.layer.negative_slope)


class GATv2StandIn(AttentionStandIn):
    def __init__(self, layer: GATv2Conv, graph: Graph, x: Tensor) -> None:
        self._biases = None if layer.lin_l.bias is None else torch.cat([layer.lin_l.bias, layer.lin_r.bias])
        super().__init__(layer, graph, x, [layer.lin_l.weight, layer.lin_r.weight])

    def project(self, x: Tensor) -> Tensor:
        biases = None if self._biases is None else pad(self._biases, (0, len(self.weight) - len(self._biases)))
        return linear(x, self.weight, biases)

    def _parts(self, projected: Tensor) -> Parts:
        size = self.heads * self.width
        *ends, residual = projected.split([size, size, projected.shape[-1] - 2 * size], dim=-1)
        message, as_receiver = (end.unflatten(-1, (self.heads, self.width)) for end in ends)
        return Parts(message, message, as_receiver, residual)

    def _score(self, as_sender: Tensor, as_receiver: Tensor) -> Tensor:
        mixed = leaky_relu(as_sender + as_receiver, self.layer.negative_slope, inplace=True)
        return torch.einsum("...hc,hc->...h", mixed, self.layer.att[0])


def gat(layer: GATConv, graph: Graph, x: Tensor, edge_attr: Tensor | None = None) -> list[StandIn]:
    if edge_attr is not None and layer.lin_edge is not None:
        raise UnsupportedError("attention that reads edge attributes")
    return [GATStandIn(layer, graph, x)]


def gat_v2(layer: GATv2Conv, graph: Graph, x: Tensor) -> list[StandIn]:
    return [GATv2StandIn(layer, graph, x)]


def _pool(scores: Tensor, messages: Tensor, receiver: Tensor, earlier: Pooled) -> Pooled:
    """Extend each row's softmax by more edges."""
    index = receiver[:, None].expand_as(scores)
    peak = earlier.log_weight.scatter_reduce(0, index, scores.detach(), "amax").nan_to_num(neginf=0)
    weights, earlier_weight = ((scores - peak.index_select(0, receiver)).exp(), (earlier.log_weight - peak).exp())
    total = earlier_weight.index_add(0, receiver, weights)
    summed = (earlier.mean * earlier_weight[..., None]).index_add(0, receiver, messages * weights[..., None])
    # The peak's own weight is 1, so only a row without edges has a total of 0.
    return Pooled(total.detach().log() + peak, summed / total.masked_fill(total == 0, 1)[..., None])
