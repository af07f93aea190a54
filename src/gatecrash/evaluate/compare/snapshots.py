"""From one snapshot of a graph to another, by the ids that they share."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError, InvalidInjectionError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.selection import ids_of
from gatecrash.core.threat.goal import Goal
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.threat import Budget, Threat
from gatecrash.core.threat.validation import validate
from gatecrash.evaluate.audit.parts import mended, without_fakes

GONE = -1


@dataclass(frozen=True, eq=False)
class Passage:
    """In a graph without ids, a node's id is its number within its type."""

    start: Graph
    end: Graph

    @cached_property
    def numbers(self) -> Ints:
        """Each node's number at the end, or `GONE`."""
        if self.start is self.end:
            return np.arange(self.start.num_nodes)
        there = {name: number for number, name in enumerate(ids_of(self.end, np.arange(self.end.num_nodes)))}
        return np.array([there.get(name, GONE) for name in ids_of(self.start, np.arange(self.start.num_nodes))])

    @property
    def carries_rows(self) -> bool:
        """Whether a fake row means the same in both."""
        return all(
            getattr(self.start, name) == getattr(self.end, name) for name in ("num_features", "columns", "types")
        )

    def shared_targets(self, goal: Goal) -> tuple[Ints, Ints, int]:
        """Those that both have, with one label, as each numbers them; and how many at the start are left out."""
        if self.start.class_names != self.end.class_names:
            raise InputError(f"The graphs have other classes: {self.start.class_names} and {self.end.class_names}.")
        if (self.start.node_ids is None) != (self.end.node_ids is None):
            raise InputError("Only one of the graphs has ids, so their nodes cannot be matched.")
        own = goal.on(self.start).targets
        there = self.numbers[own]
        is_shared = (there != GONE) & (self.start.y.numpy()[own] == self.end.y.numpy()[there])
        if goal.targets is None:
            is_shared &= np.isin(there, goal.on(self.end).targets)
        if not is_shared.any():
            raise InputError("The graphs share no target: none has the same id, label and split in both.")
        return own[is_shared], there[is_shared], int((~is_shared).sum())

    def threat(self, given: Threat, filled: Threat) -> Threat:
        """The same budget and the same nodes, as far as they are still there."""

        def carried(nodes: object) -> object:
            if not isinstance(nodes, tuple):
                return nodes
            numbers = self.numbers[list(nodes)]
            return numbers[numbers != GONE]

        nodes = {name: carried(getattr(filled, name)) for name in ("linkable", "controlled")}
        return replace(filled, directed=given.directed, **nodes)  # type: ignore[arg-type]

    def injection(self, injection: Injection, budget: Budget) -> Injection | None:
        """Without the links that cannot be made there, and with values moved into its domains. None if invalid."""
        if self.start is not self.end:
            if not self.carries_rows:
                return None
            injection = self._renumbered(injection, budget)
        try:
            validate(injection, self.end, budget)
        except InvalidInjectionError:
            return None
        return injection

    def _renumbered(self, injection: Injection, budget: Budget) -> Injection:
        graph, rows = self.end, injection.features.to(self.end.x.dtype, copy=True)
        numbers = np.concatenate([self.numbers, graph.num_nodes + np.arange(injection.num_nodes)])
        ends, is_own = numbers[injection.edges.numpy()], injection.joins_real_nodes(self.start)
        partners = np.where(is_own, ends[1], ends.min(0))
        is_open = (ends != GONE).all(0) & ((partners >= graph.num_nodes) | np.isin(partners, budget.linkable))
        for edge in np.flatnonzero(is_own & is_open):
            near = (lists.expand(ends[0, [edge]])[1] for lists in (graph.outgoing, graph.incoming))
            is_there = any(ends[1, edge] in each for each in near)
            is_open[edge] = ends[0, edge] in budget.controlled and (not is_there or budget.allows_repeats)
        if budget.shapes is None:
            rows = budget.domain.admitted(rows)
        for number, fake in budget.shapes.fakes.items() if budget.shapes else ():
            is_of_type = budget.shapes.types.of_rows(rows) == number  # type: ignore[union-attr]
            rows[is_of_type] = fake.domain.admitted(rows[is_of_type])
        values = None
        if injection.edge_values and budget.edge_rules is not None and _edge_layout(self.start) == _edge_layout(graph):
            values = budget.edge_rules.admitted(injection.edge_values, injection.link_relations(self.start))
        moved = replace(injection, features=rows, edges=torch.from_numpy(ends), edge_values=values).with_edges(is_open)
        moved = moved.with_values(budget.edge_default, graph)
        return mended(without_fakes(moved, np.zeros(len(rows), dtype=bool), graph), graph, budget)


def _edge_layout(graph: Graph) -> object:
    """What an edge's values mean."""
    columns = [each.columns for each in graph.types.relations] if graph.types else graph.edge_columns
    return columns, {name: values.shape[1:] for name, values in graph.edge_values.items()}
