"""The training pass on blocks, against the PyG layers."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import awkward_graph, builtin, randomised

from gatecrash import Injection
from gatecrash.models.training.batches import Batches, Examples
from gatecrash.models.zoo.builtin import LAYERS

NODES = np.array([0, 3, 17, 40, 58])


def assert_same_with_gradients(ours, theirs, inputs):
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(z.square().sum(), inputs) for z in (ours, theirs)))


@pytest.mark.parametrize("every_row", [True, False])
@pytest.mark.parametrize("density", [1, 0.05], ids=["dense", "sparse"])
@pytest.mark.parametrize("kind", LAYERS)
def test_the_training_pass_equals_the_pyg_layers(kind, density, every_row):
    graph, model = awkward_graph(0), randomised(lambda: builtin(kind, layers=3), 0)
    graph = replace(graph, x=graph.x * (torch.rand_like(graph.x) < density))
    batches = Batches(model, Examples(graph, NODES), every_row=every_row)
    scores, _ = batches.draw(np.random.default_rng(0), with_dropout=False)
    assert_same_with_gradients(scores, model(graph.x, graph.edge_index)[NODES], list(model.parameters()))


@pytest.mark.parametrize("kind", LAYERS)
def test_an_adversary_and_the_step_after_it_see_the_attacked_graph(kind):
    graph, model = awkward_graph(1), randomised(lambda: builtin(kind), 0)
    injection = Injection(graph.x[:3] * 2, torch.tensor([[60, 60, 61, 62, 62], [0, 17, 17, 58, 61]]))
    attacked = injection.apply(graph)

    def adversary(wire, examples, rng):
        features = injection.features.clone().requires_grad_()
        with torch.enable_grad():
            expected = model(torch.cat([graph.x, features]), attacked.edge_index)[examples.nodes]
            assert_same_with_gradients(wire(injection)(features), expected, [features])
        return injection

    scores, _ = Batches(model, Examples(graph, NODES), adversary=adversary).evaluate()
    torch.testing.assert_close(scores, model(attacked.x, attacked.edge_index)[NODES])
