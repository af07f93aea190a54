"""Picks the fastest way whose outputs match the model's real forward pass."""

from collections.abc import Callable
from functools import cached_property
from math import inf

import torch
from torch import nn
from torch_geometric.nn import MessagePassing

from gatecrash.core.agreement import UnsupportedError, attempt
from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError, require_choice
from gatecrash.core.graph.graph import Graph
from gatecrash.engine.base import Engine
from gatecrash.engine.patched import PatchedGraph
from gatecrash.engine.probes import Probes
from gatecrash.engine.subgraph import SubgraphEngine
from gatecrash.engine.trace.program import NotLocalError, Program, trace
from gatecrash.engine.traced import HeadedEngine, TracedEngine
from gatecrash.engine.trusted import TrustedEngine
from gatecrash.engine.whole import WholeGraphEngine
from gatecrash.models.adapter.classifier import Classifier, as_classifier

WAYS = (TracedEngine.way, SubgraphEngine.way, WholeGraphEngine.way)
EXTRA_HOPS_TRIED = 4
LARGEST_USEFUL_FIELD = 0.9


@torch.no_grad()
def build_engine(model: nn.Module, graph: Graph, targets: Ints, way: str | None = None) -> Engine:
    """An engine for the sorted targets. `way` insists on one way, and is an error if that does not match."""
    if way is not None:
        require_choice("engine way", way, WAYS)
    if (model := as_classifier(model, graph)).senders is not None:
        return TrustedEngine(model, graph, build_engine(*model.behind_rule(), targets, way))
    candidates = _Candidates(model, graph, targets, insists=way is not None)
    refusals: list[str] = []
    for name in WAYS if way is None else [way]:
        reasons: list[str] = []
        with attempt(reasons):
            engine = candidates.build(name)
            engine.refusals = tuple(refusals)
            return engine
        refusals.append(f"Not {name}: {reasons[0]}.")
    raise InputError(f"The {way} way does not reproduce this model's forward pass: {reasons[0]}.")


@torch.no_grad()
def receptive_fields(model: Classifier, graph: Graph, targets: Ints) -> SubgraphEngine | None:
    """The subgraph way, if the trace shows how far the model reads, or else a built-in model's own layers do."""
    with attempt():
        return _Candidates(model, graph, targets, insists=True).proven_subgraph()
    return None


class _Candidates:
    """Each way is built and checked, or raises an `UnsupportedError`."""

    def __init__(self, model: Classifier, graph: Graph, targets: Ints, insists: bool) -> None:
        self._given, self._model, self._insists = (model, graph, targets), model, insists
        self._probes = Probes(model, graph, targets)

    def build(self, way: str) -> Engine:
        builders: list[Callable[[], Engine]] = [self._traced, self._subgraph, self._whole]
        return builders[WAYS.index(way)]()

    def proven_subgraph(self) -> SubgraphEngine:
        builtin = self._model.builtin
        hops = self._program().hops if builtin is None or isinstance(self._trace, Program) else builtin.hops
        if hops == inf:
            raise UnsupportedError("it reads beyond the nodes that send to a node")
        engine = SubgraphEngine(*self._given, self._probes.clean, int(hops))
        return engine if builtin is not None else self._probes.passed(engine)

    @cached_property
    def _trace(self) -> Program | UnsupportedError:
        reasons: list[str] = []
        with attempt(reasons):
            try:
                return trace(*self._given[:2])
            except UnsupportedError as error:
                return error
        return UnsupportedError(reasons[0])

    def _program(self) -> Program:
        if isinstance(self._trace, UnsupportedError):
            raise self._trace
        return self._trace

    def _require_local(self) -> None:
        """As far as the trace can tell. A probe may miss what only unusual nodes set off."""
        if isinstance(self._trace, NotLocalError | Program):
            self._program().require_local()

    def _traced(self) -> Engine:
        program = self._program()
        if program.head and not (program.mixing or self._insists):
            # It may well be local, and then a subgraph is far less than all nodes.
            raise UnsupportedError(f"`{program.head[0].name}` takes all nodes at once")
        engine = self._probes.passed(
            (HeadedEngine if program.head else TracedEngine)(*self._given, program), program.sorts_nodes
        )
        if program.has_own_backward:
            hops, clean = program.hops, self._probes.clean
            self._probes.compare_gradients(
                engine, self._whole() if hops == inf else SubgraphEngine(*self._given, clean, int(hops))
            )
        return engine

    def _subgraph(self) -> Engine:
        """With ever more hops, until even the smallest injection's field is too large."""
        self._require_local()
        graph, smallest, least = self._given[1], self._probes.injections[0], max(_count_hops(*self._given[:2]), 1)
        patched = PatchedGraph.of(graph, smallest)
        reasons = ["a node's receptive field is most of the graph"]
        for hops in range(least, least + EXTRA_HOPS_TRIED + 1):
            engine = SubgraphEngine(*self._given, self._probes.clean, hops)
            # A field that holds nearly every node saves nothing, and would match even a non-local model.
            is_large = len(engine.field(patched, engine.reached(patched))) > LARGEST_USEFUL_FIELD * graph.num_nodes
            if is_large and not self._insists:
                break
            with attempt(reasons):
                return self._probes.passed(engine)
        raise UnsupportedError(reasons[-1])

    def _whole(self) -> Engine:
        return WholeGraphEngine(*self._given, self._probes.clean)


def _count_hops(model: Classifier, graph: Graph) -> int:
    """With one more for pruning, since a row's degree then depends on its neighbours' features."""
    if graph.has_schema:
        # Its layers may run side by side, one for each relation.
        return 1
    calls: list[None] = []
    layers = [module for module in model.modules() if isinstance(module, MessagePassing)]
    hooks = [layer.register_propagate_forward_pre_hook(lambda *_: calls.append(None)) for layer in layers]
    # A model that fails on two nodes has still shown the hops that it took until then.
    with attempt():
        model(graph.x[:1].repeat(2, 1), torch.tensor([[0, 1], [1, 0]]))
    for hook in hooks:
        hook.remove()
    return len(calls) + model.prunes
