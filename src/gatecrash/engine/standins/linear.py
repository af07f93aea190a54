"""Layers that take a weighted sum: out_i = d_i^-p · Σ_j d_j^-q · message_j + own_i + bias."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear, normalize
from torch_geometric.nn import GCNConv, MessagePassing, SAGEConv

from gatecrash.core.arrays import Floats, Ints
from gatecrash.core.graph import Graph
from gatecrash.core.injection import Injection
from gatecrash.core.sparse import Pattern, SparseMatrix
from gatecrash.engine.patched import Edges, PatchedGraph
from gatecrash.engine.rows import Changes, RowSet, take
from gatecrash.engine.standins.base import EdgeSlope, Hop, StandIn, UnsupportedError


class LinearStandIn(StandIn):
    """Caches each row's clean sum, then takes out the changed messages and adds them anew.

    A projection is the message, followed by the row's own term if the layer has one.
    """

    def __init__(self, layer: MessagePassing, graph: Graph, x: Tensor, bias: Tensor | None, p: float, q: float) -> None:
        super().__init__(layer, graph, x)
        self.width: int = layer.out_channels
        self.has_own_term = self.clean.shape[1] > self.width
        self.bias = self.clean.new_zeros(self.width) if bias is None else bias
        self.p, self.q = p, q
        self.reads_sender_degree = q != 0

        clean, every = PatchedGraph.of(graph, Injection.empty(graph)), RowSet(np.arange(graph.num_nodes))
        sender, receiver, _ = self._edges(clean, every, every)
        weights = self._scale(self._degree(clean, every.rows), q)[sender]
        self.clean_sum = self._matrix(receiver, sender, weights, every, every) @ self.clean[:, : self.width]

    def aggregator(self, hop: Hop) -> Callable[[Tensor], Tensor]:
        patched, outputs = hop.patched, hop.outputs
        known = () if hop.known is None else (hop.known.rows.rows,)
        senders = RowSet.of(hop.live.rows, patched.touched.rows, *known)
        sender, receiver, is_new = self._edges(patched, senders, outputs)
        self_weight = self.self_weight(patched, senders.rows)
        old_scale = self._scale(patched.clean_in_degree(senders.rows) + self_weight, self.q)[sender]
        new_scale = self._scale(patched.in_degree(senders.rows) + self_weight, self.q)[sender]
        live = hop.live.locate(senders.rows)[sender]
        is_live = live >= 0

        def sum_of(edges: np.ndarray, scale: Floats, projected: Tensor) -> Tensor:
            matrix = self._matrix(receiver[edges], sender[edges], scale[edges], outputs, senders)
            return matrix @ projected[:, : self.width]

        fixed = patched.cached(self.clean_sum, outputs.rows)
        fixed -= sum_of(~is_new, old_scale, patched.cached(self.clean, senders.rows))
        fixed += sum_of(~is_live, new_scale, self.projected(hop, senders.rows))
        receiver_scale = self._scale(self._degree(patched, outputs.rows), self.p)
        fixed = torch.addcmul(self.bias, fixed, self._tensor(receiver_scale)[:, None])

        rows, columns = receiver[is_live], live[is_live]
        weights = receiver_scale[rows] * new_scale[is_live]
        if self.has_own_term:
            # Read as twice as many rows, a projection alternates message and own term: one product does both.
            own = hop.live.locate(outputs.rows)
            owners = np.flatnonzero(own >= 0)
            fixed += self.projected(hop, outputs.rows)[:, self.width :] * self._tensor(own < 0)[:, None]
            rows, columns = np.concatenate([rows, owners]), np.concatenate([2 * columns, 2 * own[owners] + 1])
            weights = np.concatenate([weights, np.ones(len(owners))])
        terms = len(hop.live) * (1 + self.has_own_term)
        matrix = SparseMatrix(Pattern(rows, columns, (len(outputs), terms)), self._tensor(weights))
        return lambda projected: (matrix @ projected.reshape(terms, self.width)).add_(fixed)

    def edge_slope(self, hop: Hop, aggregate: Tensor, gradient: Tensor) -> EdgeSlope:
        patched, outputs = hop.patched, hop.outputs
        degree = self._degree(patched, outputs.rows)
        pull = Changes(outputs, gradient * self._tensor(self._scale(degree.clip(min=1), self.p))[:, None])
        summed = aggregate - self.bias
        if self.has_own_term:
            summed = summed - self.projected(hop, outputs.rows)[:, self.width :]
        diluted = Changes(outputs, (gradient * summed).sum(1) * self._tensor(self.p * self._scale(degree, 1)))

        def messages(rows: Ints) -> Tensor:
            scale = self._scale(self._degree(patched, rows), self.q)
            return self.projected(hop, rows)[..., : self.width] * self._tensor(scale)[..., None]

        def muted(rows: Ints) -> Tensor:
            """What a higher degree takes from the messages that the rows send."""
            senders = RowSet.of(rows)
            sender, receiver, _ = self._edges(patched, senders, outputs)
            pulled = self._matrix(sender, receiver, np.ones(len(sender)), senders, outputs) @ pull.values
            rate = self.q * self._scale(self._degree(patched, senders.rows), 1)
            return take((pulled * messages(senders.rows)).sum(1) * self._tensor(rate), senders.locate(rows))

        def slope(senders: Ints, receivers: Ints) -> Tensor:
            carried = torch.einsum("...h,...h->...", pull.or_zero(receivers), messages(senders))
            return carried - diluted.or_zero(receivers) - (muted(receivers) if self.q else 0)

        return slope

    def _edges(self, patched: PatchedGraph, senders: RowSet, receivers: RowSet) -> Edges:
        """As `edges_between`, with each message that a row sends to itself as one more edge."""
        sender, receiver, is_new = patched.edges_between(senders, receivers)
        itself = receivers.locate(senders.rows)
        loops = np.repeat(np.arange(len(senders)), self.self_weight(patched, senders.rows) * (itself >= 0))
        return (
            np.concatenate([sender, loops]),
            np.concatenate([receiver, itself[loops]]),
            np.concatenate([is_new, np.zeros(len(loops), dtype=bool)]),
        )

    def _degree(self, patched: PatchedGraph, rows: Ints) -> Ints:
        return patched.in_degree(rows) + self.self_weight(patched, rows)

    @staticmethod
    def _scale(degree: Ints, power: float) -> Floats:
        """degree^-power; as in PyG, a degree of zero gives zero."""
        return np.where(degree > 0, np.maximum(degree, 1.0) ** -power, float(power == 0))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.clean.dtype)

    def _matrix(self, rows: Ints, columns: Ints, values: Floats, down: RowSet, across: RowSet) -> SparseMatrix:
        return SparseMatrix(Pattern(rows, columns, (len(down), len(across))), self._tensor(values))


class GCNStandIn(LinearStandIn):
    def __init__(self, layer: GCNConv, graph: Graph, x: Tensor) -> None:
        if layer.aggr not in ("add", "sum"):
            raise UnsupportedError(f"GCNConv with aggr={layer.aggr}")
        power = 0.5 if layer.normalize else 0
        super().__init__(layer, graph, x, layer.bias, p=power, q=power)

    def project(self, x: Tensor) -> Tensor:
        return self.layer.lin(x)


class SAGEStandIn(LinearStandIn):
    def __init__(self, layer: SAGEConv, graph: Graph, x: Tensor) -> None:
        if layer.aggr not in ("mean", "add", "sum"):
            raise UnsupportedError(f"SAGEConv with aggr={layer.aggr}")
        super().__init__(layer, graph, x, layer.lin_l.bias, p=float(layer.aggr == "mean"), q=0)

    def project(self, x: Tensor) -> Tensor:
        layer = self.layer
        message = linear(layer.lin(x).relu() if layer.project else x, layer.lin_l.weight)
        return torch.cat([message, layer.lin_r(x)], dim=1) if layer.root_weight else message

    def finish(self, aggregate: Tensor) -> Tensor:
        return normalize(aggregate, dim=1) if self.layer.normalize else aggregate
