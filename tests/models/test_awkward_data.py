"""Built-in models on raw columns, unbalanced classes and dense graphs."""

from dataclasses import replace

import pytest
import torch

import gatecrash
from gatecrash.models.training.balance import class_weights
from gatecrash.models.training.scaling import column_scaling
from gatecrash.models.zoo import blocks

DENSE = gatecrash.generate(nodes=500, edges=1500, features=12, classes=2, binary=False)


def correct(model, graph):
    return (model(graph.x, graph.edge_index).argmax(1) == graph.y)[graph.test].float()


def test_columns_in_any_units_train_a_good_model_that_survives_saving(tmp_path):
    units = torch.logspace(-5, 6, 12)
    graph = replace(DENSE, x=torch.cat([(DENSE.x + 20) * units, torch.full((500, 1), 0.1)], dim=1))
    model = gatecrash.train("gcn", graph, epochs=40)
    assert correct(model, graph).mean() > correct(gatecrash.train("gcn", DENSE, epochs=40), DENSE).mean() - 0.03
    gatecrash.save_model(model, tmp_path / "model")
    assert gatecrash.load_model(tmp_path / "model")(graph.x, graph.edge_index).equal(model(graph.x, graph.edge_index))


def test_sparse_features_are_left_alone_and_stay_sparse_beside_a_raw_column():
    words = gatecrash.generate(nodes=200, edges=300).x
    assert column_scaling(words) is None
    assert column_scaling(words / words.sum(1, keepdim=True)) is None
    centre, scale = column_scaling(torch.cat([words, torch.arange(200.0)[:, None]], dim=1))
    assert (centre.nonzero().tolist(), (scale != 1).nonzero().tolist()) == ([[400]], [[400]])


@pytest.mark.parametrize(
    ("sizes", "is_unbalanced"),
    [([78, 22], True), ([967, 33], True), ([49, 106, 136, 126, 114, 89], False), ([20, 0, 20], False)],
)
def test_which_classes_count_as_unbalanced(sizes, is_unbalanced):
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    assert (class_weights(labels, len(sizes)) is not None) == is_unbalanced


def test_a_rare_class_is_predicted():
    graph = gatecrash.generate(nodes=2000, edges=4000, features=8, classes=12, binary=False)
    graph = replace(graph, y=(graph.y == 0).long(), class_names=())
    hits = correct(gatecrash.train("gcn", graph, hidden=16, epochs=40), graph)
    assert min(hits[graph.y[graph.test] == label].mean() for label in (0, 1)) > 0.55


def test_attention_learns_from_samples_of_the_neighbours(monkeypatch):
    whole = gatecrash.train("gat", DENSE, epochs=30)
    monkeypatch.setattr(blocks, "MOST_ATTENDED_EDGES", 2000)
    sampled = gatecrash.train("gat", DENSE, epochs=30)
    assert not sampled.convs[0].att_src.equal(whole.convs[0].att_src)
    assert correct(sampled, DENSE).mean() > correct(whole, DENSE).mean() - 0.04
