"""An integer `x` stays an integer for the model, and fake rows hold codes that it can look up."""

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.utils import scatter

import gatecrash
from gatecrash import Injection, InputError, Pipeline, Threat
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.core.threat.domains import DOMAINS
from gatecrash.models.adapter.classifier import as_classifier
from gatecrash.models.adapter.pipeline import transformed_graph

NODES = torch.arange(60)
DATA = Data(
    x=torch.stack([NODES % 2 * 2 + NODES // 2 % 2, NODES % 17], dim=1),
    edge_index=torch.stack([torch.cat([NODES, NODES.roll(2)]), torch.cat([NODES.roll(2), NODES])]),
    y=NODES % 2,
    train_mask=NODES < 40,
    test_mask=NODES >= 40,
)
GRAPH = as_graph(DATA)


class Codes(nn.Module):
    """A neighbour with the code 0 or 3 outvotes the others. Each column has a table of its own size."""

    def __init__(self):
        super().__init__()
        self.votes = nn.Embedding.from_pretrained(torch.tensor([[-3.0], [-0.1], [0.1], [3.0]]))
        self.other = nn.Embedding.from_pretrained(torch.zeros(17, 1))

    def forward(self, x, edge_index):
        votes = self.votes(x[:, 0]) + self.other(x[:, 1])
        return scatter(votes[edge_index[0]], edge_index[1], dim_size=len(x))


@pytest.mark.parametrize("features", DOMAINS)
def test_every_domain_holds_only_codes_that_real_nodes_span(features):
    domain = Threat(4, 4, features=features, bounds={1: (2.5, 9.5)}).on(GRAPH).domain
    rows = domain.sample(200, np.random.default_rng(0))
    assert set(rows[:, 0].tolist()) <= set(range(4))
    assert set(rows[:, 1].tolist()) <= set(range(3, 10))
    assert not domain.allows(rows + torch.tensor([0, 0.25])).any()
    with pytest.raises(InputError, match="holds integers"):
        Threat(4, 4, features=features, fixed={1: 2.5}).on(GRAPH)


@pytest.mark.parametrize("features", ["realistic", "box"])
def test_a_model_that_looks_codes_up_is_attacked(features, token_attacks, no_scouts):
    result = gatecrash.audit(Codes(), DATA, Threat(4, 20, features=features), effort="quick")
    attacked = result.injection.apply(DATA)
    own = (Codes()(attacked.x, attacked.edge_index)[:60, 0] > 0) == DATA.y
    assert result.clean_accuracy == 1
    assert result.robust_accuracy == pytest.approx(float(own[40:].float().mean()))
    assert result.robust_accuracy <= 0.7


class Halves(nn.Linear):
    def __init__(self, prepare):
        super().__init__(2, 2)
        self.prepare = prepare

    def forward(self, x):
        return super().forward(self.prepare(x))


@pytest.mark.parametrize(
    ("prepare", "given", "has_gradient"),
    [
        (torch.clone, DATA.x.float(), True),
        (torch.Tensor.float, DATA.x, True),
        (lambda x: (x * x.new_tensor(1.5)).float(), DATA.x, False),
    ],
    ids=["takes floats only", "makes floats", "takes both, and differs"],
)
@pytest.mark.parametrize("wrap", [lambda model: model, Pipeline])
def test_floats_are_given_only_where_they_change_nothing(prepare, given, has_gradient, wrap):
    classifier = as_classifier(wrap(model := Halves(prepare)), GRAPH)
    assert classifier(GRAPH.x, GRAPH.edge_index).equal(model(given))
    assert classifier.has_gradient == has_gradient


def test_an_applied_injection_never_rounds_a_fraction():
    assert Injection(torch.tensor([[0.5, 1]]), torch.tensor([[60], [0]])).apply(DATA).x[-1, 0] == 0.5


def one_hot(data):
    data.x = nn.functional.one_hot(data.x[:, 0], 4).float()


def with_means(data):
    means = scatter(data.x[data.edge_index[0]], data.edge_index[1], dim_size=len(data.x), reduce="mean")
    data.x = torch.cat([data.x, means], dim=1)


@pytest.mark.parametrize("transform", [one_hot, with_means])
def test_a_built_in_model_is_audited_on_what_a_transform_gave_it_in_training(transform):
    model = gatecrash.train("gcn", seen := transformed_graph(GRAPH, transform), hidden=4, epochs=2)
    scores = as_classifier(Pipeline(model, transform), GRAPH)(GRAPH.x, GRAPH.edge_index)
    torch.testing.assert_close(scores, model(seen.x, seen.edge_index))
