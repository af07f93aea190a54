"""Layers that take a softmax-weighted mean of their neighbours' messages."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu
from torch_geometric.nn import GATConv

from gatecrash.core.arrays import Ints
from gatecrash.core.graph import Graph
from gatecrash.engine.rows import Changes, RowSet, take
from gatecrash.engine.standins.base import EdgeSlope, Hop, StandIn, UnsupportedError

LARGEST_LOG_WEIGHT = 30.0


class Pooled(NamedTuple):
    """Some of each row's edges, summed up for each head: the log of their total weight, and their mean."""

    log_weight: Tensor
    mean: Tensor


class Parts(NamedTuple):
    message: Tensor
    as_sender: Tensor
    as_receiver: Tensor
    residual: Tensor


class GATStandIn(StandIn):
    """Edges with no live end are pooled once for each wiring, and join each softmax as one more term.

    They are summed afresh, not taken out of a cached sum: one term can hold nearly all of a softmax, and what
    remained after subtracting it would be rounding error.
    """

    def __init__(self, layer: GATConv, graph: Graph, x: Tensor) -> None:
        if layer.lin is None or layer.aggr not in ("add", "sum"):
            raise UnsupportedError("GATConv with two input widths or another aggregation")
        self.heads, self.width = layer.heads, layer.out_channels
        # Attention scores are linear in the input, so one product gives them along with the messages.
        weight = layer.lin.weight
        by_head = weight.view(self.heads, self.width, -1)
        parts = [weight, *(torch.einsum("hcf,hc->hf", by_head, a[0]) for a in (layer.att_src, layer.att_dst))]
        if layer.res is not None:
            parts.append(layer.res.weight if layer.concat else layer.res.weight.repeat(self.heads, 1))
        self.weight = torch.cat(parts)
        super().__init__(layer, graph, x)

    def project(self, x: Tensor) -> Tensor:
        return x @ self.weight.T

    def aggregator(self, hop: Hop) -> Callable[[Tensor], Tensor]:
        receiver, senders = self._edges(hop)
        live_output = hop.live.locate(hop.outputs.rows)
        moves = (hop.live.locate(senders) >= 0) | (live_output >= 0)[receiver]
        settled = self._pool_known(hop, receiver[~moves], senders[~moves])

        # Each call reads from one table: the live rows, then the other ends of their edges.
        receiver, senders = receiver[moves], senders[moves]
        ends = np.concatenate([senders, hop.outputs.rows[receiver]])
        at = hop.live.locate(ends)
        others = RowSet.of(ends[at < 0])
        sender_at, receiver_at = np.split(np.where(at < 0, len(hop.live) + others.locate(ends), at), 2)
        other_rows = self.projected(hop, others.rows)
        add_residual = self._residual_adder(hop, live_output)

        def aggregate(projected: Tensor) -> Tensor:
            table = self._parts(torch.cat([projected, other_rows]))
            scores = self._score(take(table.as_sender, sender_at), take(table.as_receiver, receiver_at))
            pooled = _pool(scores, take(table.message, sender_at), torch.from_numpy(receiver), settled)
            return add_residual(pooled.mean.flatten(1), table.residual)

        return aggregate

    def finish(self, aggregate: Tensor) -> Tensor:
        if not self.layer.concat:
            aggregate = aggregate.unflatten(1, (self.heads, self.width)).mean(1)
        return aggregate if self.layer.bias is None else aggregate + self.layer.bias

    def edge_slope(self, hop: Hop, aggregate: Tensor, gradient: Tensor) -> EdgeSlope:
        pooled = self._pool_known(hop, *self._edges(hop))
        gradient = gradient.unflatten(1, (self.heads, self.width))
        pull, displaced = (Changes(hop.outputs, gradient), Changes(hop.outputs, (gradient * pooled.mean).sum(2)))
        log_weight = Changes(hop.outputs, pooled.log_weight)

        def slope(senders: Ints, receivers: Ints) -> Tensor:
            sent, received = (self._parts(self.projected(hop, rows)) for rows in (senders, receivers))
            log_share = self._score(sent.as_sender, received.as_receiver) - log_weight.or_zero(receivers)
            carried = torch.einsum("...hc,...hc->...h", pull.or_zero(receivers), sent.message)
            return (log_share.clamp(max=LARGEST_LOG_WEIGHT).exp() * (carried - displaced.or_zero(receivers))).sum(-1)

        return slope

    def _edges(self, hop: Hop) -> tuple[Ints, Ints]:
        """Every edge into the outputs, self-loops included, as (position in the outputs, sender)."""
        rows = hop.outputs.rows
        receiver, senders, _ = hop.patched.predecessors(rows)
        loops = np.repeat(np.arange(len(rows)), self.self_weight(hop.patched, rows))
        return np.concatenate([receiver, loops]), np.concatenate([senders, rows[loops]])

    def _pool_known(self, hop: Hop, receiver: Ints, senders: Ints) -> Pooled:
        sent, received = (self._parts(self.projected(hop, rows)) for rows in (senders, hop.outputs.rows))
        nothing = Pooled(torch.full_like(received.as_receiver, -torch.inf), torch.zeros_like(received.message))
        scores = self._score(sent.as_sender, take(received.as_receiver, receiver))
        return _pool(scores, sent.message, torch.from_numpy(receiver), nothing)

    def _residual_adder(self, hop: Hop, live_output: Ints) -> Callable[[Tensor, Tensor], Tensor]:
        if self.layer.res is None:
            return lambda mean, _: mean
        is_live = torch.from_numpy(live_output >= 0)
        fixed = self._parts(self.projected(hop, hop.outputs.rows)).residual * ~is_live[:, None]
        owners, own = is_live.nonzero()[:, 0], live_output[live_output >= 0]
        return lambda mean, residual: (mean + fixed).index_add(0, owners, take(residual, own))

    def _parts(self, projected: Tensor) -> Parts:
        sizes = [self.heads * self.width, self.heads, self.heads]
        message, *others = projected.split([*sizes, projected.shape[-1] - sum(sizes)], dim=-1)
        return Parts(message.unflatten(-1, (self.heads, self.width)), *others)

    def _score(self, as_sender: Tensor, as_receiver: Tensor) -> Tensor:
        return leaky_relu(as_sender + as_receiver, self.layer.negative_slope)


def _pool(scores: Tensor, messages: Tensor, receiver: Tensor, earlier: Pooled) -> Pooled:
    """Extend each row's softmax by more edges."""
    index = receiver[:, None].expand_as(scores)
    peak = earlier.log_weight.scatter_reduce(0, index, scores.detach(), "amax").nan_to_num(neginf=0)
    weights, earlier_weight = ((scores - peak.index_select(0, receiver)).exp(), (earlier.log_weight - peak).exp())
    total = earlier_weight.index_add(0, receiver, weights)
    summed = (earlier.mean * earlier_weight[..., None]).index_add(0, receiver, messages * weights[..., None])
    # The peak's own weight is 1, so only a row without edges has a total of 0.
    return Pooled(total.detach().log() + peak, summed / total.masked_fill(total == 0, 1)[..., None])
