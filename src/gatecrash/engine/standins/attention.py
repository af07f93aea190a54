"""The stand-in for attention."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints, stable_order
from gatecrash.core.graph import Graph
from gatecrash.core.sparse import Pattern, SparseMatrix
from gatecrash.engine.rows import Changes, RowSet, take
from gatecrash.engine.standins.base import EdgeSlope, Hop, StandIn
from gatecrash.engine.standins.weighting import Weighting
from gatecrash.models.inference.attention import LEAST_TOTAL, Attention, Parts, Pooled

LARGEST_LOG_WEIGHT = 30.0
LARGEST_SHARE_TAKEN_OUT = 0.5
EDGES_PER_PIECE = 2**17


class AttentionStandIn(StandIn):
    """Edges with no live end are pooled once for each wiring, and join each softmax as one more term.

    A row's pool comes from a cache, with its changed senders taken out. If those held most of its softmax, what
    remained would be largely rounding error, so that row is summed afresh, as is one that has changed itself.
    """

    form: Attention

    def __init__(self, form: Attention, graph: Graph, table: Tensor, rows: Ints) -> None:
        self.form, self.heads, self.width = form, form.heads, form.width
        super().__init__(graph, table, rows, Weighting(form.adds_loops), Weighting(form.adds_loops))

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
            table = self.form.parts(torch.cat([projected, other_rows]))
            scores = self.form.score(by_edge(table.as_sender, sender), by_edge(table.as_receiver, itself)).T.flatten()
            peak = log_weight.scatter_reduce(0, softmax, scores.detach(), "amax").nan_to_num_(neginf=0)
            weights, settled_weight = (scores - peak.index_select(0, softmax)).exp_(), (log_weight - peak).exp_()
            total = settled_weight.scatter_add(0, softmax, weights)
            summed = (SparseMatrix(pattern, weights) @ table.message.flatten(0, 1)).addcmul_(
                mean, settled_weight[:, None]
            )
            means = summed * total.clamp(min=LEAST_TOTAL).reciprocal()[:, None]
            return add_residual(means.view(self.heads, count, self.width).transpose(0, 1).flatten(1), table.residual)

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

        stale_receiver, stale_senders, _ = patched.predecessors(rows[stale])
        new_receiver, new_senders = patched.new_predecessors(rows[fresh])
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
        for owner, scores, messages in self._scored(replace(hop, known=None), receiver, senders):
            shares = (scores - pools.log_weight.index_select(0, owner)).exp_()
            taken_out.index_add_(0, owner, shares)
            pools.mean.index_add_(0, owner, messages * shares[..., None], alpha=-1)
        left = 1 - taken_out.clamp(max=LARGEST_SHARE_TAKEN_OUT)
        return Pooled(pools.log_weight + left.log(), pools.mean / left[..., None]), taken_out

    def _pool_known(self, hop: Hop, receiver: Ints, senders: Ints, pools: Pooled) -> Pooled:
        for owner, scores, messages in self._scored(hop, receiver, senders):
            pools = pools.extended(scores, messages, owner)
        return pools

    def _scored(self, hop: Hop, receiver: Ints, senders: Ints) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """The edges' receivers, scores and messages, a piece at a time."""
        if not len(senders):
            return
        sending, receiving = RowSet.of(senders), RowSet.of(receiver)
        sent, received = self._parts_of(hop, sending.rows), self._parts_of(hop, hop.outputs.rows[receiving.rows])
        # Each piece is merged with every output's pool, so it has at least as many edges as there are outputs.
        size = max(EDGES_PER_PIECE, len(hop.outputs))
        for piece in (slice(start, start + size) for start in range(0, len(senders), size)):
            sender, owner = sending.locate(senders[piece]), receiver[piece]
            scores = self.form.score(take(sent.as_sender, sender), take(received.as_receiver, receiving.locate(owner)))
            yield torch.from_numpy(owner), scores, take(sent.message, sender)

    def _parts_of(self, hop: Hop, rows: Ints) -> Parts:
        return self.form.parts(self.projected(hop, rows))

    def _residual_adder(self, hop: Hop, live_output: Ints) -> Callable[[Tensor, Tensor], Tensor]:
        if not self.form.has_own_term:
            return lambda mean, _: mean
        is_live = torch.from_numpy(live_output >= 0)
        fixed = self._parts_of(hop, hop.outputs.rows).residual * ~is_live[:, None]
        owners, own = is_live.nonzero()[:, 0], live_output[live_output >= 0]
        return lambda mean, residual: (mean + fixed).index_add(0, owners, take(residual, own))
