from dataclasses import replace

import numpy as np
import pytest
import torch
import typed
from sklearn.linear_model import LogisticRegression
from support import CLASSES, FEATURES, Pooling, awkward_graph, builtin, random_injection, weighted, with_own_links
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Data
from torch_geometric.transforms import ToUndirected
from torch_geometric.utils import degree, scatter

import gatecrash
from gatecrash import InputError, Pipeline, Threat, Trusted
from gatecrash.attacks import GradientAttack
from gatecrash.core.graph.column import Column
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.defences.trust import leaks
from gatecrash.engine import build_engine
from gatecrash.engine.real_pass import real_scores
from gatecrash.models.adapter.classifier import as_classifier
from gatecrash.models.adapter.trial import trial_injection
from gatecrash.report import price_views

GRAPH = awkward_graph(0)
MASK = np.arange(GRAPH.num_nodes) % 3 > 0
EVERY = np.arange(GRAPH.num_nodes)


class Summing(nn.Module):
    """Divides each message by a degree at one end, or the whole by the graph's size."""

    def __init__(self, divisor):
        super().__init__()
        self.linear, self.divisor = nn.Linear(FEATURES, CLASSES), divisor

    def forward(self, x, edge_index):
        h, (senders, receivers) = self.linear(x), edge_index
        if self.divisor == "size":
            return h + scatter(h[senders], receivers, 0, len(x)) * (60 / len(x))
        ends = senders if self.divisor == "out-degree" else receivers
        return h + scatter(h[senders] / degree(ends, len(x))[ends, None], receivers, 0, len(x))


class Capped(Summing):
    """Keeps only the newest edges: always, or once there are many."""

    def __init__(self, start):
        super().__init__("in-degree")
        self.start = start

    def forward(self, x, edge_index):
        return super().forward(x, edge_index[:, -250:] if edge_index.shape[1] > self.start else edge_index)


def with_means(data):
    data.x = torch.cat([data.x, scatter(data.x[data.edge_index[0]], data.edge_index[1], 0, len(data.x), "mean")], 1)
    return data


def trees():
    rows = with_means(Data(GRAPH.x, GRAPH.edge_index)).x
    return Pipeline(LogisticRegression().fit(rows, GRAPH.y), with_means)


MODELS = {
    "gcn": (lambda: builtin("gcn"), None),
    "gat": (lambda: gnn.GAT(FEATURES, 4, 2, CLASSES), None),
    "in-degree": (lambda: Summing("in-degree"), None),
    "pipeline": (trees, None),
    "out-degree": (lambda: Summing("out-degree"), "out-degree"),
    "pooling": (Pooling, "pools over all nodes"),
    "size": (lambda: Summing("size"), "graph's size"),
    "capped": (lambda: Capped(0), "by their place"),
    "capped if large": (lambda: Capped(250), "graph's size"),
    "reverse edges": (
        lambda: Pipeline(gnn.GCN(FEATURES, 4, 2, CLASSES), ToUndirected()),
        "graph's size",
    ),
}


def made(name):
    torch.manual_seed(0)
    model = MODELS[name][0]()
    return (model if isinstance(model, nn.Module) else model()).double().eval()


def own_pass(model, graph):
    return (
        model(Data(graph.x, graph.edge_index))
        if isinstance(model.model, Pipeline)
        else model(graph.x, graph.edge_index)
    )


@pytest.mark.parametrize("name", MODELS)
def test_the_proof_holds_exactly_where_no_injection_moves_a_real_node(name):
    trusted, leak = Trusted(made(name), MASK), MODELS[name][1]
    attacked = random_injection(GRAPH, 0, 20, 400).apply(GRAPH)
    moves = not torch.allclose(own_pass(trusted, attacked)[:60], own_pass(trusted, GRAPH))
    assert moves == (leak is not None)
    if leak is None:
        assert gatecrash.certify(trusted, GRAPH, goal=gatecrash.Goal(EVERY), attacks=[]).certified_at(10**9) > 0
    else:
        with pytest.raises(InputError, match=f"cannot be proven immune.*({leak})"):
            gatecrash.certify(trusted, GRAPH, goal=gatecrash.Goal(EVERY), attacks=[])


@pytest.mark.parametrize("established", [MASK, "0>=0.2"], ids=["mask", "column"])
@pytest.mark.parametrize("name", ["gcn", "out-degree", "pooling"])
def test_the_judge_and_the_engine_give_the_models_own_scores(name, established):
    trusted, injection = Trusted(made(name), established), with_own_links(random_injection(GRAPH, 1, 6, 30), GRAPH, 1)
    expected, classifier = own_pass(trusted, injection.apply(GRAPH))[:60], as_classifier(trusted, GRAPH)
    wired = build_engine(classifier, GRAPH, EVERY).wire(injection.with_features(-injection.features))
    assert torch.allclose(real_scores(classifier, GRAPH, injection, rows=EVERY), expected)
    assert torch.allclose(wired.scores(injection.features), expected)


def test_edge_weights_go_with_their_edges():
    graph, model = weighted(GRAPH), gnn.GCN(FEATURES, 4, 2, CLASSES).double().eval()
    graph = replace(graph, edge_attr=None)
    injection, trusted = with_own_links(random_injection(graph, 1, 6, 30), graph, 1), Trusted(model, MASK)
    attacked = injection.apply(graph)
    expected = trusted(attacked.x, attacked.edge_index, attacked.edge_weight)[:60]
    assert torch.allclose(build_engine(trusted, graph, EVERY).scores(injection), expected)


@pytest.mark.parametrize("name", ["to_hetero", "embeddings", "weights"])
def test_types_each_have_a_rule(name):
    model, data = typed.untrained(name)
    trusted, graph = Trusted(model, {"user": ~data["user"].test_mask, "review": "0>=0"}, data), as_graph(data)
    classifier, users = as_classifier(trusted, graph), graph.scored_nodes
    injection = trial_injection(graph, classifier.open_types)
    attacked = injection.apply(data)
    if name == "embeddings":
        expected = trusted(attacked)
    else:
        expected = trusted(
            attacked.x_dict, attacked.edge_index_dict, *[attacked.edge_weight_dict for _ in "w" * (name == "weights")]
        )
    expected = (expected["user"] if isinstance(expected, dict) else expected)[: len(users)]
    assert torch.allclose(build_engine(classifier, graph, users).scores(injection), expected, atol=1e-5)
    assert torch.allclose(real_scores(classifier, graph, injection, rows=users), expected, atol=1e-5)
    free, bound = Threat({"user": 2}), Threat({"review": 2}, bounds={"review.0": (None, -0.1)})
    assert (len(leaks(classifier, graph, free, users)), leaks(classifier, graph, bound, users)) == (1, ())


def test_a_column_that_fake_nodes_can_set_is_no_protection(graph, model):
    aged = replace(graph, columns=(Column("age", 0, 1),))
    trusted, threat = Trusted(model, "age>=1", aged), Threat(10, 40)
    open_, closed = (
        gatecrash.audit(trusted, aged, each, effort="quick") for each in (threat, replace(threat, fixed={"age": 0}))
    )
    assert (open_.injection.features[:, 0] == 1).all()
    assert open_.robust_accuracy < open_.clean_accuracy - 0.05
    assert ("can meet the rule age>=1" in open_.trust.leaks[0], closed.trust.leaks) == (True, ())
    assert closed.robust_accuracy == closed.clean_accuracy


@pytest.mark.parametrize("threat", [Threat(features="zero"), Threat(0, 5, controlled=[1]), Threat(bounds={0: (0, 1)})])
def test_only_a_limit_on_the_column_closes_a_rule(graph, model, threat):
    with pytest.raises(InputError, match="can meet the rule"):
        gatecrash.certify(Trusted(model, "0>=1"), graph, threat)


def test_named_attacks_and_flips_meet_the_rule_too(graph, model):
    trusted, short = Trusted(model, "0>=1"), GradientAttack(steps=2)
    result = gatecrash.audit(trusted, graph, Threat(10, 40), access="white-box", attacks=[short])
    flips = gatecrash.flip(trusted, graph, graph.test[:4], attack="random-all")
    assert all((each.injection.features[:, 0] == 1).all() for each in (result.runs[0], *flips))
    assert gatecrash.replay(result, graph=graph).trust == result.trust is not None


def test_every_command_says_that_a_model_is_immune_and_at_what_cost(graph, model):
    trusted, threat = Trusted(model, np.ones(400, dtype=bool)), Threat(2, 6)
    price = gatecrash.price(trusted, graph, threat, below=0.5)
    assert (price.cost, price.quote.trust.leaks) == (None, ())
    assert "No number of fake nodes gets there" in price_views.brief(price.quote).summary["Next step"]
    found = gatecrash.compare(model, trusted, graph, threat, effort="quick").found
    assert (found.old.trust, found.new.trust.as_new) == (None, price.quote.trust.as_new)
    assert gatecrash.flip(trusted, graph, graph.test[:2]).notes[0].startswith("It is proven")
    with pytest.raises(InputError, match="does not cover controlled nodes"):
        gatecrash.certify(trusted, graph, Threat(0, 5, controlled="targets"), min_accuracy=0.1)


def test_a_hook_on_the_rule_is_refused():
    trusted = Trusted(made("gat"), MASK)
    trusted.register_forward_hook(lambda _module, _inputs, scores: scores - scores.mean(0))
    with pytest.raises(InputError, match="would go unseen"):
        as_classifier(trusted, GRAPH)


def test_a_built_in_typed_model_is_served_as_it_was_judged():
    _, data = typed.untrained("to_hetero")
    graph = as_graph(data)
    trusted = Trusted(
        gatecrash.train("rgcn", graph, epochs=2), {"user": ~data["user"].test_mask, "review": "0>=0"}, data
    )
    own = trusted(x=graph.x, edge_index=graph.edge_index, edge_type=graph.edge_type)
    assert torch.allclose(own, as_classifier(trusted, graph)(graph.x, graph.edge_index))
    assert not torch.allclose(own, trusted.model(graph.x, graph.edge_index, graph.edge_type))


def test_a_file_fits_a_lazy_model_and_remembers_its_transform(tmp_path):
    trusted = Trusted(Pipeline(gnn.GCN(2 * FEATURES, 4, 2, CLASSES).double().eval(), with_means), MASK)
    gatecrash.save_model(trusted, path := tmp_path / "m.safetensors")
    lazy = gnn.GCN(-1, 4, 2, CLASSES).double()
    assert own_pass(gatecrash.load_model(path, Pipeline(lazy, with_means)), GRAPH).equal(own_pass(trusted, GRAPH))
    with pytest.raises(InputError, match="with its transform"):
        gatecrash.load_model(path, lazy)


def test_the_certificate_shows_the_cost_and_the_limit(graph, model, tmp_path):
    def accuracy(edges):
        return float((model(graph.x, graph.edge_index[:, edges]).argmax(1) == graph.y)[graph.test].double().mean())

    certificate = gatecrash.certify(Trusted(model, np.ones(400, dtype=bool)), graph, Threat(20, 60), min_accuracy=0.8)
    scores, is_old = certificate.proof.trust, ~np.isin(graph.edge_index[0], graph.test)
    assert (certificate.certified_accuracy, scores.as_new) == (accuracy(slice(None)), accuracy(is_old))
    assert (certificate.passed, scores.size.accounts) == (True, 20)
    assert scores.controlled < scores.with_rule - 0.03
    certificate.save(tmp_path)
    again = gatecrash.load_certificate(tmp_path)
    assert again.proof == certificate.proof
    assert as_classifier(again.model, graph).fingerprint == certificate.proof.setting.model.fingerprint


def test_a_saved_rule_follows_ids_into_a_later_export(tmp_path):
    graph, own = replace(GRAPH, node_ids=tuple(f"u{i}" for i in EVERY)), made("gat")
    gatecrash.save_model(Trusted(own, ["u3", "u7"], graph), tmp_path / "m.safetensors")
    with pytest.raises(InputError, match="a model of your own"):
        gatecrash.load_model(tmp_path / "m.safetensors")
    loaded = gatecrash.load_model(tmp_path / "m.safetensors", gnn.GAT(FEATURES, 4, 2, CLASSES).double())
    assert own_pass(loaded, graph).equal(own_pass(Trusted(own, np.isin(EVERY, [3, 7])), graph))
    later = replace(graph, node_ids=graph.node_ids[::-1])
    assert own_pass(loaded.on(later), later).equal(own_pass(Trusted(own, np.isin(EVERY, [52, 56])), later))
    with pytest.raises(InputError, match="other numbers in this graph"):
        as_classifier(loaded, later)


@pytest.mark.parametrize(
    ("established", "message"),
    [
        ([1, 2], "pass graph="),
        ("age>=3", "columns' names"),
        ("0>=old", "finite number"),
        ("0>3", "must compare by"),
        (np.ones(61, dtype=bool), "61 entries"),
        ({"user": MASK}, "do not fit"),
    ],
)
def test_a_rule_that_cannot_apply_is_refused(established, message):
    with pytest.raises(InputError, match=message):
        as_classifier(Trusted(made("gat"), established), GRAPH)
