"""Layers that take a weighted sum: out_i = d_i^-p · Σ_j w_ij · d_j^-q · message_j + own_i + bias."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Bools, Floats, Ints
from gatecrash.core.graph import Graph
from gatecrash.core.injection import Injection
from gatecrash.core.sparse import Pattern, SparseMatrix
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import Changes, RowSet, take
from gatecrash.engine.standins.base import EdgeSlope, Hop, StandIn
from gatecrash.engine.standins.weighting import Weighting


@dataclass(frozen=True)
class Sum:
    """One hop of a layer. `project` gives a row's message, followed by its own term if it has one."""

    project: Callable[[Tensor], Tensor]
    weighting: Weighting
    p: float
    q: float
    has_own_term: bool = False
    bias: Tensor | None = None
    finish: Callable[[Tensor], Tensor] | None = None


class LinearStandIn(StandIn):
    """Caches each row's clean sum, then takes out the changed messages and adds them anew."""

    def __init__(self, form: Sum, graph: Graph, x: Tensor) -> None:
        self._form = form
        self.clean = self.project(x)
        self.p, self.q, self.has_own_term = form.p, form.q, form.has_own_term
        self.width = self.clean.shape[1] // (1 + self.has_own_term)
        self.bias = self.clean.new_zeros(self.width) if form.bias is None else form.bias
        self.reads_sender_degree = self.q != 0
        # Symmetric normalisation sums the weights, but a mean counts the edges.
        self._degrees = form.weighting if self.q else Weighting(form.weighting.adds_loops)

        clean, every = PatchedGraph.of(graph, Injection.empty(graph)), RowSet(np.arange(graph.num_nodes))
        sender, receiver, _, weights = self._edges(clean, every, every)
        weights *= self._scale(self._degree(clean, every.rows), self.q)[sender]
        self.clean_sum = self._matrix(receiver, sender, weights, every, every) @ self.clean[:, : self.width]

    def project(self, x: Tensor) -> Tensor:
        return self._form.project(x)

    def finish(self, aggregate: Tensor) -> Tensor:
        return aggregate if self._form.finish is None else self._form.finish(aggregate)

    def clean_output(self, graph: Graph) -> Tensor:
        degree = self._degree(PatchedGraph.of(graph, Injection.empty(graph)), np.arange(graph.num_nodes))
        summed = torch.addcmul(self.bias, self.clean_sum, self._tensor(self._scale(degree, self.p))[:, None])
        return self.finish(summed + self.clean[:, self.width :] if self.has_own_term else summed)

    def aggregator(self, hop: Hop) -> Callable[[Tensor], Tensor]:
        patched, outputs = hop.patched, hop.outputs
        known = () if hop.known is None else (hop.known.rows.rows,)
        senders = RowSet.of(hop.live.rows, patched.touched.rows, *known)
        sender, receiver, is_new, weight = self._edges(patched, senders, outputs)
        old_scale = weight * self._scale(self._degrees.clean_degree(patched, senders.rows), self.q)[sender]
        new_scale = weight * self._scale(self._degree(patched, senders.rows), self.q)[sender]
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
        receiver_scale = self._scale(np.where(degree > 0, degree, self._degrees.fake), self.p)
        pull = Changes(outputs, gradient * self._tensor(receiver_scale)[:, None])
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
            sender, receiver, _, weights = self._edges(patched, senders, outputs)
            pulled = self._matrix(sender, receiver, weights, senders, outputs) @ pull.values
            rate = self.q * self._scale(self._degree(patched, senders.rows), 1)
            return take((pulled * messages(senders.rows)).sum(1) * self._tensor(rate), senders.locate(rows))

        def slope(senders: Ints, receivers: Ints) -> Tensor:
            carried = torch.einsum("...h,...h->...", pull.or_zero(receivers), messages(senders))
            lost = diluted.or_zero(receivers) + (muted(receivers) if self.q else 0)
            return carried.mul_(self._form.weighting.fake).sub_(lost, alpha=self._degrees.fake)

        return slope

    def _edges(self, patched: PatchedGraph, senders: RowSet, receivers: RowSet) -> tuple[Ints, Ints, Bools, Floats]:
        """As `edges_between`, with a row's self-loops as one more edge, and with the edges' weights."""
        weighting = self._form.weighting
        sender, receiver, is_new = patched.edges_between(senders, receivers)
        weights = weighting.links(patched, senders.rows[sender], receivers.rows[receiver], is_new)
        itself, loop_weights = receivers.locate(senders.rows), weighting.loops(patched, senders.rows)
        loops = np.flatnonzero(loop_weights * (itself >= 0))
        return (
            np.concatenate([sender, loops]),
            np.concatenate([receiver, itself[loops]]),
            np.concatenate([is_new, np.zeros(len(loops), dtype=bool)]),
            np.concatenate([weights, loop_weights[loops]]),
        )

    def _degree(self, patched: PatchedGraph, rows: Ints) -> np.ndarray:
        return self._degrees.degree(patched, rows)

    @staticmethod
    def _scale(degree: np.ndarray, power: float) -> Floats:
        """degree^-power; as in PyG, a degree of zero gives zero."""
        return np.where(degree > 0, np.where(degree > 0, degree, 1.0) ** -power, float(power == 0))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.clean.dtype)

    def _matrix(self, rows: Ints, columns: Ints, values: Floats, down: RowSet, across: RowSet) -> SparseMatrix:
        return SparseMatrix(Pattern(rows, columns, (len(down), len(across))), self._tensor(values))
