"""The stated limits hold wherever a graph comes in, and count what is really held."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import torch
from torch_geometric.data import Data, HeteroData

import gatecrash
from gatecrash import InputError
from gatecrash.core.graph import limits
from gatecrash.core.graph.from_pyg import as_graph

EDGES = torch.tensor([[0], [1]])


def hetero(user=(), item=(), buys=(), types=0, relations=0):
    data = HeteroData()
    data["user"].update({"x": torch.eye(2), "y": torch.tensor([0, 1]), **dict(user)})
    data["item"].update({"num_nodes": 2, **dict(item)})
    data["user", "buys", "item"].update({"edge_index": EDGES, **dict(buys)})
    for number in range(types):
        data[f"type{number}"].num_nodes = 1
    for number in range(relations):
        data["user", f"relation{number}", "item"].edge_index = EDGES
    return data


def vast(*shape):
    return torch.zeros(()).expand(shape)


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: hetero(item={"num_nodes": 10**9}), "many nodes"),
        (lambda: hetero({"x": vast(2, 10**6 + 1)}), "many features"),
        (lambda: hetero({"x": vast(2, 1000)}, {"num_nodes": 10**7}), "feature values once every type is padded"),
        (lambda: hetero(buys={"edge_index": EDGES.expand(2, 10**7), "edge_attr": vast(10**7, 200)}), "edge values"),
        (lambda: hetero({"y": torch.tensor([0, 1000])}, {"num_nodes": 2000}), "many classes"),
        (lambda: hetero(types=999), "many node types"),
        (lambda: hetero(relations=1000), "many relations"),
        (lambda: Data(vast(1001, 1), EDGES, node_type=torch.arange(1001)), "many node types"),
        (lambda: Data(vast(2, 1), EDGES.expand(2, 2001), edge_type=torch.arange(2001)), "many relations"),
        (lambda: Data(torch.empty(10**6, 10**5, layout=torch.sparse_coo), EDGES), "many feature values"),
    ],
)
def test_a_pyg_graph_past_a_limit_is_refused(make, why):
    with pytest.raises(InputError, match=why):
        as_graph(make())


@pytest.mark.parametrize(("name", "options"), [("train", {}), ("audit", {}), ("price", {"below": 0.5}), ("flip", {})])
def test_so_it_is_by_every_function(name, options):
    data = hetero(item={"num_nodes": 10**9})
    with pytest.raises(InputError, match="many nodes"):
        getattr(gatecrash, name)("rgcn" if name == "train" else torch.nn.Identity(), data, **options)


@pytest.mark.parametrize("is_compressed", [False, True])
def test_only_a_dense_logical_matrix_is_sized_as_dense(is_compressed, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FEATURE_VALUES", 99)
    links = np.eye(10, k=1, dtype=bool)
    for name, matrix in (("sparse", scipy.sparse.csc_array(links)), ("dense", links)):
        scipy.io.savemat(tmp_path / f"{name}.mat", {"X": np.ones((10, 2)), "A": matrix}, do_compression=is_compressed)
    assert gatecrash.load(tmp_path / "sparse.mat").num_edges == 9
    with pytest.raises(InputError, match="Too many values in A"):
        gatecrash.load(tmp_path / "dense.mat")
