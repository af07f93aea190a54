"""A program's values on the clean graph. Those that are costly to make are kept for every node."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints, row_blocks
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.in_edges import pieces
from gatecrash.core.runtime.scratch import filled, release_pages
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.executor.aggregation import edges_per_piece, settled_part
from gatecrash.engine.executor.edges import EdgeLists, Edges, num_relations
from gatecrash.engine.executor.node_values import NodeValues, Tables
from gatecrash.engine.executor.plan import Plan, Work
from gatecrash.engine.executor.terms import EdgeValues
from gatecrash.engine.levels import Scope
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import RowSet
from gatecrash.engine.trace.program import Program
from gatecrash.engine.trace.values import RECEIVER, Aggregate, EdgeField, Map, Relation, Term, Value, in_order

SMALL_TABLE = 2**21


class CleanGraph:
    """`tables` hold every aggregate, every value that edges read, every narrow product with weights, and small ones."""

    @torch.no_grad()
    def __init__(self, program: Program, graph: Graph) -> None:
        self.tables = Tables({program.features: graph.x})
        self.lists: dict[Relation, EdgeLists] = {}
        self._program, self._correctable = program, set[Aggregate]()
        self._graph, self._patched = graph, PatchedGraph.of(graph, Injection.empty(graph))
        self._is_numbered = any(isinstance(value, EdgeField) for value in in_order(program.outputs))
        self._every = np.arange(graph.num_nodes)
        self._widest = max(value.width for value in program.node_values) if program.node_values else 1
        for value in program.node_values:
            if isinstance(value, Aggregate):
                self.tables.kept[value] = self._aggregated(value)
                if _is_correctable(value, self.tables.kept[value]):
                    self._correctable.add(value)
            elif isinstance(value, Map) and _is_worth_keeping(value, program, graph):
                self.tables.kept[value] = self.read(value, self._every)
            release_pages()

    def read(self, value: Value, nodes: Ints) -> Tensor:
        return filled(row_blocks(len(nodes), self._widest), lambda block: self.tables.read(value, nodes[block]))

    def plan(self, patched: PatchedGraph, scope: Scope, for_links: bool = False) -> Plan:
        return Plan(self._program, self.lists, self._correctable, patched, scope, for_links)

    def _aggregated(self, aggregate: Aggregate) -> Tensor:
        lists, end = self._lists_of(aggregate.relation), aggregate.end

        def compute(block: slice) -> Tensor:
            edges = self._edges(lists, end, block)
            work = Work(np.zeros(len(edges.rows), dtype=bool), [(aggregate.old, edges)] if len(edges) else [])
            return settled_part(self._values(), aggregate, edges.rows, work)[0]

        return filled(self._blocks(lists, end, aggregate.old), compute)

    def _lists_of(self, relation: Relation) -> EdgeLists:
        if relation not in self.lists:
            if relation.masks:
                self.lists[relation] = self._masked(relation)
            elif relation.kind == "links" and not self._is_numbered:
                self.lists[relation] = EdgeLists.of_links(self._graph)
            else:
                self.lists[relation] = self._unmasked(relation)
        return self.lists[relation]

    def _unmasked(self, relation: Relation) -> EdgeLists:
        are_links = relation.kind == "links"
        numbers = np.flatnonzero(self._is_loop != are_links)
        if relation.kind == "last loops":
            numbers = numbers[::-1][np.unique(self._graph.edge_index.numpy()[0, numbers[::-1]], return_index=True)[1]]
        return EdgeLists.numbered(self._graph, numbers, np.full(num_relations(self._graph), are_links))

    def _masked(self, relation: Relation) -> EdgeLists:
        every, kept = self._unmasked(relation), []
        for block in self._blocks(every, RECEIVER, *map(Term, relation.masks)):
            if len(edges := self._edges(every, RECEIVER, block)):
                kept.append(np.asarray(edges.numbers)[self._passes(edges, relation.masks)])
        # Masks that read only the edges' relations say the same about every fake edge of one.
        first = np.zeros(len(every.takes_new), dtype=np.int64)
        fake = Edges(RowSet(first[:1]), RECEIVER, first, first, self._graph.num_listed + np.arange(len(first)))
        takes_new = every.takes_new & self._passes(fake, tuple(m for m in relation.masks if not m.varies_by_link))
        return EdgeLists.numbered(self._graph, np.concatenate([first[:0], *kept]), takes_new)

    def _passes(self, edges: Edges, masks: tuple[Value, ...]) -> np.ndarray:
        values, passes = EdgeValues(self._values(), edges), np.ones(len(edges), dtype=bool)
        for mask in masks:
            passes &= np.asarray(values[mask])
        return passes

    def _blocks(self, lists: EdgeLists, end: int, *terms: Term) -> list[slice]:
        return pieces(np.diff(lists.by_end[end].pointers) + 1, min(map(edges_per_piece, terms)))

    def _edges(self, lists: EdgeLists, end: int, block: slice) -> Edges:
        rows = RowSet(self._every[block])
        return lists.old_edges(lists.towards(end, self._patched), end, rows, np.arange(len(rows)))

    def _values(self) -> NodeValues:
        return NodeValues(self.tables, self._patched)

    @cached_property
    def _is_loop(self) -> np.ndarray:
        senders, receivers = self._graph.edge_index.numpy()
        return senders == receivers


def _is_correctable(aggregate: Aggregate, table: Tensor) -> bool:
    """A sum of the senders' rows with fixed weights. An infinite term could not be taken out of it again."""
    weight, sent, score = aggregate.old
    is_linear = sent is not None and score is None and (weight is None or not weight.sources)
    return is_linear and bool(table.sum().isfinite())


def _is_worth_keeping(value: Map, program: Program, graph: Graph) -> bool:
    if value.name in ("detach", "reshape"):
        return False
    narrows = value.name == "linear" and value.width <= value.inputs[0].width
    is_small = graph.num_nodes * value.width <= SMALL_TABLE
    return narrows or value in program.gathered or (is_small and value in program.read_beyond_changes)
