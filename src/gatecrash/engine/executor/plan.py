"""For one wiring: which rows of each value must be computed, and from which edges.

A row is computed if the injection changes it and an output needs it. All other rows are read from the clean graph's.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from gatecrash.core.arrays import Bools
from gatecrash.engine.executor.edges import EdgeLists, Edges
from gatecrash.engine.executor.sets import RowSets
from gatecrash.engine.levels import Scope
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import NO_ROWS, RowSet
from gatecrash.engine.trace.program import Program
from gatecrash.engine.trace.values import RECEIVER, SENDER, Aggregate, Relation, Term, Value

LEAST_CORRECTED_EDGES = 2**13
# A corrected edge is read twice, and has to be sorted.
CORRECTION_COST = 2


class Work(NamedTuple):
    """An aggregate's edges. A row that `is_cached` starts from the clean graph's aggregate.

    The `undone` edges are taken out of that, since `terms` has them with their new values.
    """

    is_cached: Bools
    terms: list[tuple[Term, Edges]]
    undone: Edges | None = None


class Plan:
    """With `for_links`, every aggregate that leads to a target is computed, since a new link could change it."""

    def __init__(
        self,
        program: Program,
        lists: Mapping[Relation, EdgeLists],
        correctable: Container[Aggregate],
        patched: PatchedGraph,
        scope: Scope,
        for_links: bool = False,
    ) -> None:
        self.program, self.patched, self.sets = program, patched, RowSets()
        self._correctable = correctable
        self.rows: dict[Value, RowSet] = {}
        self.work: dict[Aggregate, Work] = {}
        self._lists, self.scope, self._for_links = lists, scope.under(patched), for_links
        self._changed: dict[Value, RowSet] = {program.features: self.sets.shared(patched.fakes)}
        self._stale: dict[Aggregate, RowSet] = {}
        for aggregate in program.aggregates:
            self._follow_changes(aggregate)

        self._needed: dict[Value, list[RowSet]] = defaultdict(list)
        self._need(program.outputs, scope.targets)
        for value in reversed(program.node_values):
            self._settle_rows(value)

    def _changes_in(self, values: Iterable[Value]) -> RowSet:
        return self.sets.union(self._changed[source] for value in values for source in value.sources)

    def _view(self, aggregate: Aggregate) -> PatchedGraph:
        relation, end = aggregate.relation, aggregate.end
        return self.sets.once((relation, end), lambda: self._lists[relation].towards(end, self.patched))

    def _follow_changes(self, aggregate: Aggregate) -> None:
        """A row is stale if one of its real edges reads a changed row. The last two hops keep within the scope."""
        sets, view, left = self.sets, self._view(aggregate), self.program.hops_left[aggregate]
        within = self.scope[int(left)] if left < len(self.scope) else None
        near, far = (self._changes_in(aggregate.old.reads(end)) for end in (aggregate.end, 1 - aggregate.end))
        reached = sets.once((view, far, within), lambda: sets.shared(view.old_receivers(far, within)))
        self._stale[aggregate] = sets.union([reached, near])
        linked = sets.once((view, "linked"), lambda: sets.shared(view.new_receivers()))
        changed = sets.union([self._stale[aggregate], linked])
        changed = changed if within is None else sets.common(changed, within)
        self._changed[aggregate] = sets.union([changed, self._changed[self.program.features]])

    def _need(self, values: Iterable[Value], rows: RowSet) -> None:
        for value in values:
            self._needed[value].append(rows)

    def _settle_rows(self, value: Value) -> None:
        sets, changed = self.sets, self.sets.once(value.sources, lambda: self._changes_in([value]))
        if value.sources <= {self.program.features}:
            # A typed model has maps for every type, and the fake nodes take only their own.
            is_read = self._for_links or any(len(sets.common(rows, changed)) for rows in set(self._needed[value]))
            self.rows[value] = changed if is_read else NO_ROWS
            self._need(value.inputs, self.rows[value])
            return
        if self._for_links:
            # Any changed row may be the end of a link that is asked about.
            rows = sets.union([*self._needed[value], changed if value in self.program.gathered else NO_ROWS])
        else:
            rows = sets.union(sets.common(needed, changed) for needed in set(self._needed[value]))
        self.rows[value] = rows
        if not len(rows):
            return
        self._need((each for each in value.inputs if not each.on_edges), rows)
        if isinstance(value, Aggregate):
            self.work[value], features = self._work(value, rows), self.program.features
            fakes = self._changed[features] if len(self._view(value).incoming.ends) else NO_ROWS
            for term, edges in self.work[value].terms:
                for end in (SENDER, RECEIVER):
                    self._need((each for each in term.reads(end) if each.sources == {features}), fakes)
                    if read := [each for each in term.reads(end) if each.sources != {features}]:
                        self._need(read, edges.distinct_at(end))

    def _work(self, aggregate: Aggregate, rows: RowSet) -> Work:
        sets, view, lists, end = self.sets, self._view(aggregate), self._lists[aggregate.relation], aggregate.end
        sources = (source for factor in aggregate.old.factors for source in factor.sources)
        passes_gradients = self._for_links and any(isinstance(source, Aggregate) for source in sources)
        stale = rows if passes_gradients else sets.common(rows, self._stale[aggregate])
        undone = None if passes_gradients else self._to_correct(aggregate, rows, stale)
        is_stale = sets.places(rows, stale if undone is None else NO_ROWS) >= 0
        if (old := undone) is None:
            old = sets.once((view, rows, stale), lambda: lists.old_edges(view, end, rows, np.flatnonzero(is_stale)))
        new = sets.once((view, rows, "new"), lambda: lists.new_edges(view, end, rows))
        if aggregate.old == aggregate.new:
            terms = [(aggregate.old, sets.once((old, new), lambda: old.joined(new)))]
        else:
            terms = [(aggregate.old, old), (aggregate.new, new)]
        return Work(~is_stale, [(term, edges) for term, edges in terms if len(edges)], undone)

    def _to_correct(self, aggregate: Aggregate, rows: RowSet, stale: RowSet) -> Edges | None:
        """The real edges from changed rows, if those are far fewer than all edges of the stale rows."""
        if aggregate not in self._correctable:
            return None
        view, end = self._view(aggregate), aggregate.end
        if (afresh := view.incoming.real_degree(stale.rows).sum()) < LEAST_CORRECTED_EDGES:
            return None
        far = self._changes_in(aggregate.old.reads(1 - end))
        if CORRECTION_COST * view.outgoing.real_degree(far.rows).sum() > afresh:
            return None
        lists = self._lists[aggregate.relation]
        return self.sets.once((view, rows, far, "from"), lambda: lists.old_edges_from(view, end, rows, far))
