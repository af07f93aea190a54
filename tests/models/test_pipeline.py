"""A model with its transform, which runs again after every injection."""

import pickle

import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from support import CLASSES, FEATURES, random_injection, randomised
from torch import nn
from torch_geometric.nn import GCN, DenseGCNConv, GCNConv, SAGEConv
from torch_geometric.utils import degree, scatter, to_dense_adj

import gatecrash
from gatecrash import InputError, Pipeline, Threat
from gatecrash.attacks import OwnLinks
from gatecrash.engine import build_engine


def with_aggregates(data):
    senders, receivers = data.edge_index
    means = scatter(data.x[senders], receivers, dim_size=len(data.x), reduce="mean")
    data.x = torch.cat([data.x, means, degree(receivers, len(data.x), data.x.dtype)[:, None].log1p()], dim=1)
    return data


def densely(data):
    data.adj = to_dense_adj(data.edge_index, max_num_nodes=len(data.x))[0].T.to(data.x.dtype)


class OnMatrix(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = GCNConv(FEATURES, 5, normalize=False), SAGEConv(5, CLASSES)

    def forward(self, x, adj_t):
        return self.last(self.first(x, adj_t).relu(), adj_t)


class OnDense(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = DenseGCNConv(FEATURES, CLASSES)

    def forward(self, x, adj):
        return self.conv(x, adj)[0]


class OnHops(nn.Linear):
    def __init__(self):
        super().__init__(3 * FEATURES, CLASSES)

    def forward(self, data):
        return super().forward(torch.cat([data.x, data.x1, data.x2], dim=1))


SPARSE = T.Compose([T.GCNNorm(), T.ToSparseTensor(layout=torch.sparse_csr)])
CASES = {
    "a sparse matrix": (OnMatrix, SPARSE, lambda m, d: m(d.x, d.adj_t), "traced"),
    "a dense matrix": (OnDense, densely, lambda m, d: m(d.x, d.adj), "subgraph"),
    "SIGN": (OnHops, T.SIGN(2), lambda m, d: m(d), "traced"),
    "aggregates": (lambda: nn.Linear(2 * FEATURES + 1, CLASSES), with_aggregates, lambda m, d: m(d.x), "traced"),
    "weights": (
        lambda: GCN(FEATURES, 5, 2, CLASSES, normalize=False),
        T.GCNNorm(),
        lambda m, d: m(d.x, d.edge_index, d.edge_weight),
        "traced",
    ),
    "a virtual node": (
        lambda: GCN(FEATURES, 5, 2, CLASSES),
        T.VirtualNode(),
        lambda m, d: m(d.x, d.edge_index)[:-1],
        "whole-graph",
    ),
}


@pytest.mark.parametrize(("make", "transform", "call", "way"), CASES.values(), ids=CASES)
def test_the_model_is_given_the_transform_of_the_attacked_graph(make, transform, call, way):
    graph, model = gatecrash.generate(300, 400, FEATURES, CLASSES, binary=False), randomised(make, 0).float()
    engine, injection = build_engine(Pipeline(model, transform), graph, graph.test), random_injection(graph, 0, 4, 30)
    data = injection.apply(graph).to_data()
    x = data.x.requires_grad_()
    expected = call(model, transform(data) or data)[graph.test]
    _, gradient = engine.wire(injection).gradient(injection.features, lambda scores: scores.sin().sum())
    torch.testing.assert_close(engine.scores(injection), expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(gradient, torch.autograd.grad(expected.sin().sum(), x)[0][300:], atol=1e-4, rtol=1e-4)
    assert engine.way == way, engine.notes


class Counting(LogisticRegression):
    def predict_proba(self, rows):
        self.asked = [*getattr(self, "asked", []), len(rows)]
        return super().predict_proba(rows)


def fitted(estimator, graph):
    return estimator.fit(with_aggregates(graph.to_data()).x[graph.train].numpy(), graph.y[graph.train].numpy())


def test_an_estimator_is_asked_about_the_affected_nodes_only(graph):
    estimator = fitted(Counting(), graph)
    engine = build_engine(Pipeline(estimator, with_aggregates), graph, np.arange(graph.num_nodes))
    injection, estimator.asked = random_injection(graph, 0, 2, 5), []
    scores = engine.scores(injection)
    assert 0 < sum(estimator.asked) <= 5
    expected = estimator.predict_proba(with_aggregates(injection.apply(graph).to_data()).x.numpy())
    np.testing.assert_allclose(scores.softmax(1), expected[: graph.num_nodes], atol=1e-5)


def test_trees_on_derived_columns_are_attacked_through_the_raw_ones(graph, token_attacks):
    trees = fitted(HistGradientBoostingClassifier(max_iter=8, max_depth=2, min_samples_leaf=3), graph)
    pipeline = pickle.loads(pickle.dumps(Pipeline(trees, with_aggregates)))
    result = gatecrash.audit(pipeline, graph, Threat(20, 100), effort="quick")
    attacked = with_aggregates(result.injection.apply(graph).to_data())
    assert result.setting.model.name == "Pipeline of HistGradientBoostingClassifier"
    assert result.injection.features.shape[1] == graph.num_features
    assert result.robust_accuracy == pytest.approx(trees.score(attacked.x[graph.test], graph.y[graph.test]))
    assert result.robust_accuracy < result.clean_accuracy - 0.1


def test_controlled_nodes_find_partners_that_a_surrogate_of_trees_misses(graph):
    trees = fitted(HistGradientBoostingClassifier(max_iter=8, max_depth=2, min_samples_leaf=3), graph)
    attacks = [OwnLinks(("gcn",), rounds=0, trials=2, draws=draws) for draws in (0, 16)]
    given = Pipeline(trees, with_aggregates), graph, Threat(0, 20, controlled="targets")
    result = gatecrash.audit(*given, goal=gatecrash.Goal(graph.test[:60]), access="query", attacks=attacks)
    proposed, drawn = result.runs[:2]
    assert drawn.accuracy < proposed.accuracy - 0.02
    assert result.passed


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Pipeline(OnMatrix(), T.GCNNorm()), "needs `adj_t`, but the transformed data holds only: edge_index"),
        (lambda: Pipeline(OnMatrix(), lambda data: data.x), "must return a Data, not Tensor"),
        (lambda: Pipeline("gcn"), "must be a module or have predict_proba"),
        (lambda: Pipeline(OnMatrix(), "GCNNorm"), "transform must be a function"),
        (lambda: Pipeline(nn.Linear(60, 3), T.RemoveIsolatedNodes()), "one row for each of 400 nodes"),
        (LogisticRegression, r"Give it as Pipeline\(model, transform\)"),
    ],
)
def test_bad_pipelines_are_refused_with_the_cause(graph, make, message):
    with pytest.raises(InputError, match=message):
        gatecrash.audit(make(), graph, attacks="random")
