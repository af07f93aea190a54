"""Ways in which a model, a graph and a request can quietly disagree."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from report.accounts import accounts

import gatecrash
from gatecrash import Goal, InputError, Threat
from gatecrash.core.graph.graph import Origin
from gatecrash.results.run import harm_to_goal
from gatecrash.results.verdict import Verdict

GRAPH = accounts()
QUICK = {"access": "white-box", "attacks": "random", "rare_class": False}


@pytest.fixture(scope="module")
def victim():
    return gatecrash.train("gcn", GRAPH, hidden=16, epochs=60)


class OneLogit(torch.nn.Module):
    def __init__(self, model, sign):
        super().__init__()
        self.model, self.sign = model, sign

    def forward(self, x, edge_index):
        return self.sign * self.model(x, edge_index).diff()


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"columns": GRAPH.columns[::-1]}, "the column 'age' where the graph has the column 'activity'"),
        ({"class_names": ("banned", "normal")}, "trained on the classes"),
    ],
)
def test_a_saved_model_refuses_a_table_that_means_something_else(victim, tmp_path, change, why):
    gatecrash.save_model(victim, tmp_path / "model")
    with pytest.raises(InputError, match=why):
        gatecrash.audit(gatecrash.load_model(tmp_path / "model"), replace(GRAPH, **change), **QUICK)


def test_a_model_that_numbers_the_classes_otherwise_is_refused(victim):
    assert gatecrash.audit(OneLogit(victim, 1), GRAPH, **QUICK).clean_accuracy > 0.8
    with pytest.raises(InputError, match="0 for 'banned', 1 for 'normal'"):
        gatecrash.audit(OneLogit(victim, -1), GRAPH, **QUICK)


def test_ids_in_an_array_of_objects_are_ids(victim):
    numbered = replace(GRAPH, node_ids=tuple(str(399 - node) for node in range(400)))
    assert gatecrash.flip(victim, numbered, np.array(["7"], dtype=object), attack="random-all")[0].node == 392


def test_a_threshold_moves_the_decision_but_not_the_probabilities(victim):
    for flip in gatecrash.flip(victim, GRAPH, GRAPH.test[:20], attack="gradatt", threat=Threat(1, 2), threshold=0.1):
        attacked = flip.injection.apply(GRAPH)
        real = victim(attacked.x, attacked.edge_index)[flip.node].softmax(0).tolist()
        assert flip.probabilities == pytest.approx(real, abs=1e-5)
        assert (flip.after, flip.margin > 0) == (real[1] > 0.1, flip.flipped)


def test_unlabelled_targets_do_not_outweigh_accuracy():
    lower, busier = (Verdict(a, s, (), 0, 0, (), None, None) for a, s in ((0.2, 0.5), (0.3, 0.6)))
    assert max(lower, busier, key=harm_to_goal(None)) is lower
    assert max(lower, busier, key=harm_to_goal(1)) is busier


def test_a_class_can_be_wanted_on_a_graph_without_labels(graph, model):
    data = graph.to_data()
    del data.y
    assert gatecrash.audit(model, data, goal=Goal(to=2), **QUICK).setting.goal.to == 2

    def labels(x, edge_index):
        return model(x, edge_index).argmax(1)

    flips = gatecrash.flip(labels, data, graph.test[:3], attack="random-class")
    assert [flip.after for flip in gatecrash.replay(flips, labels, data)] == [flip.after for flip in flips]
    with pytest.raises(InputError, match="two classes"):
        gatecrash.audit(model, data, threshold=0.3, **QUICK)


def test_flips_fall_back_on_transfer_without_a_gradient(graph, model):
    flips = gatecrash.flip(lambda x, edges: model(x, edges).softmax(1), graph, graph.test[:4], attack="gradatt")
    assert (flips.run.access, flips.success_rate > 0) == ("transfer", True)


def test_a_result_is_not_saved_among_the_graphs_tables(victim, tmp_path):
    result = gatecrash.audit(victim, replace(GRAPH, origin=Origin(str(tmp_path))), **QUICK)
    with pytest.raises(InputError, match="holds the graph"):
        result.save(tmp_path)
    with pytest.raises(InputError, match=r"fit\(data, seed\) failed"):
        gatecrash.poison(result, GRAPH, fit=lambda data: victim)
