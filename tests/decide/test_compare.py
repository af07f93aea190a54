from dataclasses import replace

import numpy as np
import pytest
import torch
import typed

import gatecrash
from gatecrash import InputError, Threat
from gatecrash.evaluate.compare.plan import ComparePlan
from gatecrash.evaluate.compare.snapshots import Passage
from gatecrash.metrics.paired import paired_interval
from gatecrash.results.difference import Paired

THREAT = Threat(6, 24, features="box")


class Credulous(torch.nn.Module):
    """The same on real rows, but it believes dense ones twice over."""

    def __init__(self, model, densest):
        super().__init__()
        self.model, self.densest = model, densest

    def forward(self, x, edge_index):
        return self.model(x * (1 + 5 * (x.sum(1, keepdim=True) - self.densest).clamp(0, 1)), edge_index)


def snapshots(graph):
    """The later one has its nodes in another order, and lacks the first twenty."""
    old = replace(graph, node_ids=tuple(f"n{i}" for i in range(graph.num_nodes)))
    kept = np.random.default_rng(0).permutation(np.arange(20, graph.num_nodes))
    data = graph.to_data().subgraph(torch.from_numpy(kept))
    new = gatecrash.Graph(data.x, data.edge_index, data.y, data.train_mask, data.val_mask, data.test_mask)
    return old, replace(new, node_ids=tuple(f"n{i}" for i in kept)), kept


def test_the_interval_holds_the_true_difference_as_often_as_it_says():
    draws = np.random.default_rng(0).choice(3, (2000, 150), p=[0.04, 0.1, 0.86])
    intervals = np.array([paired_interval(row == 1, row == 0) for row in draws])
    assert 0.94 < ((intervals[:, 0] < -0.06) & (intervals[:, 1] > -0.06)).mean() < 0.975


def test_a_model_is_no_different_from_itself(graph, model):
    found = gatecrash.compare(model, model, graph, THREAT, effort="quick", max_drop=0)
    assert (found.verdict, found.difference, found.newly_exposed, found.passed) == ("no difference", 0, (), True)
    assert found.interval[0] < 0 < found.interval[1]


def test_a_weakness_that_clean_accuracy_hides_is_found(graph, model, tmp_path):
    weaker = Credulous(model, float(graph.x.sum(1).max()))
    found = gatecrash.compare(model, weaker, graph, THREAT, effort="quick")
    (figure,) = found.found.figures
    assert (figure.clean.difference, found.verdict, found.passed) == (0, "worse", False)
    assert figure.attacked.new <= min(figure.own[1], figure.replayed[1])
    attacked = found.new_injection.apply(graph)
    right = weaker(attacked.x, attacked.edge_index).argmax(1)[graph.test] == graph.y[graph.test]
    assert float(right.double().mean()) == figure.attacked.new
    assert len(found.newly_exposed) > found.found.no_longer_exposed

    found.save(tmp_path)
    again = gatecrash.load_comparison(tmp_path)
    assert (again.found, again.new_injection.pack()) == (found.found, found.new_injection.pack())
    assert len((tmp_path / "newly-exposed.csv").read_text().splitlines()) == 1 + len(found.newly_exposed)


def test_snapshots_are_paired_by_id(graph, model):
    old, new, kept = snapshots(graph)
    found = gatecrash.compare(model, model, old, THREAT, new_graph=new, effort="quick").found
    (figure,) = found.figures
    assert figure.targets == (graph.test >= 20).sum()
    # Nodes that were paired by place would disagree a quarter of the time.
    assert figure.clean.high - figure.clean.low < 0.06
    assert max(figure.replayed) < figure.clean.old - 0.05

    injection = gatecrash.Injection(graph.x[:2], torch.tensor([[400, 401, 401], [3, 5, 77]]))
    carried = Passage(old, new).injection(injection, THREAT.on(new))
    assert (carried.edges.tolist(), carried.features.tolist()) == (
        [[380], [list(kept).index(77)]],
        graph.x[1:2].tolist(),
    )


def test_snapshots_that_cannot_be_paired_are_refused(graph, model):
    old, new, _ = snapshots(graph)
    for other, message in (
        (graph, "Only one"),
        (replace(new, node_ids=tuple(map(str, range(380)))), "share no target"),
    ):
        with pytest.raises(InputError, match=message):
            gatecrash.compare(model, model, old, new_graph=other)


def test_typed_snapshots_take_each_others_injections():
    model, data = typed.trained()
    later = data.clone()
    later["review"].x = later["review"].x * 0.9
    found = gatecrash.compare(model, model, data, Threat({"review": 8}, 16), new_graph=later, effort="quick").found
    assert max(found.figures[0].replayed) < found.figures[0].clean.old


def test_a_model_that_is_worse_without_an_attack_fails(graph, model):
    class Confused(torch.nn.Module):
        """It misses the third that an attack would take first."""

        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, x, edge_index):
            scores = self.model(x, edge_index)
            best, second = scores.topk(2).values.unbind(1)
            return torch.where((best - second < lead)[:, None], -scores, scores)

    lead = model(graph.x, graph.edge_index).topk(2).values.diff().abs().quantile(0.4).item()
    for max_drop, passes in ((None, False), (0.9, True)):
        found = gatecrash.compare(model, Confused(), graph, THREAT, effort="quick", max_drop=max_drop)
        assert (found.found.figures[0].clean.verdict, found.doubts, found.passed) == ("worse", (), passes)
    plan = ComparePlan.of(graph, graph, THREAT, None, "quick", 0, (None, None), None)
    figure = found.found.figures[0]
    assert not plan._holds(figure.model_copy(update={"attacked": Paired(old=0.3, new=0.3, low=-0.1, high=0.1)}))


def test_two_models_at_the_floor_are_not_called_alike(graph, model):
    goal = gatecrash.Goal(graph.test[:20])
    found = gatecrash.compare(model, model, graph, Threat(20, 300, features="box"), goal=goal, effort="quick")
    assert (found.verdict, found.passed) == ("no difference", False)
    assert "cannot tell them apart" in found.doubts[0]
