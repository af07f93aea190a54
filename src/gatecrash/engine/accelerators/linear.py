"""The cached aggregation for a weighted sum."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.agreement import UnsupportedError
from gatecrash.core.arrays import Bools, Floats, Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import mirrored
from gatecrash.core.sparse import Pattern, SparseMatrix
from gatecrash.engine.accelerators.base import CachedAggregation, Hop
from gatecrash.engine.accelerators.weighting import Weighting
from gatecrash.engine.base import EdgeSlope
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import Changes, RowSet, take
from gatecrash.models.chunks.sums import Sum, inverse_power

WeightedEdges = tuple[Ints, Ints, Bools, Floats]


class CachedSum(CachedAggregation):
    """Caches each row's clean sum, and corrects it for the messages that have changed."""

    form: Sum

    def __init__(self, form: Sum, graph: Graph, table: Tensor, rows: Ints) -> None:
        self.form, self.reads_sender_degree = form, form.q != 0
        self._width, self._dtype = form.message(table).shape[1], table.dtype
        if form.edge_weight is not None and (form.edge_weight != 1).any():
            raise UnsupportedError("a layer is given edge weights")
        super().__init__(graph, table, rows, Weighting(form.adds_loops))

    def aggregator(self, hop: Hop) -> Callable[[Tensor], Tensor]:
        form, patched, outputs = self.form, hop.patched, hop.outputs
        known = () if hop.known is None else (hop.known.rows.rows,)
        senders = RowSet.of(hop.live.rows, patched.touched.rows, *known)
        live = hop.live.locate(senders.rows)
        old_scale = inverse_power(self._weighting.clean_degree(patched, senders.rows), form.q)
        new_scale = inverse_power(self._degree(patched, senders.rows), form.q)

        # An old edge adds the change in its sender's fixed message, and a new edge all of it.
        projected = patched.cached(self.clean, senders.rows)
        change = form.message(projected) * self._tensor(-old_scale)[:, None]
        projected = projected if hop.known is None else hop.known.over(projected, senders.rows)
        message = form.message(projected) * self._tensor(new_scale * (live < 0))[:, None]
        terms = torch.cat([change.add_(message), message])
        del projected, change, message

        summary, moving = patched.cached(self.summaries, outputs.rows), []
        for sender, receiver, is_new, weight in self._edges(patched, senders, outputs):
            self._add_product(summary, receiver, sender + is_new * len(senders), weight, terms)
            is_live = np.flatnonzero(live[sender] >= 0)
            moving.append((receiver[is_live], live[sender[is_live]], weight[is_live] * new_scale[sender[is_live]]))
        rows, columns, weights = map(np.concatenate, zip(*moving, strict=True))
        degree = self._degree(patched, outputs.rows)
        weights *= inverse_power(degree, form.p)[rows]

        own = None
        if form.has_own_term:
            # Read as twice as many rows, a projection alternates message and own term: one product does both.
            itself = hop.live.locate(outputs.rows)
            owners = np.flatnonzero(itself >= 0)
            own = self.projected(hop, outputs.rows).index_fill_(0, torch.from_numpy(owners), 0)
            rows, columns = np.concatenate([rows, owners]), np.concatenate([2 * columns, 2 * itself[owners] + 1])
            weights = np.concatenate([weights, np.ones(len(owners))])
        fixed, count = form.aggregate(summary, degree, own), len(hop.live) * (1 + form.has_own_term)
        matrix = SparseMatrix(Pattern(rows, columns, (len(outputs), count)), self._tensor(weights))
        fixed_on = mirrored(fixed)
        return lambda projected: (matrix @ projected.reshape(count, self._width)).add_(*fixed_on(projected.device))

    def edge_slope(self, hop: Hop, aggregate: Tensor, gradient: Tensor) -> EdgeSlope:
        form, patched, outputs = self.form, hop.patched, hop.outputs
        degree = self._degree(patched, outputs.rows)
        receiver_scale = inverse_power(np.where(degree > 0, degree, 1.0), form.p)
        pull = Changes(outputs, gradient * self._tensor(receiver_scale)[:, None])
        summed = aggregate if form.bias is None else aggregate - form.bias
        if form.has_own_term:
            summed = summed - form.own_term(self.projected(hop, outputs.rows))
        diluted = Changes(outputs, (gradient * summed).sum(1) * self._tensor(form.p * inverse_power(degree, 1)))

        def messages(rows: Ints) -> Tensor:
            scale = inverse_power(self._degree(patched, rows), form.q)
            return form.message(self.projected(hop, rows)) * self._tensor(scale)[..., None]

        def muted(rows: Ints) -> Tensor:
            """What a higher degree takes from the messages that the rows send."""
            senders = RowSet.of(rows)
            pulled = pull.values.new_zeros(len(senders), self._width)
            for sender, receiver, _, weights in self._edges(patched, senders, outputs):
                self._add_product(pulled, sender, receiver, weights, pull.values)
            rate = form.q * inverse_power(self._degree(patched, senders.rows), 1)
            return take((pulled * messages(senders.rows)).sum(1) * self._tensor(rate), senders.locate(rows))

        def slope(senders: Ints, receivers: Ints) -> Tensor:
            carried = torch.einsum("...h,...h->...", pull.or_zero(receivers), messages(senders))
            lost = diluted.or_zero(receivers) + (muted(receivers) if form.q else 0)
            return carried.sub_(lost)

        return slope

    def _edges(self, patched: PatchedGraph, senders: RowSet, receivers: RowSet) -> Iterator[WeightedEdges]:
        """As `pieces_between`, with the edges' weights. The self-loops are one more piece."""
        for sender, receiver, is_new in patched.pieces_between(senders, receivers):
            yield sender, receiver, is_new, np.ones(len(sender))
        itself, loop_weights = receivers.locate(senders.rows), self._weighting.loops(patched, senders.rows)
        loops = np.flatnonzero(loop_weights * (itself >= 0))
        yield loops, itself[loops], np.zeros(len(loops), dtype=bool), loop_weights[loops]

    def _add_product(self, total: Tensor, rows: Ints, columns: Ints, values: Floats, dense: Tensor) -> None:
        if len(rows):
            first, stop = int(rows.min()), int(rows.max()) + 1
            pattern = Pattern(rows - first, columns, (stop - first, len(dense)))
            total[first:stop] += SparseMatrix(pattern, self._tensor(values)) @ dense

    def _degree(self, patched: PatchedGraph, rows: Ints) -> np.ndarray:
        return self._weighting.degree(patched, rows)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._dtype)
