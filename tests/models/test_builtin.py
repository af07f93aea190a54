from dataclasses import replace

import pytest
import safetensors.torch
import torch
from support import CLASSES, FEATURES, awkward_graph, builtin, randomised
from torch_geometric.nn import SAGEConv

import gatecrash
from gatecrash.core.files import pack_tensors
from gatecrash.models.builtin import LAYERS, ProjectFirstSAGEConv
from gatecrash.models.fixed_graph import FixedGraphForward


@pytest.mark.parametrize("density", [1, 0.05], ids=["dense", "sparse"])
@pytest.mark.parametrize("kind", LAYERS)
def test_the_training_pass_equals_the_pyg_layers(kind, density):
    graph, model = awkward_graph(0), randomised(lambda: builtin(kind, layers=3), 0)
    graph = replace(graph, x=graph.x * (torch.rand_like(graph.x) < density))
    outputs = FixedGraphForward(graph)(model), model(graph.x, graph.edge_index)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(z.square().sum(), list(model.parameters())) for z in outputs))


def test_projecting_first_gives_what_sageconv_gives():
    graph = awkward_graph(0)
    ours, theirs = ProjectFirstSAGEConv(FEATURES, CLASSES).double(), SAGEConv(FEATURES, CLASSES).double()
    theirs.load_state_dict(ours.state_dict())
    torch.testing.assert_close(ours(graph.x, graph.edge_index), theirs(graph.x, graph.edge_index))


@pytest.mark.parametrize("kind", LAYERS)
def test_training_learns_repeats_and_survives_saving(kind, graph, tmp_path):
    state = torch.get_rng_state()
    model = gatecrash.train(kind, graph, seed=1, epochs=60)
    assert torch.get_rng_state().equal(state)
    scores = model(graph.x, graph.edge_index)
    assert (scores.argmax(1) == graph.y)[graph.test].float().mean() > 0.6
    assert gatecrash.train(kind, graph.to_data(), seed=1, epochs=60)(graph.x, graph.edge_index).equal(scores)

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
