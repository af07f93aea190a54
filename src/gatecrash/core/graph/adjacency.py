"""Neighbour lists in CSR form."""

from dataclasses import dataclass

from gatecrash.core.arrays import Ints, group_pointers, spans, stable_order


@dataclass(frozen=True, eq=False)
class Adjacency:
    """Node i's neighbours are `neighbours[pointers[i]:pointers[i + 1]]`. A repeated edge is listed again."""

    pointers: Ints
    neighbours: Ints

    @classmethod
    def from_pairs(cls, nodes: Ints, neighbours: Ints, num_nodes: int) -> Adjacency:
        return cls(group_pointers(nodes, num_nodes), neighbours[stable_order(nodes)])

    def degree(self, nodes: Ints) -> Ints:
        return self.pointers[nodes + 1] - self.pointers[nodes]

    def expand(self, nodes: Ints) -> tuple[Ints, Ints]:
        """Every edge of the nodes, as (position in `nodes`, neighbour)."""
        owner, positions = spans(self.pointers[nodes], self.pointers[nodes + 1])
        return owner, self.neighbours[positions]
