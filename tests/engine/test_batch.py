"""A batch of independent injections against the same injections, one at a time."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from layer_zoo import HAND_WRITTEN, PYG, Two
from support import (
    CLASSES,
    DEFENDED,
    FEATURES,
    OTHER_LAYERS,
    Pooling,
    UserStyle,
    builtin,
    shared_engine,
    weighted_layers,
)

from gatecrash.engine import Batch, subgraph, traced
from gatecrash.engine.real_pass import real_scores

LOCAL = {
    "gcn": lambda: builtin("gcn"),
    "gat": lambda: builtin("gat"),
    "sage": lambda: builtin("sage"),
    "one layer": lambda: builtin("gcn", layers=1),
    "three layers": lambda: builtin("gcn", layers=3),
    "user style": UserStyle,
}
batches = given(seed=st.integers(0, 10**6), size=st.integers(1, 5), fakes=st.integers(1, 3), directed=st.booleans())


def random_batch(graph, seed, size, fakes, directed):
    rng = np.random.default_rng(seed)
    partners = np.stack([rng.permutation(graph.num_nodes)[:5] for _ in range(size)])
    targets = partners[:, 0].copy()
    partners[rng.random(partners.shape) < 0.25] = -1
    features = torch.from_numpy(rng.normal(size=(4, FEATURES)))
    return Batch(
        targets, features, rng.integers(4, size=(size, fakes)), rng.integers(fakes, size=(size, 5)), partners, directed
    )


@pytest.mark.parametrize("make", [*LOCAL.values(), Pooling], ids=[*LOCAL, "not local"])
@batches
def test_scores_and_feature_gradients_equal_the_real_ones(make, seed, size, fakes, directed):
    check_scores(make, seed, size, fakes, directed)


def check_scores(make, seed, size, fakes, directed, way=None):
    graph, _, engine = shared_engine(make, seed, way, for_batches=True)
    model, batch = engine.model, random_batch(graph, seed, size, fakes, directed)
    features = batch.features.requires_grad_()
    expected = torch.stack(
        [
            real_scores(model, graph, batch.injection(i, graph), features[batch.feature_rows[i]])[batch.targets[i]]
            for i in range(size)
        ]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subgraph, "VALUES_PER_PIECE", 10**5)
        patch.setattr(traced, "ROWS_PER_PIECE", 40)
        scores = engine.scores_apart(batch)
    torch.testing.assert_close(scores, expected)
    # Scores that no fake row reaches have no gradient at all.
    losses = (z.sin().sum() + 0 * features.sum() for z in (scores, expected))
    torch.testing.assert_close(*(torch.autograd.grad(loss, features) for loss in losses))


@pytest.mark.parametrize("make", LOCAL.values(), ids=LOCAL)
@batches
def test_link_gradients_equal_those_of_single_injections(make, seed, size, fakes, directed):
    check_link_gradients(make, seed, size, fakes, directed)


@pytest.mark.parametrize("make", [*OTHER_LAYERS.values(), weighted_layers], ids=[*OTHER_LAYERS, "weighted"])
@pytest.mark.parametrize("directed", [False, True])
def test_other_layers_work_in_batches(make, directed):
    check_scores(make, int(directed), 3, 2, directed)
    check_link_gradients(make, int(directed), 3, 2, directed)


@pytest.mark.parametrize("make", [LOCAL["three layers"], weighted_layers])
def test_sums_are_corrected_in_batches(make, corrections):
    check_scores(make, 0, 4, 2, False)
    check_link_gradients(make, 0, 4, 2, False)
    assert corrections


@pytest.mark.parametrize("make", [LOCAL["gcn"], LOCAL["one layer"], weighted_layers, lambda: builtin("soft-median")])
@batches
def test_fields_that_lie_side_by_side_do_not_meet(make, seed, size, fakes, directed):
    check_scores(make, seed, size, fakes, directed, "subgraph")


@pytest.mark.parametrize("kind", DEFENDED)
@pytest.mark.parametrize("directed", [False, True])
def test_defended_models_work_in_batches(kind, directed):
    check_scores(lambda: builtin(kind), int(directed), 5, 2, directed)


TRACED = ["SAGEConv", "TransformerConv", "RGCNConv", "PNAConv", "DirGNNConv", "sparse product", "filtered attention"]


@pytest.mark.parametrize("name", [*TRACED, "pruned", "a head"])
@pytest.mark.parametrize("directed", [False, True])
def test_traced_models_work_in_batches(name, directed):
    others = {"pruned": lambda: builtin("gcn-pruned"), "a head": Pooling}
    make = others.get(name, lambda: Two(*(PYG | HAND_WRITTEN)[name]))
    check_scores(make, int(directed), 4, 2, directed)
    check_link_gradients(make, int(directed), 4, 2, directed)


def check_link_gradients(make, seed, size, fakes, directed):
    graph, _, engine = shared_engine(make, seed, for_batches=True)
    batch, nodes = random_batch(graph, seed, size, fakes, directed), np.arange(graph.num_nodes)
    weights = torch.randn(size, CLASSES, dtype=torch.float64)
    table_for = engine.link_gradient_apart(batch, lambda scores: (scores * weights).sum())
    table = table_for(nodes)
    torch.testing.assert_close(table_for(nodes[1::3]), table[..., 1::3])
    for i, target in enumerate(batch.targets):
        slope = engine.link_gradient(batch.injection(i, graph), lambda z, i=i, t=target: z[t] @ weights[i])
        torch.testing.assert_close(table[i], slope(graph.num_nodes + np.arange(fakes)[:, None], nodes[None]))
