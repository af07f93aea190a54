from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
import torch

import gatecrash
from gatecrash import GatecrashError, InputError, InvalidInjectionError, Threat
from gatecrash.data.injection_arrays import from_arrays
from gatecrash.report import repeat

N = 400
PAIRS = np.array([[400, 400, 401, 402, 402], [3, 17, 17, 250, 401]])
BOTH = np.hstack([PAIRS, PAIRS[::-1]])
ROWS = np.random.default_rng(0).random((3, 60))
THREAT = Threat(3, 5, features="box")


def matrix(pairs, size=N + 3):
    return scipy.sparse.coo_matrix((np.ones(pairs.shape[1]), tuple(pairs)), (size, size))


def whole(graph, new=BOTH):
    return np.hstack([graph.edge_index.numpy(), new])


def edge_set(pairs):
    return sorted(zip(*pairs.tolist(), strict=True))


DECOMPOSITIONS = {
    "one direction": lambda graph: PAIRS,
    "the other": lambda graph: PAIRS[::-1],
    "both, as rows of floats": lambda graph: BOTH.T.astype(float),
    "a list": lambda graph: PAIRS.T.tolist(),
    "the attacked edge_index": lambda graph: torch.tensor(whole(graph)),
    "coo": lambda graph: matrix(whole(graph)),
    "lil": lambda graph: matrix(whole(graph)).tolil(),
    "dense": lambda graph: matrix(whole(graph)).toarray().astype(bool),
    "sparse tensor": lambda graph: torch.tensor(matrix(whole(graph)).toarray()).to_sparse(),
    "the fake rows": lambda graph: matrix(BOTH).tocsr()[N:],
}


@pytest.mark.parametrize("form", DECOMPOSITIONS)
def test_every_form_gives_the_same_injection(form, graph):
    everyone = np.vstack([graph.x.numpy(), ROWS])
    for features in (ROWS, torch.tensor(ROWS, requires_grad=True), everyone, scipy.sparse.lil_matrix(everyone)):
        injection, notes = from_arrays(graph, features, DECOMPOSITIONS[form](graph))
        assert edge_set(injection.edges) == edge_set(PAIRS)
        assert injection.features.equal(torch.tensor(ROWS).float())
        assert not notes


def test_a_repeated_edge_counts_once_and_is_noted(graph):
    twice = np.hstack([BOTH, BOTH[:, [0, 5]]])
    for edges in (twice, matrix(whole(graph, twice)).tocsr()):
        injection, notes = from_arrays(graph, ROWS, edges)
        assert edge_set(injection.edges) == edge_set(PAIRS)
        assert notes == ["The arrays repeat 1 edge. Each counts once."]


def test_one_way_links_keep_their_direction(graph):
    for edges in (PAIRS, matrix(whole(graph, PAIRS)), matrix(PAIRS).tocsr()[N:]):
        assert edge_set(from_arrays(graph, ROWS, edges, directed=True)[0].edge_index) == edge_set(PAIRS)


@pytest.mark.parametrize(
    "edges", [[[400, 401], [3, 7]], [[400, 3], [401, 7]], matrix(np.array([[400, 401], [3, 7]]), 402).toarray()[N:]]
)
def test_two_edges_are_read_in_the_only_way_that_makes_sense(edges, graph):
    assert edge_set(from_arrays(graph, ROWS[:2], edges)[0].edges) == [(400, 3), (401, 7)]


def test_a_weighted_graphs_own_weights_are_no_change(graph):
    weighted = replace(graph, edge_weight=torch.full(graph.edge_index.shape[1:], 0.5))
    adjacency = matrix(graph.edge_index.numpy()) / 2 + matrix(BOTH)
    assert from_arrays(weighted, ROWS, adjacency)[0].num_edges == 5
    with pytest.raises(InvalidInjectionError, match="another weight"):
        from_arrays(graph, ROWS, adjacency)


FAULTS = {
    "of the graph is missing": lambda graph: (ROWS, matrix(whole(graph)[:, 1:])),
    "is not in the graph": lambda graph: (ROWS, matrix(whole(graph, np.hstack([BOTH, [[0], [399]]])))),
    "before any normalisation": lambda graph: (ROWS, matrix(whole(graph)) / 3),
    "goes one way only": lambda graph: (ROWS, matrix(whole(graph, PAIRS))),
    "Number them from 400": lambda graph: (ROWS, PAIRS % N),
    "outside 0 to 401": lambda graph: (ROWS[:2], PAIRS),
    "3 or 403 rows, not 2": lambda graph: (ROWS[:2], matrix(whole(graph))),
    "real node 0 differ": lambda graph: (np.vstack([graph.x.numpy() + 1, ROWS]), PAIRS),
    r"shape \(nodes, 60\)": lambda graph: (ROWS.T, PAIRS),
    r"not of shape \(3, 400\)": lambda graph: (ROWS, matrix(BOTH).tocsr()[N:, :N]),
    "by rows and by columns": lambda graph: (ROWS, [[400, 3], [7, 401]]),
    "array of numbers": lambda graph: (ROWS, PAIRS.astype(str)),
    "NaN": lambda graph: (ROWS * np.nan, PAIRS),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_bad_arrays_are_refused_with_the_cause(cause, graph):
    with pytest.raises(GatecrashError, match=cause):
        from_arrays(graph, *FAULTS[cause](graph))


def test_the_verdict_is_that_of_the_models_own_forward_pass(model, graph, tmp_path):
    audited = gatecrash.audit(model, graph, Threat(8, 60, features="box"), access="white-box", attacks="pgd")
    attacked = audited.injection.apply(graph)
    np.savez(tmp_path / "both.npz", x=attacked.x, edge_index=attacked.edge_index)
    result = gatecrash.judge(model, graph, Threat(8, 60, features="box"), edges=tmp_path / "both.npz", min_accuracy=1)
    correct = model(attacked.x, attacked.edge_index).argmax(1)[graph.test] == graph.y[graph.test]
    assert result.runs[0].accuracy == pytest.approx(correct.float().mean())
    assert result.robust_accuracy < result.clean_accuracy
    assert not result.passed
    result.save(tmp_path / "out")
    assert gatecrash.replay(tmp_path / "out", graph=graph).notes == ("Every saved figure was reproduced.",)
    assert "gatecrash.replay(" in repeat.python(result)


def test_the_threat_is_enforced(model, graph):
    with pytest.raises(InvalidInjectionError, match="allows 4"):
        gatecrash.judge(model, graph, replace(THREAT, edges=4), features=ROWS, edges=BOTH)
    with pytest.raises(InvalidInjectionError, match="outside the box"):
        gatecrash.judge(model, graph, THREAT, features=ROWS - 9, edges=BOTH)


def test_files_that_are_unclear_or_pickled_are_refused(model, graph, tmp_path):
    np.savez(tmp_path / "unnamed.npz", ROWS, PAIRS)
    np.savez(tmp_path / "pickled.npz", edges=matrix(BOTH), features=ROWS)
    np.save(tmp_path / "pickled.npy", matrix(BOTH))
    np.save(tmp_path / "edges.npy", PAIRS)
    causes = {"unnamed.npz": "unclear", "pickled.npz": "Object", "pickled.npy": "objects", "edges.npy": "no features"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            gatecrash.judge(model, graph, THREAT, edges=tmp_path / name)
