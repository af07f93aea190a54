from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from support import CLASSES, FEATURES, awkward_graph, builtin, random_injection, randomised
from torch import nn
from torch_geometric.nn import GINConv, SAGEConv, SGConv

import gatecrash
from gatecrash.core.runtime.files import pack_tensors
from gatecrash.engine import build_engine
from gatecrash.models.zoo.builtin import LAYERS
from gatecrash.models.zoo.layers import NonLocalHead, ProjectFirstGINConv, ProjectFirstSAGEConv, ProjectFirstSGConv


@pytest.mark.parametrize(
    ("ours", "theirs", "arguments"),
    [
        (ProjectFirstSAGEConv, SAGEConv, lambda: (FEATURES, CLASSES)),
        (ProjectFirstSGConv, SGConv, lambda: (FEATURES, CLASSES, 3)),
        (ProjectFirstGINConv, GINConv, lambda: (nn.Sequential(nn.Linear(FEATURES, 4), nn.Tanh()), 0.3)),
    ],
)
def test_projecting_first_gives_what_pyg_gives(ours, theirs, arguments):
    graph = awkward_graph(0)
    ours, theirs = ours(*arguments()).double(), theirs(*arguments()).double()
    theirs.load_state_dict(ours.state_dict())
    torch.testing.assert_close(ours(graph.x, graph.edge_index), theirs(graph.x, graph.edge_index))


def test_the_non_local_head_mixes_rows_in_the_order_of_their_scores():
    head, x = randomised(lambda: NonLocalHead(CLASSES), 0), torch.randn(30, CLASSES, dtype=torch.float64)
    scores = head.score(x)
    order = scores[:, 0].argsort()
    mixed = head.along_order((scores * x)[order].T).T[order.argsort()]
    torch.testing.assert_close(head(x), head.classify(torch.cat([x, mixed], dim=1)))


@pytest.mark.parametrize("kind", LAYERS)
def test_the_engine_finds_the_right_way_for_each_kind(kind):
    graph, model = awkward_graph(0, nodes=200), randomised(lambda: builtin(kind), 0)
    # A path keeps any two nodes from being twins, whose order in an nlgcn's sort only rounding would decide.
    path = torch.stack([torch.arange(199), torch.arange(1, 200)])
    graph = replace(graph, edge_index=torch.cat([graph.edge_index, path], dim=1))
    engine, injection = build_engine(model, graph, np.arange(0, 200, 2)), random_injection(graph, 0, 3, 8)
    assert engine.way == ("subgraph" if kind == "soft-median" else "traced")
    attacked = injection.apply(graph)
    torch.testing.assert_close(engine.scores(injection), model(attacked.x, attacked.edge_index)[:200:2])


@pytest.mark.parametrize("kind", LAYERS)
def test_training_learns_repeats_and_survives_saving(kind, graph, tmp_path):
    state = torch.get_rng_state()
    model = gatecrash.train(kind, graph, seed=1, epochs=30)
    assert torch.get_rng_state().equal(state)
    scores = model(graph.x, graph.edge_index)
    assert (scores.argmax(1) == graph.y)[graph.test].float().mean() > (0.4 if kind == "mlp" else 0.6)
    assert gatecrash.train(kind, graph.to_data(), seed=1, epochs=30)(graph.x, graph.edge_index).equal(scores)

    gatecrash.save_model(model, tmp_path / "model")
    assert gatecrash.load_model(tmp_path / "model")(graph.x, graph.edge_index).equal(scores)
    with pytest.raises(gatecrash.InputError, match="exists already"):
        gatecrash.save_model(model, tmp_path / "model")


HUGE = {"architecture": {"kind": "gcn", "features": 10**6, "classes": 2, "hidden": 10**6, "layers": 1}}


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (b"not safetensors", "Cannot read"),
        (safetensors.torch.save({"weight": torch.ones(1)}), "not a gatecrash model"),
        (pack_tensors("model", 99, {}, {}), "Upgrade gatecrash"),
        (pack_tensors("model", 1, {"weight": torch.ones(1)}, HUGE), "damaged"),
    ],
)
def test_a_bad_model_file_is_refused(content, why, tmp_path):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(gatecrash.InputError, match=why):
        gatecrash.load_model(tmp_path / "model")
