"""Terms that hold the fake rows near other rows in angle, or push them away: HAO's is one."""

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import mirrored
from gatecrash.core.sparse import Pattern, SparseMatrix
from gatecrash.core.threat.injection import Injection


class CosineTerm:
    """weight · mean over u of cos(x_u, anchor_u), as a part of a loss that is lowered."""

    def __init__(self, anchors: Tensor, weight: float) -> None:
        self._directions = mirrored(anchors / row_lengths(anchors))
        self._weight = weight / len(anchors)

    def add_to(self, gradient: Tensor, rows: Tensor) -> Tensor:
        """Add the term's gradient at `rows` in place, and return the term's value."""
        (directions,), lengths = self._directions(rows.device), row_lengths(rows)
        cosines = torch.einsum("uf,uf->u", rows, directions)[:, None] / lengths
        gradient.addcmul_(directions, self._weight / lengths)
        gradient.addcmul_(rows, cosines / lengths.square(), value=-self._weight)
        return self._weight * cosines.sum()


def homophily_term(graph: Graph, injection: Injection, weight: float) -> CosineTerm:
    """HAO (Chen et al. 2022): −weight · mean cos(x_u, Σ_j x_j / √(deg_u · deg_j)) over u's neighbours j.

    The weight is λ beside a loss that is a mean over the targets, and λ times their number beside a sum.
    A fake neighbour counts with the features that it has in `injection`.
    """
    edges = injection.edges.numpy()
    owners, neighbours = np.concatenate([edges, edges[::-1]], axis=1)
    nodes, columns, added = np.unique(neighbours, return_inverse=True, return_counts=True)
    real, fake = np.split(nodes, [np.searchsorted(nodes, graph.num_nodes)])
    degrees = added + np.pad(graph.incoming.degree(real), (0, len(fake)))
    rows = torch.cat([graph.rows(real), injection.features[fake - graph.num_nodes]])
    own = owners >= graph.num_nodes
    pattern = Pattern(owners[own] - graph.num_nodes, columns[own], (injection.num_nodes, len(nodes)))
    # deg_u scales a whole sum, so the cosine does not see it.
    weights = torch.from_numpy(degrees[columns[own]] ** -0.5).to(rows)
    return CosineTerm((SparseMatrix(pattern, weights) @ rows).to(injection.features), -weight)


def row_lengths(rows: Tensor) -> Tensor:
    """As a column to divide by: a row of zeros has length 1."""
    lengths = torch.linalg.vector_norm(rows, dim=1, keepdim=True)
    return lengths.masked_fill_(lengths == 0, 1)
