"""A graph remembers that its source's `x` held integers."""

import pytest
import torch
from torch_geometric.data import Data, HeteroData

import gatecrash
from gatecrash import InputError

CODES = torch.tensor([[3], [0], [3], [2**24]])
EDGES = torch.tensor([[0, 1, 2], [1, 2, 3]])
Y = torch.tensor([0, 1, 0, 1])


def plain(x):
    return Data(x=x, edge_index=EDGES, y=Y)


def with_node_types(x):
    return Data(x=x, edge_index=EDGES, y=Y, node_type=Y)


def hetero(x):
    data = HeteroData()
    data["user"].update({"x": x, "y": Y})
    data["item"].x = torch.full((4, 2), 0.5)
    data["user", "buys", "item"].edge_index = EDGES
    return data


@pytest.mark.parametrize("make", [plain, with_node_types, hetero])
def test_integers_come_back_as_integers(make, tmp_path):
    floats = gatecrash.load(make(CODES.float()))
    assert not floats.integer_features
    torch.save(make(CODES), tmp_path / "saved.pt")
    stored = gatecrash.convert(tmp_path / "saved.pt", tmp_path / "store")
    for graph in (gatecrash.load(make(CODES.int())), stored):
        assert graph.integer_features
        assert graph.fingerprint == floats.fingerprint
        back, *others = [store.x for store in graph.to_data().node_stores]
        assert (back.dtype, back.tolist()) == (torch.int64, CODES.tolist())
        assert all(x.is_floating_point() for x in others)


@pytest.mark.parametrize("make", [plain, hetero])
@pytest.mark.parametrize("value", [2**24 + 1, -(2**24) - 1, 2**31 - 1])
def test_an_integer_is_never_rounded(make, value):
    with pytest.raises(InputError, match=f"{value:,}, which float32 would round"):
        gatecrash.load(make(torch.tensor([[0], [0], [1], [value]], dtype=torch.int32)))
