import pytest

import gatecrash


def test_the_knobs_give_exact_edges_a_split_and_homophily():
    graph = gatecrash.generate(1000, 20_000, 8, 10, binary=False, homophily=0.3, train=0.6, exact=True)
    assert (graph.num_edges, len(graph.train), len(graph.val), len(graph.test)) == (20_000, 600, 100, 300)
    source, target = graph.y[graph.edge_index]
    assert float((source == target).float().mean()) == pytest.approx(0.3 + 0.7 / 10, abs=0.08)
    assert graph.degrees.max() > 5 * graph.degrees.mean()


def test_more_edges_than_can_exist_are_refused():
    with pytest.raises(gatecrash.InputError, match="too many"):
        gatecrash.generate(5, 11, 4, 2, exact=True)
