"""The cached aggregation for attention."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints, stable_order
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import mirrored
from gatecrash.core.sparse import Csr, Pattern, SparseMatrix
from gatecrash.engine.accelerators.base import CachedAggregation, Hop
from gatecrash.engine.accelerators.weighting import Weighting
from gatecrash.engine.base import EdgeSlope
from gatecrash.engine.rows import Changes, RowSet, take
from gatecrash.models.chunks.attention import LEAST_TOTAL, Attention, Parts, Pooled, sums_by_head

LARGEST_LOG_WEIGHT = 30.0
LARGEST_SHARE_TAKEN_OUT = 0.5


class CachedAttention(CachedAggregation):
    """Edges with no live end are pooled once for each wiring, and join each softmax as one more term.

    A row's pool comes from a cache, with its changed senders taken out. If those held most of its softmax, what
    remained would be largely rounding error, so that row is summed afresh, as is one that has changed itself.
    """

    form: Attention

    def __init__(self, form: Attention, graph: Graph, table: Tensor, rows: Ints) -> None:
        self.form, self.heads, self.width = form, form.heads, form.width
        super().__init__(graph, table, rows, Weighting(form.adds_loops))

    def aggregator(self, hop: Hop) -> Callable[[Tensor], Tensor]:
        cached, receiver, senders = self._edges(hop)
        live_output, live_sender = hop.live.locate(hop.outputs.rows), hop.live.locate(senders)
        moves = (live_sender >= 0) | (live_output >= 0)[receiver]
        settled = self._pool_known(hop, receiver[~moves], senders[~moves], cached)

        # Edges from live rows come first. The others have a live receiver: their scores move, but not their messages.
        groups = np.flatnonzero(live_sender >= 0), np.flatnonzero(moves & (live_sender < 0))
        from_live, from_fixed = (group[stable_order(receiver[group])] for group in groups)
        fixed_senders, count, live = RowSet.of(senders[from_fixed]), len(hop.outputs), len(hop.live)
        fixed_sender = fixed_senders.locate(senders[from_fixed])
        fixed_messages, fixed_as_sender = (part.contiguous() for part in self._parts_of(hop, fixed_senders.rows)[:2])
        own = self._parts_of(hop, hop.outputs.rows)
        own_as_receiver, add_residual = own.as_receiver.contiguous(), self._residual_adder(own, live_output)

        # A matrix holds every head's edges, head after head, so no message is ever copied for an edge.
        heads = np.arange(self.heads)[:, None]

        def entries(receivers: Ints, columns: Ints, size: int) -> Pattern:
            rows, columns = (heads * count + receivers).ravel(), (columns * self.heads + heads).ravel()
            return Pattern(rows, columns, (self.heads * count, self.heads * size))

        live_pattern = entries(receiver[from_live], live_sender[from_live], live)
        fixed_pattern = entries(receiver[from_fixed], fixed_sender, len(fixed_senders))
        receiver = receiver[np.concatenate([from_live, from_fixed])]
        sender_at = np.concatenate([live_sender[from_live], live + fixed_sender])
        receiver_at = np.where(live_output < 0, live + np.arange(count), live_output)[receiver]
        sender, itself = (torch.from_numpy((at * self.heads + heads).ravel()) for at in (sender_at, receiver_at))
        softmax = torch.from_numpy((heads * count + receiver).ravel())
        log_weight, mean = (part.transpose(0, 1).flatten(0, 1).contiguous() for part in settled)
        sizes = [len(from_live), len(from_fixed)]
        indices = mirrored(sender, itself, softmax)
        constants = mirrored(fixed_messages, fixed_as_sender, own_as_receiver, log_weight, mean)

        def by_edge(live_values: Tensor, fixed_values: Tensor, at: Tensor) -> Tensor:
            values = torch.cat([live_values, fixed_values]).flatten(0, 1)
            return values.index_select(0, at).unflatten(0, (self.heads, -1)).transpose(0, 1)

        def aggregate(projected: Tensor) -> Tensor:
            sender, itself, softmax = indices(projected.device)
            fixed_messages, fixed_as_sender, own_as_receiver, log_weight, mean = constants(projected.device)
            parts = self.form.parts(projected)
            ends = (
                by_edge(parts.as_sender, fixed_as_sender, sender),
                by_edge(parts.as_receiver, own_as_receiver, itself),
            )
            scores = self.form.score(*ends).T.flatten()
            peak = log_weight.scatter_reduce(0, softmax, scores.detach(), "amax").nan_to_num_(neginf=0)
            weights, settled_weight = (scores - peak.index_select(0, softmax)).exp_(), (log_weight - peak).exp_()
            total = settled_weight.scatter_add(0, softmax, weights)
            live_weights, fixed_weights = weights.view(self.heads, sum(sizes)).split(sizes, dim=1)
            summed = SparseMatrix(live_pattern, live_weights.flatten()) @ parts.message.flatten(0, 1)
            summed += SparseMatrix(fixed_pattern, fixed_weights.flatten()) @ fixed_messages.flatten(0, 1)
            means = summed.addcmul_(mean, settled_weight[:, None]) * total.clamp(min=LEAST_TOTAL).reciprocal()[:, None]
            return add_residual(means.view(self.heads, count, self.width).transpose(0, 1).flatten(1), parts.residual)

        return aggregate

    def edge_slope(self, hop: Hop, aggregate: Tensor, gradient: Tensor) -> EdgeSlope:
        cached, *edges = self._edges(hop)
        pooled = self._pool_known(hop, edges[0], edges[1], cached)
        gradient = gradient.unflatten(1, (self.heads, self.width))
        pull, displaced = (Changes(hop.outputs, gradient), Changes(hop.outputs, (gradient * pooled.mean).sum(2)))
        log_weight = Changes(hop.outputs, pooled.log_weight)

        def slope(senders: Ints, receivers: Ints) -> Tensor:
            sent, received = (self._parts_of(hop, rows) for rows in (senders, receivers))
            log_share = self.form.score(sent.as_sender, received.as_receiver) - log_weight.or_zero(receivers)
            carried = torch.einsum("...hc,...hc->...h", pull.or_zero(receivers), sent.message)
            return (log_share.clamp(max=LARGEST_LOG_WEIGHT).exp() * (carried - displaced.or_zero(receivers))).sum(-1)

        return slope

    def _edges(self, hop: Hop) -> tuple[Pooled, Ints, Ints]:
        """What still holds of the cached pools, and all other edges, as (position in the outputs, sender)."""
        patched, rows = hop.patched, hop.outputs.rows
        changed = hop.live if hop.known is None else RowSet.of(hop.live.rows, hop.known.rows.rows)
        is_stale = (changed.locate(rows) >= 0) | (patched.nodes(rows) >= patched.graph.num_nodes)
        sender, receiver, is_new = patched.edges_between(changed, hop.outputs)
        old = np.flatnonzero(~is_new & ~is_stale[receiver])
        receiver, senders = receiver[old], changed.rows[sender[old]]
        cached, taken_out = self._without(hop, receiver, senders)
        is_stale |= (taken_out.amax(1) > LARGEST_SHARE_TAKEN_OUT).numpy()
        stale, fresh, kept = np.flatnonzero(is_stale), np.flatnonzero(~is_stale), ~is_stale[receiver]
        cached.log_weight[stale], cached.mean[stale] = -torch.inf, 0

        stale_receiver, stale_senders, _ = patched.incoming.edges(rows[stale])
        new_receiver, new_senders = patched.incoming.added_edges(rows[fresh])
        loops = np.repeat(stale, self._weighting.loops(patched, rows[stale]))
        return (
            cached,
            np.concatenate([receiver[kept], stale[stale_receiver], fresh[new_receiver], loops]),
            np.concatenate([senders[kept], stale_senders, new_senders, rows[loops]]),
        )

    def _without(self, hop: Hop, receiver: Ints, senders: Ints) -> tuple[Pooled, Tensor]:
        """The outputs' cached pools without these edges of the clean graph, and the share that they held."""
        pools = self.form.pooled(hop.patched.cached(self.summaries, hop.outputs.rows))
        taken_out = torch.zeros_like(pools.log_weight)
        if not len(senders):
            return pools, taken_out
        edges, scores, messages = self._scored(replace(hop, known=None), receiver, senders)
        shares = (scores - pools.log_weight.index_select(0, edges.rows)).exp_()
        left = 1 - taken_out.index_add_(0, edges.rows, shares).clamp(max=LARGEST_SHARE_TAKEN_OUT)
        mean = (pools.mean - sums_by_head(edges, shares, messages)).div_(left[..., None])
        return Pooled(pools.log_weight + left.log(), mean), taken_out

    def _pool_known(self, hop: Hop, receiver: Ints, senders: Ints, pools: Pooled) -> Pooled:
        return pools.extended(*self._scored(hop, receiver, senders)) if len(senders) else pools

    def _scored(self, hop: Hop, receiver: Ints, senders: Ints) -> tuple[Csr, Tensor, Tensor]:
        """The edges sorted by receiver, their scores, and the messages that their columns point to."""
        sending, receiving = RowSet.of(senders), RowSet.of(receiver)
        sent, received = self._parts_of(hop, sending.rows), self._parts_of(hop, hop.outputs.rows[receiving.rows])
        edges = Pattern(receiver, sending.locate(senders), (len(hop.outputs), len(sending))).csr
        as_receiver = take(received.as_receiver.contiguous(), receiving.locate(edges.rows.numpy()))
        return (
            edges,
            self.form.score(sent.as_sender.contiguous().index_select(0, edges.columns), as_receiver),
            sent.message,
        )

    def _parts_of(self, hop: Hop, rows: Ints) -> Parts:
        return self.form.parts(self.projected(hop, rows))

    def _residual_adder(self, own: Parts, live_output: Ints) -> Callable[[Tensor, Tensor], Tensor]:
        if not self.form.has_own_term:
            return lambda mean, _: mean
        is_live = torch.from_numpy(live_output >= 0)
        owners, at = is_live.nonzero()[:, 0], torch.from_numpy(live_output[live_output >= 0])
        constants = mirrored(own.residual * ~is_live[:, None], owners, at)

        def add_residual(mean: Tensor, residual: Tensor) -> Tensor:
            fixed, owners, at = constants(mean.device)
            return (mean + fixed).index_add(0, owners, residual.index_select(0, at))

        return add_residual
