import pytest
import torch

import gatecrash
from gatecrash import InputError, Threat
from gatecrash.attacks import Coverage
from gatecrash.evaluate.flip.poison import _fit_like


def small_gcn(data, seed):
    return gatecrash.train("gcn", data, seed, hidden=8, epochs=30)


@pytest.fixture(scope="module")
def result(graph, model):
    return gatecrash.audit(
        model, graph, Threat(20, 100, features="box"), access="white-box", attacks=[Coverage(rounds=0)]
    )


def test_a_saved_model_is_retrained_as_it_was_trained(graph, tmp_path):
    gatecrash.save_model(gatecrash.train("gcn", graph, 3, recipe="kipf", inductive=True), tmp_path / "model")
    model = gatecrash.load_model(tmp_path / "model")
    assert _fit_like(model)(graph.to_data(), 3).convs[0].lin.weight.equal(model.convs[0].lin.weight)


def test_an_audit_is_retrained_with_unlabelled_fake_nodes_on_the_same_seeds(graph, result):
    seen = []

    def fit(data, seed):
        seen.append((data.num_nodes, seed))
        assert (data.y[400:] == -1).all()
        assert not (data.train_mask | data.val_mask | data.test_mask)[400:].any()
        return small_gcn(data, seed)

    found = gatecrash.poison(result, graph, fit=fit, seeds=[4, 5])
    assert sorted(seen) == [(400, 4), (400, 5), (420, 4), (420, 5)]
    attacked = result.injection.apply(graph)
    correct = small_gcn(attacked, 5)(attacked.x, attacked.edge_index).argmax(1) == attacked.y
    assert found.poisoned[1] == float(correct[graph.test].double().mean()) < found.clean[1] - 0.1
    assert "made for evasion" in found.note


def test_each_flip_gets_a_retraining_of_its_own(graph, model):
    flips = gatecrash.flip(model, graph, graph.test[:6], attack="gradatt", threat=Threat(features="box"))
    found = gatecrash.poison(flips, graph, fit=small_gcn, seeds=[0])
    attacked = [flip.injection.apply(graph) for flip in flips]
    classes = [
        int(small_gcn(g, 0)(g.x, g.edge_index)[flip.node].argmax()) for flip, g in zip(flips, attacked, strict=True)
    ]
    assert [margin > 0 for margin in found.margins] == [
        c != flip.before for flip, c in zip(flips, classes, strict=True)
    ]
    assert found.poisoned[0] > found.clean[0]


def test_a_users_model_must_bring_its_fit(graph, model):
    class Own(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = model

        def forward(self, x, edge_index):
            return self.inner(x, edge_index)

    with pytest.raises(InputError, match="pass fit"):
        gatecrash.poison(gatecrash.flip(Own(), graph, 1, attack="random-all"), graph)
