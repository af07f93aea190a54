"""An attack tries thousands of wirings, so each must be freed as soon as it is dropped."""

import gc

import numpy as np
import pytest
import torch
from layer_zoo import PYG, Two
from support import Pooling, awkward_graph, builtin, random_injection, randomised

from gatecrash.engine import build_engine

MODELS = {
    **{kind: lambda kind=kind: builtin(kind) for kind in ("gcn", "gat", "gnnguard", "rgcn", "soft-median")},
    "a transformer": lambda: Two(*PYG["TransformerConv"]),
    "a head": Pooling,
}


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_a_wiring_leaves_no_tensor_to_the_garbage_collector(make):
    graph = awkward_graph(0)
    engine, injection = build_engine(randomised(make, 0), graph, np.arange(0, 60, 5)), random_injection(graph, 0, 3, 6)

    def use():
        engine.scores(injection)
        engine.wire(injection).gradient(injection.features, torch.sum)
        engine.link_gradient(injection, torch.sum)(np.array([graph.num_nodes]), np.array([0]))

    use()
    gc.collect(0)
    gc.disable()
    try:
        use()
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect(0)
        assert not [each for each in gc.garbage if isinstance(each, torch.Tensor)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()
