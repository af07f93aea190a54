"""A model gets the inputs that it was trained on, or is refused with code that adapts it."""

from typing import TYPE_CHECKING

import pytest
import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric import transforms

import gatecrash
from gatecrash import InputError
from gatecrash.core.errors import AdapterNeededError
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.models.adapter.classifier import as_classifier

if TYPE_CHECKING:
    from torch_geometric.typing import Adj


class Net(nn.Module):
    def __init__(self, normalize=True):
        super().__init__()
        self.conv = gnn.GCNConv(60, 3, normalize=normalize)


class Matrix(Net):
    def forward(self, x, adj_t):
        return self.conv(x, adj_t)


class Swapped(Net):
    def forward(self, edge_index, x):
        return self.conv(x, edge_index)


class OptionalTypes(Net):
    def forward(self, x, edge_index, edge_type=None):
        return self.conv(x, edge_index, None if edge_type is None else 0.1 + (edge_type == 0))


class RequiredTypes(OptionalTypes):
    def forward(self, x, edge_index, edge_type):
        return super().forward(x, edge_index, edge_type)


class LooksForTypes(OptionalTypes):
    def forward(self, data):
        return super().forward(data.x, data.edge_index, getattr(data, "edge_type", None))


class ReadsTypes(OptionalTypes):
    def forward(self, data):
        return super().forward(data.x, data.edge_index, data.edge_type)


class ShortTypes(OptionalTypes):
    def forward(self, x, edge_index, etypes=None):
        return super().forward(x, edge_index, etypes)


class AnyKeywords(OptionalTypes):
    def forward(self, x, edge_index, **given):
        return super().forward(x, edge_index, given.get("edge_type"))


class Supervised(Net):
    def forward(self, x, edge_index, y=None):
        return self.conv(x, edge_index)


class Placed(Net):
    def forward(self, x, edge_index, pos=None):
        return self.conv(x, edge_index) + (0 if pos is None else pos)


@pytest.fixture
def data(graph):
    torch.manual_seed(0)
    data = graph.to_data()
    # Types are whole numbers, so these are just another field.
    data.edge_type, data.pos = data.edge_index.sum(0) % 3.0, torch.randn(graph.num_nodes, 3)
    return data


def normalised(data):
    prepare = transforms.Compose([transforms.GCNNorm(), transforms.ToSparseTensor(layout=torch.sparse_csr)])
    return prepare(data).adj_t


TAKE_TYPES = [
    *(
        (make, lambda data: (data.x, data.edge_index, data.edge_type))
        for make in (OptionalTypes, RequiredTypes, ShortTypes)
    ),
    *((make, lambda data: (data,)) for make in (LooksForTypes, ReadsTypes)),
]


@pytest.mark.parametrize(("make", "inputs"), [*TAKE_TYPES, (AnyKeywords, None)])
def test_types_are_given_however_the_model_asks_for_them(data, make, inputs):
    data.edge_type = data.edge_type.long()
    model, graph = make().eval(), as_graph(data)
    own = model(*inputs(data)) if inputs else model(data.x, data.edge_index, edge_type=data.edge_type)
    assert as_classifier(model, graph)(graph.x, graph.edge_index).equal(own)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    ("make", "inputs"),
    [
        (lambda: Matrix(normalize=False), lambda data: (data.x, normalised(data.clone().update({"edge_type": None})))),
        (Swapped, lambda data: (data.edge_index, data.x)),
        *TAKE_TYPES,
        (Supervised, lambda data: (data.x, data.edge_index)),
        (Placed, lambda data: (data.x, data.edge_index, data.pos)),
    ],
)
def test_the_refusal_holds_an_adapter_that_gives_the_models_own_scores(data, make, inputs):
    model = make().eval()
    own = model(*inputs(data))
    with pytest.raises(AdapterNeededError) as refusal:
        as_classifier(model, as_graph(data))

    exec(refusal.value.args[1], names := {"torch": torch, "data": data})
    graph = as_graph(data)
    scores = as_classifier(names["Adapted"](model), graph)(graph.x, graph.edge_index)
    assert torch.allclose(scores, own, atol=1e-5)


def test_any_keyword_may_be_one_that_the_graph_holds(data):
    with pytest.raises(AdapterNeededError, match="edge_type"):
        as_classifier(AnyKeywords(), as_graph(data))


def test_weights_are_never_given_as_types(graph):
    data = graph.to_data()
    data.edge_weight = torch.ones(data.num_edges)
    with pytest.raises(AdapterNeededError, match="needs `edge_type`"):
        as_classifier(RequiredTypes(), as_graph(data))


def test_an_optional_argument_that_the_graph_lacks_keeps_its_default(graph):
    model = OptionalTypes()
    assert as_classifier(model, graph)(graph.x, graph.edge_index).equal(model(graph.x, graph.edge_index))


def test_fields_that_a_model_does_not_read_are_no_obstacle(data):
    class Plain(Net):
        def forward(self, data):
            data = data.to("cpu")
            return self.conv(data.x, data.edge_index)

    model = Plain()
    assert as_classifier(model, as_graph(data))(data.x, data.edge_index).equal(model(data))


def test_edge_values_that_a_model_fails_on_are_not_quietly_withheld(data):
    data.edge_attr = torch.rand(data.num_edges, 5)
    with pytest.raises(InputError, match="when given `edge_attr`"):
        as_classifier(gnn.GAT(60, 8, 2, 3, edge_dim=2), as_graph(data))


def test_a_wrapper_that_passes_its_arguments_on_hides_none(data):
    data.edge_weight = torch.rand(data.num_edges)
    model = gnn.GCN(60, 8, 2, 3).eval()
    scores = as_classifier(nn.DataParallel(model), as_graph(data))(data.x, data.edge_index)
    assert scores.equal(model(data.x, data.edge_index, data.edge_weight))


def test_annotations_may_use_names_that_only_a_type_checker_imports(graph):
    class Annotated(Net):
        def forward(self, x, edge_index: Adj):
            return self.conv(x, edge_index)

    model, data = Annotated(), graph.to_data()
    right = model(data.x, data.edge_index).argmax(1) == data.y
    result = gatecrash.audit(model, graph, gatecrash.Threat(2, 4), attacks="random")
    assert result.clean_accuracy == pytest.approx(right[data.test_mask].float().mean())
