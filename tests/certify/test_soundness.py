"""The certificate against exact enumeration, and the sampler against the chances that it assumes."""

from itertools import combinations, product

import numpy as np
import pytest
import torch
from scipy.stats import binomtest
from support import FEATURES, Weighted, builtin, randomised, weighted
from torch_geometric.nn import GraphConv

from gatecrash import Graph, Injection
from gatecrash.defences.smoothing.bounds import certified_nodes, least_leads
from gatecrash.defences.smoothing.noise import Noise, sample_keys
from gatecrash.defences.smoothing.noisy_graph import NoisyGraph
from gatecrash.defences.smoothing.voting import smoothed
from gatecrash.models.adapter.classifier import as_classifier


def outcomes(noise, links):
    """Every fall of the coins: its chance, and which of the links survive it."""
    ends = np.array(links)
    nodes = ends.max() + 1
    assert nodes + len(links) <= 16, "too many coins to enumerate"
    spared = np.array(list(product([False, True], repeat=nodes + len(links))))
    deletion = np.array([noise.p_n] * nodes + [noise.p_e] * len(links))
    chances = np.where(spared, 1 - deletion, deletion).prod(1)
    return chances, spared[:, nodes:] & spared[:, ends[:, 0]] & spared[:, ends[:, 1]]


def worst_lead(noise, real, vote, fake):
    """The lead of a two-class vote, under the worst model: any surviving fake link turns the sample."""
    chances, kept = outcomes(noise, real + fake)
    return 2 * chances[vote(kept[:, : len(real)]) & ~kept[:, len(real) :].any(1)].sum() - 1


def certified(noise, lead, degree):
    return int(certified_nodes(np.array([lead]), noise, degree)[0])


def wirings(real, fakes, degree):
    """Every injection within the limit, with links between fake nodes too."""
    pairs = [(fake, other) for fake in range(real, real + fakes) for other in range(fake)]
    for size in range(1, fakes * degree + 1):
        for links in combinations(pairs, size):
            if np.bincount(np.ravel(links))[real:].max() <= degree:
                yield list(links)


VOTES = {
    "always": lambda kept: np.ones(len(kept), dtype=bool),
    "unless both links stay": lambda kept: ~kept.all(1),
    "unless the first stays": lambda kept: ~kept[:, 0],
}


@pytest.mark.parametrize(("noise", "degree"), [(Noise(0.6, 0.25), 1), (Noise(0.3, 0.5), 2), (Noise(0.85, 0), 2)])
def test_no_injection_within_the_certificate_turns_the_exact_vote(noise, degree):
    path = [(0, 1), (1, 2)]
    for vote in VOTES.values():
        fakes = certified(noise, worst_lead(noise, path, vote, []), degree)
        assert 1 <= fakes <= 2
        assert min(worst_lead(noise, path, vote, links) for links in wirings(3, fakes, degree)) > 0


def test_the_certificate_is_tight_when_only_links_are_deleted():
    noise, link, vote = Noise(0.85, 0), [(0, 1)], VOTES["unless the first stays"]
    fakes = certified(noise, worst_lead(noise, link, vote, []), 1)
    leads = [worst_lead(noise, link, vote, [(2 + fake, 0) for fake in range(n)]) for n in (fakes, fakes + 1)]
    assert leads[0] > 0 > leads[1]


def test_it_does_not_take_isolation_to_be_independent_of_the_vote():
    noise, star = Noise(0.5, 0.2), [(0, leaf) for leaf in range(1, 7)]
    clean, attacked = (worst_lead(noise, star, lambda kept: kept.any(1), fake) for fake in ([], [(7, 0)]))
    assert noise.isolation(1) * (1 + clean) > 1, "the paper's condition certifies one fake node"
    assert attacked < 0, "and one fake node turns the vote"
    assert certified(noise, clean, 1) == 0


@pytest.mark.parametrize("noise", [Noise(), Noise(0.5, 0.3), Noise(0, 0.6), Noise(0.7, 0)])
def test_the_sampler_isolates_a_fake_node_with_the_chance_q(noise):
    keys, degree = sample_keys(100_000, np.random.default_rng(0))[:, None], 5
    fake, partners = np.full(degree, 9), np.arange(degree)
    kept = noise.keeps(keys, fake, partners)
    assert (kept == noise.keeps(keys, partners, fake)).all()
    isolated, has_partners = ~kept.any(1), noise.spares(keys, partners).all(1)
    assert binomtest(int(isolated.sum()), len(keys), noise.isolation(degree)).pvalue > 1e-3
    if has_partners.sum() > 100:
        given = isolated[has_partners]
        assert binomtest(int(given.sum()), len(given), noise.least_isolation(degree)).pvalue > 1e-3


@pytest.mark.parametrize("make", [lambda: builtin("sage"), lambda: Weighted(GraphConv(FEATURES, 8), GraphConv(8, 3))])
@pytest.mark.parametrize("directed", [False, True])
def test_votes_follow_the_exact_chances(make, directed):
    # A link both ways, a repeated one-way link and a self-loop. Two fake nodes, one of which links to the other.
    edges = torch.tensor([[0, 1, 2, 2, 2], [1, 0, 1, 1, 2]])
    rows = torch.from_numpy(np.random.default_rng(1).normal(size=(5, FEATURES)) * 3)
    graph = weighted(Graph(rows[:3], edges, torch.arange(3)))
    injection = Injection(5 * rows[3:], torch.tensor([[3, 4, 4], [2, 3, 1]]), directed)
    noise, model, samples = Noise(0.3, 0.2), as_classifier(randomised(make, 3), graph), 20_000
    links = [(0, 1), (1, 2), (2, 3), (3, 4), (1, 4)]
    attacked, (chances, kept) = injection.apply(graph), outcomes(noise, links)

    exact = np.zeros((2, 3, 3))
    for pattern, has_fakes in product(np.unique(kept, axis=0), (0, 1)):
        stays = [link for link, stays in zip(links if has_fakes else links[:2], pattern, strict=False) if stays]
        numbers = [
            n for n, ends in enumerate(attacked.edge_index.T.tolist()) if tuple(sorted(ends)) in [*stays, (2, 2)]
        ]
        classes = model(attacked.x, attacked.edge_index[:, numbers], torch.tensor(numbers))[:3].argmax(1)
        exact[has_fakes, range(3), classes] += chances[(kept == pattern).all(1)].sum()
    assert exact[0].max(1).min() < 0.9, "real links must matter"
    assert np.abs(exact[1] - exact[0]).max() > 0.05, "and so must fake ones"

    voter = smoothed(model, NoisyGraph(graph, noise), np.arange(3), sample_keys(samples, np.random.default_rng(0)))
    shares = np.stack([voter.votes, voter.votes_under(injection)]) / samples
    assert shares == pytest.approx(exact, abs=4 * 0.5 / samples**0.5)


@pytest.mark.parametrize("chances", [[0.5, 0.5], [0.25] * 4, [0.6, 0.3, 0.1]])
def test_all_the_bounds_hold_at_once_though_the_samples_choose_the_top_class(chances):
    alpha, chances = 0.2, np.array(chances)
    true_leads = np.array([chance - np.delete(chances, number).max() for number, chance in enumerate(chances)])
    runs = np.random.default_rng(0).multinomial(400, chances, size=(100, 30))
    wrong = [(least_leads(votes, alpha) > true_leads[votes.argmax(1)]).any() for votes in runs]
    assert np.mean(wrong) <= alpha


def test_it_abstains_wherever_a_binomial_test_would():
    votes = np.array([[first, 200 - first] for first in range(100, 140)])
    abstains = np.array([certified(Noise(), least_leads(row[None], 0.01)[0], 5) < 0 for row in votes])
    assert all(abstains[[binomtest(int(first), 200).pvalue > 0.01 for first in votes[:, 0]]])
    assert not abstains[-1]
