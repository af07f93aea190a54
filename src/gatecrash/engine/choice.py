"""Picks the fastest way whose outputs match the model's real forward pass."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError, require_choice
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.memory import tolerating
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.accelerators.appnp import AppnpEngine
from gatecrash.engine.accelerators.cached_model import CachedModel
from gatecrash.engine.accelerators.incremental import IncrementalEngine
from gatecrash.engine.base import Engine
from gatecrash.engine.real_pass import real_scores
from gatecrash.engine.staged import NonLocalEngine, StagedEngine
from gatecrash.engine.subgraph import SubgraphEngine
from gatecrash.engine.whole import WholeGraphEngine
from gatecrash.models.adapter.classifier import Classifier, as_classifier
from gatecrash.models.zoo.defended import DefendedConv

WAYS = (IncrementalEngine.way, StagedEngine.way, SubgraphEngine.way, WholeGraphEngine.way)
TOLERANCE = 1e-4
EXTRA_HOPS_TRIED = 4
LARGEST_USEFUL_FIELD = 0.9

Way = TypeVar("Way", bound=Engine)


def build_engine(model: nn.Module, graph: Graph, targets: Ints, way: str | None = None) -> Engine:
    """An engine for the sorted targets. `way` insists on one way, and is an error if that does not match."""
    if way is not None:
        require_choice("engine way", way, WAYS)
    model = as_classifier(model, graph)
    with torch.no_grad():
        if model.is_plain_chain and way in (None, IncrementalEngine.way):
            # A plain chain of known layers needs no probe, which costs several passes over the whole graph.
            cached = CachedModel(model, graph, targets)
            kind = AppnpEngine if model.name == "appnp" else IncrementalEngine
            return kind(model, graph, targets, cached.clean, cached, same_rows=False)
        if model.builtin is not None and way in (None, StagedEngine.way):
            if model.builtin.is_defended:
                return StagedEngine(model, graph, targets)
            if model.builtin.head is not None:
                return NonLocalEngine(model, graph, targets)
        clean = real_scores(model, graph, Injection.empty(graph), rows=targets)
        probes = _probes(graph, targets)
        candidates: list[Iterable[Engine]] = []
        if way in (None, IncrementalEngine.way) and not model.prunes:
            candidates.append(_incremental_engines(model, graph, targets, clean))
        if way in (None, SubgraphEngine.way):
            candidates.append(_subgraph_engines(model, graph, targets, clean, None if way else probes[0]))
        engine = _first_match(model, graph, targets, probes, chain(*candidates))
    if engine is None and way not in (None, WholeGraphEngine.way):
        raise InputError(f"The {way} way does not reproduce this model's forward pass.")
    return engine or WholeGraphEngine(model, graph, targets, clean)


def subgraph_engine(model: Classifier, graph: Graph, targets: Ints, clean: Tensor) -> SubgraphEngine | None:
    """The subgraph way, if the model is local at these targets."""
    if model.builtin is not None and model.builtin.head is None and model.builtin.hops:
        return SubgraphEngine(model, graph, targets, clean, _count_hops(model, graph))
    probes = _probes(graph, targets)
    with torch.no_grad():
        return _first_match(model, graph, targets, probes, _subgraph_engines(model, graph, targets, clean, probes[0]))


def _first_match(
    model: Classifier, graph: Graph, targets: Ints, probes: list[Injection], candidates: Iterable[Way]
) -> Way | None:
    expected = cache(lambda probe: real_scores(model, graph, probe, rows=targets))
    for engine in candidates:
        # The model's code runs on inputs that it was not written for, so any error only means "not this way".
        with tolerating(Exception):
            if all(_matches(engine, probe, expected(probe)) for probe in probes):
                return engine
    return None


def _incremental_engines(model: Classifier, graph: Graph, targets: Ints, clean: Tensor) -> Iterator[Engine]:
    with tolerating(Exception):
        cached = CachedModel(model, graph, targets)
        for same_rows in (False, True):
            yield IncrementalEngine(model, graph, targets, clean, cached, same_rows)


def _subgraph_engines(
    model: Classifier, graph: Graph, targets: Ints, clean: Tensor, smallest: Injection | None
) -> Iterator[SubgraphEngine]:
    """With ever more hops, until even the smallest injection's field is too large."""
    least = max(_count_hops(model, graph), 1)
    for hops in range(least, least + EXTRA_HOPS_TRIED + 1):
        engine = SubgraphEngine(model, graph, targets, clean, hops)
        # A field that holds nearly every node saves nothing, and would match even a non-local model.
        if smallest and len(engine.field(smallest, engine.reached(smallest))) > LARGEST_USEFUL_FIELD * graph.num_nodes:
            return
        yield engine


def _count_hops(model: Classifier, graph: Graph) -> int:
    """With one more for pruning, since a row's degree then depends on its neighbours' features."""
    calls: list[None] = []
    layers = [module for module in model.modules() if isinstance(module, MessagePassing)]
    hooks = [layer.register_propagate_forward_pre_hook(lambda *_: calls.append(None)) for layer in layers]
    # A model that fails on two nodes has still shown the hops that it took until then.
    with tolerating(Exception):
        model(graph.rows(np.zeros(2, dtype=np.int64)), torch.tensor([[0, 1], [1, 0]]))
    for hook in hooks:
        hook.remove()
    return len(calls) + sum(isinstance(module, DefendedConv) for module in model.modules()) + model.prunes


def _probes(graph: Graph, targets: Ints) -> list[Injection]:
    """One edge to a quiet target, then a tangle: links to targets, to other nodes and between fake nodes."""
    rng = stream(0, "engine probe")
    first = graph.num_nodes
    lower, upper = graph.feature_range
    features = graph.rows(rng.integers(first, size=4))
    features[::2] = lower + (upper - lower) * torch.from_numpy(rng.random((2, graph.num_features))).to(features.dtype)

    degree = graph.incoming.degree(targets)
    quiet = targets[np.where(degree > 0, degree, first).argmin()]
    partners = np.unique([*rng.choice(targets, 6), *rng.integers(first, size=6), targets[degree.argmax()]])
    tangle = np.stack([first + np.arange(len(partners)) % 3, partners])
    return [
        Injection(features[:1], torch.tensor([[first], [quiet]])),
        Injection(features, torch.from_numpy(np.column_stack([tangle, [first, first + 1]]))),
    ]


def _matches(engine: Engine, probe: Injection, expected: Tensor) -> bool:
    scores = engine.wire(probe.with_features(probe.features.flip(1))).scores(probe.features.clone())
    scale = torch.maximum(expected.abs().amax(1, keepdim=True), expected.abs().mean())
    return bool(((scores - expected).abs() <= TOLERANCE * scale).all())
