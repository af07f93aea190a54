"""The traced way: the model's own operations, on the rows that an injection changes and that lead to a target."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.types import NO_RELATION
from gatecrash.core.threat.edge_values import EdgeEntries
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.base import Engine, LinkGradient, Loss, Wired, both_ways
from gatecrash.engine.batch import Batch
from gatecrash.engine.executor.clean import CleanGraph
from gatecrash.engine.executor.evaluation import evaluate
from gatecrash.engine.executor.node_values import NodeValues
from gatecrash.engine.executor.plan import Plan
from gatecrash.engine.executor.slopes import Slopes
from gatecrash.engine.executor.tape import FEATURES, Staged
from gatecrash.engine.levels import Scope, apart, slope_tables
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.rows import Changes, RowSet
from gatecrash.engine.trace.program import Program
from gatecrash.engine.trace.values import Value
from gatecrash.models.adapter.classifier import Classifier

ROWS_PER_PIECE = 2**15


class TracedEngine(Engine):
    way = "traced"

    def __init__(self, model: Classifier, graph: Graph, targets: Ints, program: Program) -> None:
        self.program, self.clean_graph = program, CleanGraph(program, graph)
        with torch.no_grad():
            super().__init__(model, graph, targets, self._clean_scores(graph, targets))

    def _aim_at(self, targets: Ints, clean: Tensor) -> None:
        super()._aim_at(targets, clean)
        self._scope = Scope.of(self.graph, self._targets)

    def scores(self, injection: Injection) -> Tensor:
        with torch.no_grad():
            return self._with_settled(self._evaluated(self._plan(injection), injection.features))

    def wire(self, injection: Injection) -> Wired:
        with torch.no_grad():
            nodes = self._evaluated(self._plan(injection), FEATURES)
            settled = self._with_settled(nodes)
        if (live := nodes.live.get(self.program.output)) is None:
            return Wired.unmoved(settled)
        reached = RowSet(self._targets.among(live.rows.rows))
        if not len(reached):
            return Wired.unmoved(settled)
        forward = nodes.tape.player(nodes.read(self.program.output, nodes.sets.shared(reached)))
        return Wired(torch.from_numpy(self._targets.locate(reached.rows)), forward, lambda: settled)

    def scores_apart(self, batch: Batch) -> Tensor:
        scores = [self.clean[:0]]
        ends = np.column_stack([batch.targets, batch.partners.clip(min=0)])
        for part in batch.parts((self.graph.outgoing.degree(ends) + 1).sum(1), ROWS_PER_PIECE):
            patched, scope = apart(self.graph, part, self.choice)
            plan = self.clean_graph.plan(patched, scope)
            nodes = evaluate(plan, self.clean_graph.tables, part.features, part.feature_rows.ravel())
            scores.append(nodes.known(self.program.output, scope.targets.rows))
        return torch.cat(scores)

    def link_gradient(self, injection: Injection, loss: Loss) -> LinkGradient:
        return self._slopes(self._plan(injection, for_links=True), injection, loss)

    def link_gradient_apart(self, batch: Batch, loss: Loss) -> Callable[[Ints], Tensor]:
        batch = batch.compact()
        patched, scope = apart(self.graph, batch, self.choice)
        plan = self.clean_graph.plan(patched, scope, for_links=True)
        slope = self._slopes(plan, batch, loss, batch.feature_rows.ravel())
        near = RowSet.of(patched.touched.rows, plan.sets.union(plan.rows.values()).rows)
        return slope_tables(batch, patched, slope, near)

    def _plan(self, injection: Injection, for_links: bool = False) -> Plan:
        patched = PatchedGraph.of(self.graph, self._in_full(injection))
        return self.clean_graph.plan(patched, self._scope, for_links)

    def _evaluated(self, plan: Plan, features: Staged) -> NodeValues:
        return evaluate(plan, self.clean_graph.tables, features)

    def _clean_scores(self, graph: Graph, targets: Ints) -> Tensor:
        return self.clean_graph.read(self.program.output, targets).contiguous()

    def _with_settled(self, nodes: NodeValues) -> Tensor:
        if (held := nodes.settled.get(self.program.output)) is None:
            return self.clean.clone()
        changed = self._targets.among(held.rows.rows)
        scores = nodes.known(self.program.output, changed)
        return self.clean.index_copy(0, torch.from_numpy(self._targets.locate(changed)), scores)

    def _target_scores(self, plan: Plan, nodes: NodeValues) -> Staged:
        return nodes.known(self.program.output, plan.scope.targets.rows)

    def _slopes(
        self, plan: Plan, links: Injection | Batch, loss: Loss, feature_rows: Ints | None = None
    ) -> LinkGradient:
        taps: dict[Value, Tensor] = {}
        with torch.enable_grad():
            nodes = evaluate(plan, self.clean_graph.tables, links.features.detach(), feature_rows, taps)
            scores = self._target_scores(plan, nodes)
            assert isinstance(scores, Tensor)
            value = loss(scores)
        found: dict[Value, Tensor | None] = {}
        if taps and value.requires_grad:
            found = dict(zip(taps, torch.autograd.grad(value, list(taps.values()), allow_unused=True), strict=True))

        def of_type(edge_type: int, is_by_receiver: bool = True) -> Slopes:
            def choose(senders: Ints, receivers: Ints) -> EdgeEntries:
                assert self.choice is not None
                first, second = (receivers, senders) if is_by_receiver else (senders, receivers)
                return self.choice(first, second, edge_type)

            gradients = {
                aggregate: Changes(plan.rows[tapped], gradient)
                for aggregate, tapped in self.program.tapped.items()
                if (gradient := found.get(tapped)) is not None
                and self.clean_graph.lists[aggregate.relation].takes_new[edge_type]
            }
            return Slopes(self.program, nodes, gradients, edge_type, None if self.choice is None else choose)

        out, back = self.link
        if out == NO_RELATION:
            arriving = of_type(back)
            return lambda fakes, partners: arriving(partners, fakes)
        if self.choice is not None and not links.directed and back != NO_RELATION:
            # Both directions share the values that the link's start has.
            return both_ways(of_type(out, is_by_receiver=False), links, of_type(back))
        return both_ways(of_type(out), links, None if back in (out, NO_RELATION) else of_type(back))


class HeadedEngine(TracedEngine):
    """For a model that ends in a head which reads every node. Only the layers before it are local."""

    scores_apart = Engine.scores_apart
    link_gradient_apart = Engine.link_gradient_apart

    def scores(self, injection: Injection) -> Tensor:
        with torch.no_grad():
            plan = self._plan(injection)
            scores = self._target_scores(plan, self._evaluated(plan, injection.features))
        assert isinstance(scores, Tensor)
        return scores

    def wire(self, injection: Injection) -> Wired:
        with torch.no_grad():
            plan = self._plan(injection)
            nodes = self._evaluated(plan, FEATURES)
            forward = nodes.tape.player(self._target_scores(plan, nodes))
        return Wired(torch.arange(len(self.targets)), forward, lambda: self.clean)

    def _plan(self, injection: Injection, for_links: bool = False) -> Plan:
        every = RowSet(np.arange(self.graph.num_nodes + injection.num_nodes))
        patched = PatchedGraph.of(self.graph, self._in_full(injection))
        return self.clean_graph.plan(patched, Scope(every, every), for_links)

    def _clean_scores(self, graph: Graph, targets: Ints) -> Tensor:
        self.graph, self.targets = graph, targets
        return self.scores(Injection.empty(graph))

    def _target_scores(self, plan: Plan, nodes: NodeValues) -> Staged:
        every = plan.scope.targets
        found: dict[Value, Staged] = {value: nodes.read(value, every) for value in self.program.outputs}
        for value in self.program.head:
            run = partial(value.run, len(every))
            found[value] = nodes.tape(run, *(found[each] for each in value.inputs), *value.weights)
        return nodes.tape.take(found[self.program.output], self.targets)
