import itertools

import pytest
import torch

from gatecrash import Graph, Injection, InputError, InvalidInjectionError, Threat
from gatecrash.core.threat.validation import validate

GRAPH = Graph(torch.eye(4), torch.tensor([[0, 1], [1, 0]]), torch.tensor([0, 1, 0, 1]))
ROWS = torch.eye(4)[:2]


def check(threat, edges, features=ROWS, directed=False):
    validate(Injection(features, torch.tensor(edges).T, directed), GRAPH, threat.on(GRAPH))


def test_a_valid_injection_passes_at_the_limit_and_fails_past_it():
    edges = [(4, 0), (1, 5), (4, 5)]
    check(Threat(2, 3, max_degree=2, linkable=[0, 1]), edges)
    with pytest.raises(InvalidInjectionError, match="3 edges, but the threat allows 2"):
        check(Threat(2, 2), edges)


@pytest.mark.parametrize(
    ("threat", "edges", "features", "why"),
    [
        (Threat(1, 3), [(4, 0)], ROWS, "2 nodes, but the threat allows 1"),
        (Threat(2, 3), [(4, 0), (4, 0)], ROWS, "repeated"),
        (Threat(2, 3), [(4, 0), (0, 4)], ROWS, "repeated"),
        (Threat(2, 3), [(2, 3)], ROWS, "two real nodes"),
        (Threat(2, 3), [(4, 4)], ROWS, "self-loop"),
        (Threat(2, 3), [(6, 0)], ROWS, "outside 0 to 5"),
        (Threat(2, 3), [(4, -1)], ROWS, "outside 0 to 5"),
        (Threat(2, 3, linkable=[0]), [(1, 4)], ROWS, "not linkable"),
        (Threat(2, 2, max_degree=1), [(4, 0), (5, 4)], ROWS, "max_degree is 1"),
        (Threat(2, 3, directed=True), [(4, 0)], ROWS, "go both ways"),
        (Threat(2, 3), [(4, 0)], ROWS * torch.nan, "NaN"),
        (Threat(2, 3), [(4, 0)], torch.ones(2, 4), "outside the realistic domain"),
        (Threat(2, 3, features="box"), [(4, 0)], ROWS * 2, "outside the box domain"),
        (Threat(2, 3, features="zero"), [(4, 0)], ROWS, "outside the zero domain"),
        (Threat(2, 3), [(4, 0)], torch.ones(2, 5), "5 features"),
    ],
)
def test_each_breach_is_named(threat, edges, features, why):
    with pytest.raises(InvalidInjectionError, match=why):
        check(threat, edges, features)


def test_one_way_links_start_at_fake_nodes():
    check(Threat(2, 3, directed=True), [(4, 0), (4, 5), (5, 4)], directed=True)
    with pytest.raises(InvalidInjectionError, match="starts at a real node"):
        check(Threat(2, 3, directed=True), [(0, 4)], directed=True)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("max_degree", [None, 1, 2, 3, 4])
def test_the_most_edges_that_can_exist_equals_brute_force(max_degree, directed):
    links = [(u, v) for u in (4, 5, 6) for v in (0, 4, 5, 6) if v < u or (directed and v != u)]
    most = max(
        len(chosen)
        for size in range(len(links) + 1)
        for chosen in itertools.combinations(links, size)
        if all(sum(u in link for link in chosen) <= (max_degree or 99) for u in (4, 5, 6))
    )
    Threat(3, most, max_degree, linkable=[0], directed=directed).on(GRAPH)
    with pytest.raises(InputError, match="cannot exist"):
        Threat(3, most + 1, max_degree, linkable=[0], directed=directed).on(GRAPH)
