"""Each defended kind against its definition, written as a loop over nodes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import DEFENDED, awkward_graph, builtin, randomised
from torch.nn.functional import cosine_similarity, cross_entropy, elu, layer_norm

import gatecrash
from gatecrash.models.training.batches import Batches, Examples
from gatecrash.models.zoo import defended, median

GRAPH = awkward_graph(0, nodes=30)
LINKS = [(j, i) for j, i in GRAPH.edge_index.T.tolist() if i != j]


def senders(i, links=LINKS):
    return [j for j, receiver in links if receiver == i]


def normalised(i, links=LINKS):
    """Node i's senders, itself included, and their weights in GCN's matrix."""
    nodes = [*senders(i, links), i]
    weights = [(len(nodes) * (len(senders(j, links)) + 1)) ** -0.5 for j in nodes]
    return nodes, torch.tensor(weights, dtype=torch.float64)


def by_node(row):
    return torch.stack([row(i) for i in range(GRAPH.num_nodes)])


def summed(messages, power=1, links=LINKS):
    def row(i):
        nodes, weights = normalised(i, links)
        return weights**power @ messages[nodes]

    return by_node(row)


def gcn_ln(model, x):
    (first, last), (norm,) = model.convs, model.norms
    hidden = layer_norm(summed(first.lin(x)) + first.bias, [16], norm.weight, norm.bias)
    return summed(last.lin(hidden.relu())) + last.bias


def gcn_pruned(model, x):
    links = [(j, i) for j, i in LINKS if cosine_similarity(x[i], x[j], dim=0) >= 0.1]
    assert 0 < len(links) < len(LINKS)
    first, last = model.convs
    return summed(last.lin((summed(first.lin(x), links=links) + first.bias).relu()), links=links) + last.bias


def gnnguard(model, x):
    def layer(conv, h):
        def row(i):
            cosines = [(j, cosine_similarity(h[i], h[j], dim=0)) for j in senders(i)]
            kept = [(j, cosine) for j, cosine in cosines if cosine >= 0.1]
            total = sum(cosine for _, cosine in kept)
            return conv.lin(sum(cosine / total * h[j] for j, cosine in kept) + h[i] / (len(kept) + 1)) + conv.bias

        return by_node(row)

    return layer(model.convs[1], layer(model.convs[0], x).relu())


def robust_gcn(model, x):
    mean = variance = x
    for conv in model.convs:
        (for_mean, for_variance), biases = conv.lin.weight.chunk(2), conv.bias.chunk(2)
        mean, variance = elu(mean @ for_mean.T + biases[0]), (variance @ for_variance.T + biases[1]).relu()
        attention = torch.exp(-variance)
        mean, variance = summed(mean * attention), summed(variance * attention**2, power=2)
    return mean


def weighted_median(values, weights):
    return min(value for value in values if weights[values <= value].sum() >= weights.sum() / 2 - 1e-12)


def soft_median(model, x):
    def layer(conv, h):
        def row(i):
            nodes, weights = normalised(i)
            messages = conv.lin(h[nodes])
            middle = torch.stack([weighted_median(column, weights) for column in messages.T])
            shares = (-(messages - middle).norm(dim=1) / (defended.TEMPERATURE * len(middle) ** 0.5)).softmax(0)
            return (shares * weights) @ messages * weights.sum() / (shares * weights).sum() + conv.bias

        return by_node(row)

    return layer(model.convs[1], layer(model.convs[0], x).relu())


@pytest.mark.parametrize("definition", [gcn_ln, gcn_pruned, gnnguard, robust_gcn, soft_median])
def test_outputs_and_gradients_are_those_of_the_definition(definition):
    model = randomised(lambda: builtin(definition.__name__.replace("_", "-")), 0)
    x = GRAPH.x.clone().requires_grad_()
    ours, expected = model(x, GRAPH.edge_index), definition(model, x)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(z.sin().sum(), [x, *model.parameters()]) for z in (ours, expected))
    )


def test_the_soft_median_is_the_same_in_pieces(monkeypatch):
    model = randomised(lambda: builtin("soft-median"), 0)
    whole = model(GRAPH.x, GRAPH.edge_index)
    monkeypatch.setattr(median, "EDGES_PER_PIECE", 5)
    torch.testing.assert_close(model(GRAPH.x, GRAPH.edge_index), whole)
    with torch.no_grad():
        torch.testing.assert_close(model(GRAPH.x, GRAPH.edge_index), whole)


@pytest.mark.parametrize("kind", DEFENDED)
def test_rows_of_zeros_and_a_graph_without_edges_give_finite_gradients(kind):
    model = randomised(lambda: builtin(kind), 0).float()
    x = (GRAPH.x.float() * (torch.arange(30) % 2)[:, None]).requires_grad_()
    for edges in (GRAPH.edge_index, GRAPH.edge_index[:, :0]):
        assert torch.autograd.grad(model(x, edges).sum(), x)[0].isfinite().all()
    with pytest.raises(gatecrash.InputError, match="outside 0 to 29"):
        model(x, torch.tensor([[30], [0]]))


def test_a_robust_gcn_trains_on_draws_and_with_its_divergence():
    model = randomised(lambda: builtin("robust-gcn"), 0)
    model.architecture = replace(model.architecture, dropout=0.0)
    batches = Batches(model, Examples(GRAPH, np.arange(30)))
    draws = torch.stack([batches.draw(np.random.default_rng(seed))[0] for seed in range(100)])
    assert draws.std(0).max() > 0.05
    assert ((draws.mean(0) - model(GRAPH.x, GRAPH.edge_index)).abs() <= 4 * draws.std(0) / 10).all()

    mean, variance = (model.convs[0].lin(GRAPH.x) + model.convs[0].bias).chunk(2, dim=1)
    first = torch.distributions.Normal(elu(mean), (variance.relu() + defended.LEAST_VARIANCE).sqrt())
    divergence = torch.distributions.kl_divergence(first, torch.distributions.Normal(0, 1)).mean()
    expected = cross_entropy(draws[0], GRAPH.y) + defended.DIVERGENCE_WEIGHT * divergence
    torch.testing.assert_close(batches.loss(np.random.default_rng(0)), expected)
