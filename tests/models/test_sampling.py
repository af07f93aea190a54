"""Training on samples. Small graphs stand for large ones, by a lower limit."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import DEFENDED, UserStyle, awkward_graph, builtin, randomised
from torch.nn.functional import cosine_similarity
from torch.nn.utils import parameters_to_vector

import gatecrash
from gatecrash.attacks.access.surrogates import SURROGATES, Surrogates
from gatecrash.attacks.baselines.perturbation import perturbed
from gatecrash.models.adapter.classifier import as_classifier
from gatecrash.models.training import batches, supervised
from gatecrash.models.training.fitting import Recipe
from gatecrash.models.training.thinned import thinned_scores
from gatecrash.models.zoo.blocks import Fields, Sampling

GRAPH = gatecrash.generate(nodes=1500, edges=6000, features=12, classes=3, binary=False)


@pytest.fixture
def sample(monkeypatch):
    def start(**limits):
        for name, value in {"MOST_FULL_BATCH_NODES": 0, **limits}.items():
            monkeypatch.setattr(batches, name, value)

    return start


def correct(model, graph):
    return (model(graph.x, graph.edge_index).argmax(1) == graph.y)[graph.test].float()


@pytest.mark.parametrize("matrix", ["normalised", "mean", "total"])
def test_a_sampled_block_is_unbiased(matrix):
    graph, rng = awkward_graph(0), np.random.default_rng(0)
    fields, nodes = Fields(graph, graph.x), np.arange(graph.num_nodes)

    def product(sampling):
        return getattr(fields(nodes, 1, sampling).blocks[0], matrix) @ graph.x

    draws = torch.stack([product(Sampling(2, rng)) for _ in range(400)])
    assert draws.std(0).max() > 0.1
    assert ((draws.mean(0) - product(None)).abs() <= 4 * draws.std(0) / 20 + 1e-9).all()


@pytest.mark.parametrize("kind", ["gcn", "gat", "sage", "gin", "sgc", "mlp", "gcn-ln", *DEFENDED])
def test_a_sample_that_holds_every_neighbour_is_exact(kind, sample):
    sample(ROWS_PER_NODE=2500)
    graph, model = awkward_graph(0), randomised(lambda: builtin(kind), 0)
    drawn = batches.Batches(model, batches.Examples(graph, np.arange(0, 60, 7)))
    scores, nodes = drawn.draw(np.random.default_rng(0), with_dropout=False)
    torch.testing.assert_close(scores, model(graph.x, graph.edge_index)[nodes])


@pytest.mark.parametrize("kind", ["gcn", "gat", "appnp", "nlgcn"])
def test_samples_train_about_as_well_as_the_whole_graph(kind, sample):
    whole = gatecrash.train(kind, GRAPH, hidden=16, epochs=40)
    sample(ROWS_PER_NODE=25, BATCH_NODES=64)
    sampled = gatecrash.train(kind, GRAPH, hidden=16, epochs=40)
    assert not parameters_to_vector(sampled.parameters()).equal(parameters_to_vector(whole.parameters()))
    assert correct(sampled, GRAPH).mean() > correct(whole, GRAPH).mean() - 0.04


def test_samples_find_a_rare_class_in_columns_of_any_unit(sample, monkeypatch):
    sample()
    monkeypatch.setattr(supervised, "VALUES_FOR_SCALING", 2400)
    graph = gatecrash.generate(nodes=2000, edges=4000, features=8, classes=12, binary=False)
    graph = replace(graph, x=(graph.x + 20) * torch.logspace(-3, 4, 8), y=(graph.y == 0).long(), class_names=())
    hits = correct(gatecrash.train("gcn", graph, hidden=16, epochs=20), graph)
    assert min(hits[graph.y[graph.test] == label].mean() for label in (0, 1)) > 0.55


@pytest.mark.parametrize("name", ["gcn", "gat", "gcn-adversarial"])
def test_no_operation_of_sampled_training_reads_every_row(name, sample, monkeypatch):
    sample(ROWS_PER_NODE=25, BATCH_NODES=16)
    monkeypatch.setattr(supervised, "VALUES_FOR_SCALING", 1200)
    monkeypatch.setitem(SURROGATES, name, SURROGATES[name]._replace(recipe=Recipe(epochs=1)))
    with torch.profiler.profile(record_shapes=True) as seen:
        Surrogates(GRAPH, 0).train(name)
    whole = {event.name for event in seen.events() if list(GRAPH.x.shape) in event.input_shapes}
    assert whole - {"aten::new_tensor", "aten::select", "aten::as_strided"} == {"aten::index_select"}


def test_a_thinned_neighbourhood_is_exact_where_degrees_are_low(sample):
    sample(ROWS_PER_NODE=2500)
    graph, nodes = awkward_graph(0, nodes=200), np.array([5, 199, 5, 31])
    model = as_classifier(randomised(UserStyle, 0), graph)
    scores = thinned_scores(model, graph, nodes, np.random.default_rng(0))
    torch.testing.assert_close(scores, model(graph.x, graph.edge_index)[nodes])


@pytest.mark.parametrize("make", [lambda: builtin("gcn"), UserStyle], ids=["built-in", "user's"])
def test_a_sampled_perturbation_points_the_way_of_the_exact_one(make, sample):
    graph = gatecrash.generate(nodes=1500, edges=6000, features=6, classes=3, binary=False)
    model = as_classifier(randomised(make, 0), graph)

    def step():
        moved = perturbed(model, graph, graph.train, 0.2)
        return parameters_to_vector(moved.parameters()) - parameters_to_vector(model.parameters())

    exact = step()
    sample(BATCH_NODES=64)
    sampled = step()
    assert float(sampled.norm()) == pytest.approx(0.2)
    assert 0.95 < cosine_similarity(exact, sampled, dim=0) < 1 - 1e-9


def test_a_dense_graph_whose_classes_show_only_in_many_neighbours_is_learnt(sample):
    sample(ROWS_PER_NODE=25)
    graph = gatecrash.generate(1500, 30000, 20, 8, binary=False, homophily=0.5, separation=0.7, train=0.6)
    examples = batches.Examples(graph, graph.train)
    assert batches.Batches(builtin("gcn"), examples).is_thin
    assert not batches.Batches(builtin("mlp"), examples).is_thin
    assert correct(gatecrash.train("gcn", graph, epochs=40), graph).mean() > 0.8
