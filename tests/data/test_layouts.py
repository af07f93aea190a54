"""One small graph, written in each of the field's layouts."""

import gzip
import json
import pickle
import re
import shutil
import zipfile
from collections import defaultdict
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import torch
from torch_geometric.data import Data, HeteroData

import gatecrash
from gatecrash.data import file_limits

X = np.array([[1, 0], [0.5, 2], [3, 0], [0, 4]], dtype=np.float32)
Y = np.array([0, 1, 1, 0])
PAIRS = np.array([[0, 1], [2, 1], [3, 0]])
ADJACENCY = scipy.sparse.csr_array((np.ones(3), PAIRS.T), shape=(4, 4))
SPLIT = [[0], [1], [2, 3]]


def parts(matrix, prefix):
    return {prefix + part: getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")}


def npz(path, **arrays):
    np.savez(path / "graph.npz", **arrays)
    return path / "graph.npz"


def nettack(path):
    split = dict(zip(("idx_train", "idx_val", "idx_test"), SPLIT, strict=True))
    return npz(path, **parts(ADJACENCY, "adj_"), **parts(scipy.sparse.csr_array(X), "attr_"), labels=Y, **split)


def heterophilous(path):
    masks = {
        f"{name}_masks": [np.isin(range(4), nodes), np.ones(4, dtype=bool)]
        for name, nodes in zip(("train", "val", "test"), SPLIT, strict=True)
    }
    return npz(path, edges=PAIRS, node_features=X, node_labels=Y, metadata=np.array({"a": 1}), **masks)


def grb(path):
    scipy.sparse.save_npz(path / "adj.npz", ADJACENCY.tocsc())
    np.savez(path / "features.npz", data=X)
    np.savez(path / "labels.npz", data=Y)
    np.savez(path / "index.npz", index_train=SPLIT[0], index_val=SPLIT[1], index_test=SPLIT[2])
    return path


def graphsaint(path):
    scipy.sparse.save_npz(path / "adj_full.npz", ADJACENCY.tocoo())
    np.save(path / "feats.npy", X)
    (path / "class_map.json").write_text(json.dumps({node: int(Y[node]) for node in (3, 1, 0, 2)}))
    (path / "role.json").write_text(json.dumps(dict(zip(("tr", "va", "te"), SPLIT, strict=True))))
    return path


def ogb(path):
    files = {"raw/edge": PAIRS, "raw/node-feat": X, "raw/node-label": Y, "raw/num-node-list": [4]}
    files |= {f"split/sales/{name}": nodes for name, nodes in zip(("train", "valid", "test"), SPLIT, strict=True)}
    for name, values in files.items():
        (path / "products" / name).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path / "products" / f"{name}.csv.gz", values, fmt="%g", delimiter=",")
    return shutil.make_archive(path / "products", "zip", path, "products")


def planetoid(path):
    one_hot, rows = np.eye(2, dtype=np.int32)[Y], scipy.sparse.csr_matrix
    contents = {
        "allx": rows(X[:2]),
        "tx": rows(X[[3, 2]]),
        "y": one_hot[:1],
        "ally": one_hot[:2],
        "ty": one_hot[[3, 2]],
    }
    for part, content in {**contents, "graph": defaultdict(list, {a: [b] for a, b in PAIRS.tolist()})}.items():
        (path / f"ind.pubmed.{part}").write_bytes(pickle.dumps(content, protocol=2))
    (path / "ind.pubmed.test.index").write_text("3\n2\n")
    return path


def plain_text(path):
    for suffix, values in {"edge": PAIRS, "feature": X, "label": Y}.items():
        np.savetxt(path / f"graph.{suffix}", values, fmt="%g")
    return path


def linqs(path):
    (path / "g.content").write_text("".join(f"{10 * n}\t{X[n, 0]}\t{X[n, 1]}\t{'ab'[Y[n]]}\n" for n in (2, 0, 3, 1)))
    np.savetxt(path / "g.cites", 10 * PAIRS[:, ::-1], fmt="%d", delimiter="\t")
    return path


def network(_=None):
    graph = nx.MultiDiGraph()
    graph.add_nodes_from((f"n{n}", {"a": float(X[n, 0]), "b": float(X[n, 1]), "y": int(Y[n])}) for n in (2, 0, 3, 1))
    graph.add_edges_from((f"n{a}", f"n{b}") for a, b in [*PAIRS, PAIRS[0]])
    return graph


def gml(path):
    (path / "g.gml").write_text(re.sub(r"multigraph 1|key \d", "", "\n".join(nx.generate_gml(network()))))
    return path / "g.gml"


def graphml(path):
    nx.write_graphml(network(), path / "g.graphml")
    return path / "g.graphml"


def pairs(graph):
    return sorted(map(tuple, graph.edge_index.T.tolist()))


WITH_A_SPLIT = [nettack, heterophilous, grb, graphsaint, ogb, planetoid]


@pytest.mark.parametrize("write", [*WITH_A_SPLIT, plain_text, linqs, network, gml, graphml])
def test_every_layout_gives_the_same_graph(write, tmp_path):
    source = write(tmp_path)
    graph = gatecrash.load(source)
    assert (graph.x.tolist(), graph.y.tolist(), graph.edge_weight) == (X.tolist(), Y.tolist(), None)
    assert pairs(graph) == [(0, 1), (0, 3), (1, 0), (1, 2), (2, 1), (3, 0)]
    assert pairs(gatecrash.load(source, directed=True)) == [(0, 1), (2, 1), (3, 0)]
    if write in WITH_A_SPLIT:
        assert [graph.train.tolist(), graph.val.tolist(), graph.test.tolist()] == SPLIT


@pytest.mark.parametrize(
    ("name", "subfolder", "write"),
    [("pubmed", "planetoid", planetoid), ("flickr", "flickr", graphsaint), ("ogbn-products", "ogb", ogb)],
)
def test_named_graphs_without_checksums_say_so(name, subfolder, write, tmp_path, monkeypatch):
    (tmp_path / subfolder).mkdir()
    write(tmp_path / subfolder)
    monkeypatch.setenv("GATECRASH_DATA", str(tmp_path))
    monkeypatch.delattr("pooch.create")
    graph = gatecrash.load(name)
    assert (graph.name, graph.origin.source, graph.x.tolist()) == (name, name, X.tolist())
    assert "not verified" in graph.notes[-1]


def test_a_scipy_matrix_with_weights_and_named_classes():
    graph = gatecrash.load(ADJACENCY * 2.5, features=scipy.sparse.csr_array(X), labels=["ok", "bad", None, "ok"])
    assert (graph.x.tolist(), graph.y.tolist(), graph.class_names) == (X.tolist(), [1, 0, -1, 1], ("bad", "ok"))
    assert graph.edge_weight.tolist() == [2.5] * 6
    assert gatecrash.load(ADJACENCY, labels=Y).x.equal(torch.eye(4))


def test_an_undirected_networkx_graph_with_vectors_and_weights():
    network = nx.Graph([(1, 0, {"weight": 3}), (1, 2, {"weight": 4})])
    nx.set_node_attributes(network, {n: {"x": X[n], "club": "ab"[Y[n]], "name": "cba"[n]} for n in range(3)})
    graph = gatecrash.load(network, id="name", label="club", directed=True)
    assert (graph.node_ids, graph.x.tolist()) == (("a", "b", "c"), X[[2, 1, 0]].tolist())
    assert (pairs(graph), graph.edge_weight.tolist()) == ([(0, 1), (1, 0), (1, 2), (2, 1)], [4, 4, 3, 3])


@pytest.mark.parametrize("wrap", [lambda data: data, lambda data: (data.to_dict(), None, Data)])
def test_a_saved_data_stays_as_stored(wrap, tmp_path):
    edge_index = torch.tensor([[3, 0, 0, 2], [0, 1, 1, 2]])
    data = Data(x=torch.tensor(X), edge_index=edge_index, y=torch.tensor(Y).double(), test_mask=torch.eye(4) > 0)
    torch.save(wrap(data), tmp_path / "g.pt")
    graph = gatecrash.load(tmp_path / "g.pt")
    assert (graph.edge_index.tolist(), graph.y.tolist(), graph.test.tolist()) == (edge_index.tolist(), Y.tolist(), [0])


class Touch:
    """Unpickling this makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_no_pickle_runs_code(tmp_path):
    payload = Touch(tmp_path / "ran")
    torch.save(payload, tmp_path / "g.pt")
    (planetoid(tmp_path) / "ind.pubmed.allx").write_bytes(pickle.dumps(payload))
    npz(tmp_path, edges=PAIRS, features=np.array([payload]))
    for name in ("g.pt", "ind.pubmed.graph", "graph.npz"):
        with pytest.raises(gatecrash.InputError, match="safe"):
            gatecrash.load(tmp_path / name)
    assert not payload.path.exists()


def saved(path, content):
    torch.save(content, path / "g.pt")
    return path / "g.pt"


def damaged(name):
    def write(path):
        (path / name).write_bytes(b"not a graph")
        return path / name

    return write


@pytest.mark.parametrize(
    ("write", "why"),
    [
        (lambda path: npz(path, edges=[[0, 10**12]]), "Too many nodes"),
        (lambda path: npz(path, edges=[[0, 10**12]], features=X), "names node 1,000,000,000,000"),
        (lambda path: npz(path, **parts(ADJACENCY, "adj_") | {"adj_indices": [1, 1, 99]}), "Cannot read graph.npz"),
        (lambda path: npz(path, edges=PAIRS, features=X, labels=X), "several classes"),
        (lambda path: npz(path, edges=PAIRS, features=X, labels=Y[:3]), "each of 4 nodes"),
        (lambda path: npz(path, things=X), "has no edges"),
        (lambda path: saved(path, HeteroData(user={"x": torch.ones(1, 1)})), "HeteroData"),
        (lambda path: saved(path, Data(x=torch.ones(1, 1).expand(10**6, 10**6))), "Too many values in 'x'"),
        (lambda path: path, "holds nothing"),
        (damaged("nodes.csv"), "Give the folder"),
        *((damaged(f"g.{suffix}"), f"g.{suffix}") for suffix in ("npz", "pt", "gml", "graphml", "zip", "xlsx")),
    ],
)
def test_bad_files_get_one_line_that_names_the_cause(write, why, tmp_path):
    with pytest.raises(gatecrash.InputError, match=why) as caught:
        gatecrash.load(write(tmp_path))
    assert "\n" not in str(caught.value)


def test_column_options_are_refused_where_they_would_do_nothing(tmp_path):
    with pytest.raises(gatecrash.InputError, match=r"graph\.npz has none"):
        gatecrash.load(nettack(tmp_path), label="y")
    with pytest.raises(gatecrash.InputError, match="named graph demo takes no"):
        gatecrash.load("demo", directed=True)


def test_archives_that_expand_too_far_are_refused(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(file_limits, "HARMLESS_BYTES", file_limits.MEGABYTE)
    zeros = bytes(2 * file_limits.MEGABYTE)
    for name in ("g.zip", "g.npz", "g.pt"):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("edges.npy", zeros)
    for source in [*tmp_path.iterdir(), folder(nodes_csv_gz=gzip.compress(zeros), edges_csv="a,b\n")]:
        with pytest.raises(gatecrash.InputError, match="expands to more than 1 MB"):
            gatecrash.load(source)
