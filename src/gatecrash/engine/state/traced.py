"""The state of a traced model: a table of every value that an edit may have to read."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.runtime.scratch import joined
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.state.aggregates import Aggregation
from gatecrash.engine.state.base import MOST_VALUES, State
from gatecrash.engine.state.changes import Changes
from gatecrash.engine.state.edits import Edits, Moved, links_of
from gatecrash.engine.state.reach import Reach
from gatecrash.engine.trace.program import Program
from gatecrash.engine.trace.values import Aggregate, Map, Value
from gatecrash.engine.traced import TracedEngine

COMMITS_BETWEEN_REFRESHES = 200
"""Sums are corrected by their changes, so rounding errors add up until they are made afresh."""


def tabled(program: Program) -> list[Value]:
    """The other values are made only where all their inputs have changed."""
    kept = {*program.aggregates, *program.gathered, *program.read_beyond_changes, program.output}
    kept |= {each.peak for each in program.aggregates if each.peak is not None}
    return [value for value in program.node_values if value in kept]


def fits_a_state(engine: TracedEngine) -> bool:
    return engine.graph.num_nodes * sum(each.width for each in tabled(engine.program)) <= MOST_VALUES


class TracedState(State):
    """With `own_links`, an edit may join two real nodes, so that any node may come to send to a target."""

    def __init__(self, engine: TracedEngine, injection: Injection, own_links: bool = False) -> None:
        self._program, self._commits = engine.program, 0
        self._reach = Reach(engine, injection.num_nodes, own_links)
        self._clean = engine.clean_graph
        super().__init__(engine, injection)

    def _moved_apart(self, edits: Edits) -> Moved:
        return self._moved(self._changes(edits))

    def commit(self, edit: Edits, keep: Callable[[Moved], bool] = lambda _: True) -> bool:
        changes = self._changes(edit)
        if is_kept := keep(moved := self._moved(changes)):
            self._take(edit, moved)
            changes.write()
            self._reach.link(links_of(self.injection, self.graph), self.injection.edge_values)
            self._commits += 1
            if not self._commits % COMMITS_BETWEEN_REFRESHES:
                self.scores = self._opened()
        return is_kept

    @torch.no_grad()
    def _opened(self) -> Tensor:
        """The injection is one edit to fake nodes that have no link, and whose rows are all yet to be made."""
        rows, links = self.injection.features, links_of(self.injection, self.graph)
        self._tables: dict[Value, Tensor] = {}
        for value in tabled(self._program):
            table = self._clean.read(value, np.arange(self.graph.num_nodes))
            self._tables[value] = joined(table, table[:1].expand(len(rows), *value.shape))
        self._reach.link(links[:, :0])
        added, fakes = [0 * links[0], *links], [0 * np.arange(len(rows)), np.arange(len(rows))]
        whole = Edits.of(1, added=added, changed=fakes, rows=rows, values=self.injection.edge_values)
        self._changes(whole, is_first=True).write()
        self._reach.link(links, whole.values)
        return self._tables[self._program.output][self.targets]

    @torch.no_grad()
    def _changes(self, edits: Edits, is_first: bool = False) -> Changes:
        changes = Changes(self._tables, self._reach, edits, is_first)
        for value in self._program.node_values:
            if isinstance(value, Aggregate):
                Aggregation(changes, value).update()
            elif isinstance(value, Map):
                changes.map(value)
            elif edits.rows is not None:
                changes.hold(value, changes.keys(changes.fakes), edits.rows[np.argsort(changes.fakes)].to(value.dtype))
        self.work += changes.work
        return changes

    def _moved(self, changes: Changes) -> Moved:
        keys, scores = changes.of(self._program.output)
        return Moved(keys.edit, self._reach.position[keys.node], scores)
