"""What the subgraph way keeps from step to step, against the model's real forward pass."""

import numpy as np
import pytest
import torch
from support import CLASSES, FEATURES, awkward_graph, builtin, random_injection, randomised
from torch import nn
from torch_geometric.nn import GCNConv

from gatecrash import Injection
from gatecrash.engine import build_engine, subgraph
from gatecrash.engine.products import KeptProducts
from gatecrash.engine.real_pass import real_scores

CHANGES = {
    "none": lambda x: None,
    "in place": lambda x: x.mul_(2),
    "behind autograd": lambda x: x.data.mul_(float(x[-2, 0])),
    "by numpy": lambda x: np.multiply(x.numpy(), float(x[-2, 0]), out=x.numpy()),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_kept_product_follows_the_rows_and_the_weights(change):
    real, kept, weights = torch.randn(9, 4), {}, torch.randn(2, 4, 3)
    for weight in weights[[0, 0, 1]]:
        others = torch.randn(2, 4)
        x = torch.cat([real, others])
        with KeptProducts(x, others, kept):
            change(x)
            found = x @ weight
        torch.testing.assert_close(found, x @ weight)
    assert bool(kept) == (change is CHANGES["none"])


def test_later_steps_multiply_only_the_fake_rows(monkeypatch):
    class TwoProducts(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.own = GCNConv(FEATURES, CLASSES), nn.Linear(FEATURES, CLASSES)

        def forward(self, x, edge_index):
            return self.conv(x, edge_index) + self.own(x)

    graph, kept = awkward_graph(0), []
    engine = build_engine(randomised(TwoProducts, 0), graph, np.arange(60), "subgraph")
    monkeypatch.setattr(subgraph, "KeptProducts", lambda *given: kept.append(dict(given[2])) or KeptProducts(*given))
    injection = random_injection(graph, 0, 3, 9)
    wired = engine.wire(injection)
    for rows in (injection.features, -injection.features, 2 * injection.features):
        torch.testing.assert_close(
            wired.scores(rows), real_scores(engine.model, graph, injection, rows, engine.targets)
        )
    assert [len(each) for each in kept] == [0, 2, 2]
    assert all(kept[1][place] is kept[2][place] for place in kept[1])


def test_a_step_leaves_out_the_targets_that_only_degrees_reach():
    graph = awkward_graph(0, nodes=1000)
    engine = build_engine(randomised(lambda: builtin("soft-median"), 0), graph, np.arange(1000))
    injection = Injection(graph.x[:1], torch.tensor([[1000], [0]]))
    assert engine.way == "subgraph"
    assert set(engine.wire(injection).reached.tolist()) == {0, *graph.outgoing.expand(np.array([0]))[1]}
