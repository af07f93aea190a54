"""A gate passes only a model that reads its edges, and was tested as it is served, on nodes that are new to it."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.utils import scatter

import gatecrash
from gatecrash import Goal, Pipeline, Threat, Trusted
from gatecrash.data.splits import with_split
from gatecrash.evaluate.doubts import MADE_UP_SPLIT
from gatecrash.evaluate.doubts.edges import IGNORES_EDGES, KEEPS_EDGES, NOTHING_MOVED
from gatecrash.models.adapter.classifier import as_classifier

GATED = {"attacks": ["random"], "access": "white-box", "min_accuracy": 0.1}
THREAT = Threat(4, 20)


class Rewired(nn.Module):
    """Gives the model inside the edges that a function makes of the given ones."""

    def __init__(self, model, edges):
        super().__init__()
        self.model, self.edges = model, edges

    def forward(self, x, edge_index):
        return self.model(x, self.edges(self, x, edge_index))


def none(_, x, edges):
    return edges[:, :0]


def test_an_audit_says_what_the_graph_adds(graph, model, tmp_path):
    for victim in (model, Rewired(model, lambda _, x, edges: edges)):
        result = gatecrash.audit(victim, graph, THREAT, **GATED)
        alone, linked = (model(graph.x, graph.edge_index[:, :k]).argmax(1)[graph.test] for k in (0, None))
        assert result.without_edges.accuracy == pytest.approx(float((alone == graph.y[graph.test]).double().mean()))
        assert result.without_edges.changed == int((alone != linked).sum()) > 0
        assert result.passed
    result.save(tmp_path)
    assert gatecrash.load_result(tmp_path).without_edges == result.without_edges
    assert f"Without any edge, the accuracy is {result.without_edges.accuracy:.1%}" in page(tmp_path)


def page(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


def test_a_model_that_ignores_its_edges_passes_only_if_that_is_declared(graph, model, tmp_path):
    blind = Rewired(model, none)
    result = gatecrash.audit(blind, graph, THREAT, **GATED)
    assert (result.doubts, result.passed, result.gates[0].passed) == ((IGNORES_EDGES,), False, False)
    assert gatecrash.flip(blind, graph, [3], attack="random-all").doubts == (IGNORES_EDGES,)
    assert gatecrash.flip(blind, graph, [3], attack="random-all", graph_free=True).doubts == ()

    gatecrash.audit(blind, graph, THREAT, graph_free=True, **GATED).save(tmp_path)
    assert gatecrash.replay(tmp_path, blind, graph, min_accuracy=0.1).passed
    assert "declared to use no graph" in page(tmp_path)
    other = copy.deepcopy(blind)
    other.model.convs[0].bias.data += 0.01
    assert not gatecrash.replay(tmp_path, other, graph, min_accuracy=0.1).passed
    assert gatecrash.audit(gatecrash.train("mlp", graph, epochs=30), graph, THREAT, **GATED).passed


def test_trust_excuses_only_a_model_that_reads_edges(graph, model):
    nobody = torch.zeros(graph.num_nodes, dtype=torch.bool)
    assert gatecrash.audit(Trusted(model, nobody), graph, THREAT, **GATED).doubts == ()
    assert gatecrash.audit(Trusted(Rewired(model, none), ~nobody), graph, THREAT, **GATED).doubts == (IGNORES_EDGES,)


def test_an_attack_that_moves_nothing_has_tested_nothing(graph, model):
    only_real = Rewired(model, lambda _, x, edges: edges[:, edges.amax(0) < graph.num_nodes])
    assert gatecrash.audit(only_real, graph, THREAT, **GATED).doubts == (NOTHING_MOVED,)
    lone = np.flatnonzero(graph.degrees == 0)
    goal = Goal(np.setdiff1d(graph.test, lone))
    assert gatecrash.audit(model, graph, Threat(1, 1, linkable=lone), goal=goal, **GATED).doubts == (NOTHING_MOVED,)
    assert gatecrash.audit(model, graph, THREAT, goal=Goal(lone), **GATED).doubts == ()


class Mixed(nn.Module):
    """Beside the given edges, it passes messages over a matrix that no search of its attributes would find."""

    def __init__(self, model, graph, checks=False):
        super().__init__()
        matrix = torch.zeros(graph.num_nodes, graph.num_nodes).index_put(tuple(graph.edge_index), torch.ones(1))
        self.model, self.spread, self.checks = model, lambda rows: matrix @ rows[: len(matrix)], checks

    def forward(self, x, edge_index):
        assert edge_index.numel() or not self.checks
        scores = self.model(x, edge_index)
        heard = self.spread(scores)
        return scores + nn.functional.pad(heard, (0, 0, 0, len(x) - len(heard))) / 10


@pytest.mark.parametrize("checks", [False, True])
def test_edges_of_a_models_own_are_found_beside_the_given_ones(graph, model, checks):
    mixed = Mixed(model, graph, checks)
    assert gatecrash.audit(mixed, graph, THREAT, **GATED).doubts == (KEEPS_EDGES,)
    assert gatecrash.audit(mixed, graph, replace(THREAT, static="edge_index"), **GATED).passed


class Centred(Rewired):
    def forward(self, x, edge_index):
        assert edge_index.numel()
        return super().forward(x - x.mean(0) / 10, edge_index)


def test_pooling_over_all_nodes_neither_hides_a_doubt_nor_raises_one(graph, model):
    def only_real(_, x, edges):
        return edges[:, edges.amax(0) < graph.num_nodes]

    for edges, doubts in ((none, (IGNORES_EDGES,)), (only_real, (NOTHING_MOVED,)), (lambda _, x, edges: edges, ())):
        assert gatecrash.audit(Centred(model, edges), graph, THREAT, **GATED).doubts == doubts


def test_on_a_made_up_split_only_a_model_that_was_trained_on_it_here_passes(graph, model, tmp_path):
    unsplit = with_split(replace(graph, train=graph.train[:0], val=graph.val[:0], test=graph.test[:0]))
    trained = gatecrash.train("gcn", unsplit, epochs=20)
    gatecrash.save_model(trained, tmp_path / "model.safetensors")
    everyone = torch.ones(graph.num_nodes, dtype=torch.bool)
    for own in (gatecrash.load_model(tmp_path / "model.safetensors"), Pipeline(trained), Trusted(trained, everyone)):
        assert gatecrash.audit(own, unsplit, THREAT, **GATED).passed
    tuned = copy.deepcopy(trained)
    tuned.convs[0].bias.data += 0.01
    hardened = gatecrash.train_adversarially(model, unsplit, THREAT, epochs=1)
    for foreign in (model, tuned, hardened, Rewired(trained, lambda _, x, edges: edges)):
        assert gatecrash.audit(foreign, unsplit, THREAT, **GATED).doubts == (MADE_UP_SPLIT,)
    assert gatecrash.audit(tuned, replace(unsplit, split_is_made_up=False), THREAT, **GATED).passed


class Sampling(nn.Module):
    """Each node hears half of its neighbours' labels, which are its feature."""

    def forward(self, x, edge_index):
        senders, receivers = edge_index[:, torch.rand(edge_index.shape[1]) < 0.5]
        return scatter(x[senders], receivers, dim_size=len(x))


class Dropping(nn.Module):
    def forward(self, x, edge_index):
        return scatter(nn.functional.dropout(x)[edge_index[0]], edge_index[1], dim_size=len(x))


@pytest.mark.parametrize("kind", [Sampling, Dropping])
def test_a_random_models_figure_is_the_mean_of_its_draws_figures(graph, kind):
    graph = replace(graph, x=nn.functional.one_hot(graph.y).float())
    result = gatecrash.audit(kind(), graph, THREAT, **GATED)
    attacked, classifier = result.injection.apply(graph), as_classifier(kind(), graph)

    def accuracy(model, on):
        return float((model(on.x, on.edge_index).argmax(1)[graph.test] == graph.y[graph.test]).double().mean())

    for figure, on in ((result.clean_accuracy, graph), (result.robust_accuracy, attacked)):
        assert figure == pytest.approx(np.mean([accuracy(draw, on) for draw in classifier.each_draw()]))
    torch.manual_seed(0)
    served = np.mean([accuracy(kind(), graph) for _ in range(50)])
    assert abs(result.clean_accuracy - served) < 0.03 < accuracy(classifier, graph) - served


def test_an_attacked_graph_keeps_masks_of_several_splits(graph, model):
    data = graph.to_data()
    for split in ("train", "val", "test"):
        data[f"{split}_masks"] = data.pop(f"{split}_mask").repeat(2, 1)
    attacked = gatecrash.audit(model, data, THREAT, **GATED).injection.apply(data)
    assert np.array_equal(gatecrash.load(attacked).test, graph.test)


@pytest.mark.usefixtures("token_attacks", "short_planning", "short_side_work", "one_restart", "no_scouts", "no_manners")
def test_what_certify_and_harden_train_is_known_to_keep_to_a_made_up_split(graph, short_pricing):
    unsplit = with_split(replace(graph, train=graph.train[:0], val=graph.val[:0], test=graph.test[:0]))
    assert MADE_UP_SPLIT not in gatecrash.certify("gcn", unsplit, samples=200, epochs=2, attacks=[]).doubts
    hardening = gatecrash.harden(unsplit, Threat(1, 1), candidates=["gcn+trust"], epochs=20, inductive=True)
    assert hardening.doubts == gatecrash.audit(hardening.trusted, unsplit, THREAT, **GATED).doubts == ()


def test_a_proof_is_no_gate_for_a_model_that_ignores_its_edges(graph):
    mlp = gatecrash.train("mlp", graph, epochs=30)
    blind = Trusted(Rewired(mlp, lambda _, x, edges: edges), torch.ones(graph.num_nodes, dtype=torch.bool))
    assert gatecrash.certify(blind, graph, attacks=[], min_accuracy=0.1).doubts == (IGNORES_EDGES,)
    assert gatecrash.certify(blind, graph, attacks=[], min_accuracy=0.1, graph_free=True).passed
