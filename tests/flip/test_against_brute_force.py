import itertools

import numpy as np
import pytest
import torch
from support import with_dense_layers

import gatecrash
from gatecrash import Injection, Threat
from gatecrash.attacks.flip import GradAtt, LocalSearch


def small_case(seed, kind="gcn"):
    graph = gatecrash.generate(nodes=40, edges=60, features=24, classes=3, seed=seed)
    graph = gatecrash.Graph(graph.x.double(), graph.edge_index, graph.y, train=np.arange(0, 40, 2))
    return graph, gatecrash.train(kind, graph, seed, hidden=8, epochs=40)


@pytest.mark.parametrize("fakes", [1, 2])
def test_gradatt_follows_autograd_through_a_dense_adjacency_matrix(problem_of, fakes):
    graph, model = small_case(0)
    problem = problem_of(model, graph, Threat(fakes, 5, features="zero"), np.arange(0, 40, 4))
    (batch,) = GradAtt()(problem, np.random.default_rng(0))
    assert batch.num_edges.max() == 5
    for index, (node, to) in enumerate(zip(problem.pairs.nodes, problem.pairs.to, strict=True)):
        whole = batch.injection(index, graph)
        for held in range(fakes, whole.num_edges):
            attacked = Injection(whole.features, whole.edges[:, :held]).apply(graph)
            dense, adjacency = with_dense_layers(model, attacked)
            (by_entry,) = torch.autograd.grad(-dense(attacked.x, None)[node].log_softmax(0)[to], adjacency)
            expected = (by_entry + by_entry.T)[40:, :40]

            so_far = batch.select(np.array([index]))
            so_far.partners[:, held:] = -1
            loss = problem.pairs[index : index + 1].cross_entropy
            slopes = problem.engine.link_gradient_apart(so_far, lambda scores, loss=loss: loss(scores).sum())
            torch.testing.assert_close(slopes(np.arange(40))[0], expected)
            expected[adjacency[40:, :40] > 0] = torch.inf
            fake, partner = whole.edges[:, held]
            torch.testing.assert_close(expected[fake - 40, partner], expected.min())


@torch.no_grad()
def scores_under_every_set_of_links(model, graph, edges):
    """The sets' sizes, and the GCN's logits as (set, node, class), by dense algebra with one fake node of zeros."""
    nodes = graph.num_nodes
    sets = [chosen for size in range(1, edges + 1) for chosen in itertools.combinations(range(nodes), size)]
    partners = torch.tensor([(*chosen, *chosen[:1] * (edges - len(chosen))) for chosen in sets])
    links = torch.zeros(len(sets), nodes + 1, dtype=torch.float64).scatter_(1, partners, 1)
    real = torch.eye(nodes + 1, dtype=torch.float64)
    real[graph.edge_index[1], graph.edge_index[0]] = 1
    scale = (real.sum(1) + links).index_add_(1, torch.tensor([nodes]), links.sum(1, keepdim=True))[..., None] ** -0.5

    def convolve(layer, x):
        sent = scale * layer.lin(x)
        received = real @ sent + links[..., None] * sent[:, nodes:]
        received[:, nodes] += (links[..., None] * sent).sum(1)
        return scale * received + layer.bias

    x = model.standardise(torch.cat([graph.x, torch.zeros_like(graph.x[:1])]))
    scores = convolve(model.convs[1], convolve(model.convs[0], x).relu())
    last = Injection(0 * graph.x[:1], torch.tensor([[nodes] * edges, sets[-1]])).apply(graph)
    torch.testing.assert_close(scores[-1], model(last.x, last.edge_index))
    return links.sum(1).numpy(), scores


def optimum(problem, model, edges):
    """For each pair: the fewest edges that win, or infinity, and the smallest gap, over every set of links."""
    sizes, scores = scores_under_every_set_of_links(model, problem.graph, edges)
    for index, node in enumerate(problem.pairs.nodes):
        same, own = problem.pairs[np.full(len(sizes), index)], scores[:, node]
        yield sizes[problem.is_won(same, own)].min(initial=np.inf), float(same.gap(own).min())


@pytest.mark.usefixtures("few_restarts")
def test_local_search_finds_the_optimum_for_k_up_to_2(problem_of):
    hits = []
    for seed, (edges, shift) in enumerate([(2, 1), (2, None), (2, 2), (3, 1), (3, None)]):
        graph, model = small_case(seed)
        problem = problem_of(model, graph, Threat(1, edges, features="zero"), np.arange(40), shift)
        (batch,) = LocalSearch(restarts=1)(problem, np.random.default_rng(seed))
        scores = problem.query(batch)
        found = zip(problem.is_won(problem.pairs, scores), batch.num_edges, problem.pairs.gap(scores), strict=True)
        for (won, used, gap), (fewest, least) in zip(found, optimum(problem, model, edges), strict=True):
            hits.append(won and used == fewest if fewest < np.inf else gap <= least + 1e-9)
    assert np.mean(hits) >= 0.99
