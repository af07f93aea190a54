"""The weights that a layer gives to links and to self-loops."""

import numpy as np

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.in_edges import InEdges
from gatecrash.engine.patched import PatchedGraph


class Weighting:
    """Every edge weighs 1. With `adds_loops`, each row has exactly one self-loop."""

    def __init__(self, adds_loops: bool) -> None:
        self.adds_loops = adds_loops

    def in_edges(self, clean: PatchedGraph) -> InEdges:
        return InEdges(clean.incoming, self.loops(clean, np.arange(clean.graph.num_nodes)))

    def loops(self, patched: PatchedGraph, rows: Ints) -> np.ndarray:
        """The total weight of each row's self-loops."""
        return np.ones_like(rows) if self.adds_loops else patched.self_loops(rows)

    def clean_degree(self, patched: PatchedGraph, rows: Ints) -> np.ndarray:
        return patched.incoming.real_degree(rows) + self.loops(patched, rows)

    def degree(self, patched: PatchedGraph, rows: Ints) -> np.ndarray:
        return patched.incoming.degree(rows) + self.loops(patched, rows)
