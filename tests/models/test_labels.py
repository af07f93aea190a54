"""The adapter for a model that reads labels gives it the training nodes' and no others."""

import pytest
import torch
import typed
from support import random_injection
from torch import nn
from torch_geometric.nn import GCNConv

from gatecrash import InputError
from gatecrash.core.errors import AdapterNeededError
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.engine import build_engine
from gatecrash.models.adapter.classifier import as_classifier


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.table = GCNConv(60, 3), nn.Parameter(torch.randn(4, 60))

    def scores(self, x, edge_index, labels, weights=None):
        return self.conv(x + self.table[labels], edge_index, weights)


class Required(Net):
    def forward(self, x, edge_index, labels):
        return self.scores(x, edge_index, labels)


class Optional(Net):
    def forward(self, x, edge_index, train_labels=None, scale=1):
        return self.scores(scale * x, edge_index, -1 if train_labels is None else train_labels)


class Masked(Net):
    def forward(self, x, y, edge_index, label_mask, edge_weight=None):
        return self.scores(x, edge_index, torch.where(label_mask, y.clamp(min=0), -1), edge_weight)


class OneHot(Net):
    def forward(self, x, edge_index, y_onehot):
        return self.conv(x + torch.cat([y_onehot, 1 - y_onehot.sum(1, keepdim=True)], 1) @ self.table, edge_index)


class OnData(Net):
    def forward(self, data):
        return self.scores(data.x, data.edge_index, torch.where(data.train_mask, data.target, -1))


class ReadsY(Net):
    def forward(self, data):
        return self.scores(data.x, data.edge_index, data.y.long())


@pytest.mark.parametrize("make", [Required, Optional, Masked, OneHot, OnData, ReadsY])
def test_the_printed_adapter_hands_over_training_labels_alone(graph, make):
    torch.manual_seed(0)
    data, model = graph.to_data(), make().eval()
    data.labels, data.target, data.y_onehot = data.y, data.y, torch.eye(3)[data.y]
    if make is Masked:
        data.edge_weight = torch.rand(data.num_edges)
    with pytest.raises(AdapterNeededError, match="training labels alone") as refusal:
        as_classifier(model, graph := as_graph(data))
    exec(refusal.value.args[1], names := {"torch": torch, "data": data})

    injection = random_injection(graph, 0, 3, 30)
    attacked = injection.apply(data)
    known = torch.where(attacked.train_mask, attacked.y, -1)
    expected = model.scores(attacked.x, attacked.edge_index, known, attacked.edge_weight)[graph.test]
    torch.testing.assert_close(build_engine(names["Adapted"](model), graph, graph.test).scores(injection), expected)


def test_an_option_that_only_sounds_like_labels_keeps_its_default(graph):
    class Options(Net):
        def forward(self, x, edge_index, return_labels=False, edge_label_index=None, label_smoothing=0, target=None):
            return self.conv(x, edge_index)

    assert as_classifier(Options(), graph).has_gradient


def test_with_several_types_no_adapter_goes_by_the_nodes_places():
    with pytest.raises(InputError, match="training nodes' labels in a column"):
        as_classifier(Required(), as_graph(typed.shop().to_homogeneous()))
