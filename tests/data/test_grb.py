from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
import torch

import gatecrash
from gatecrash.data import grb


def test_scaling_uses_one_mean_and_one_deviation():
    graph = gatecrash.Graph(torch.tensor([[1.0, 1], [5, 5], [1, 5]]), torch.tensor([[0], [1]]), torch.zeros(3).long())
    scaled = grb.scale_features(graph)
    assert scaled.x.numpy() == pytest.approx(np.array([[-0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]]))
    assert graph.x.max() == 5
    with pytest.raises(gatecrash.InputError, match="already"):
        grb.scale_features(scaled)
    with pytest.raises(gatecrash.InputError, match="same value"):
        grb.scale_features(replace(graph, x=torch.ones(3, 2)))


def test_each_test_set_is_a_tenth_from_its_band_of_degrees(graph):
    split = grb.split_by_degree(graph, 3)
    degrees = np.bincount(graph.edge_index[0], minlength=400)
    ranked = np.sort(degrees)
    for name, (first, last) in {"easy": (20, 139), "medium": (140, 259), "hard": (260, 379)}.items():
        part = grb.split_by_degree(graph, 3, name)
        assert len(part.test) == 40
        assert ranked[first] <= degrees[part.test].min() <= degrees[part.test].max() <= ranked[last]
        assert set(part.test) < set(split.test)
        assert np.array_equal(part.train, split.train)
    assert (len(split.train), len(split.val), len(split.test)) == (240, 40, 120)
    assert len({*split.train, *split.val, *split.test}) == 400
    assert not np.array_equal(split.test, grb.split_by_degree(graph, 4).test)


def test_unlabelled_nodes_are_in_no_part(graph):
    split = grb.split_by_degree(graph.with_labels_of(np.arange(100)))
    assert {*split.train, *split.val, *split.test} == set(range(100))
    with pytest.raises(gatecrash.InputError, match="at least 10 labelled"):
        grb.split_by_degree(graph.with_labels_of(np.arange(9)))


def test_a_folder_in_grbs_layout_keeps_its_split(graph, tmp_path):
    adjacency = scipy.sparse.csr_array((np.ones(graph.edge_index.shape[1]), tuple(graph.edge_index.numpy())))
    scipy.sparse.save_npz(tmp_path / "adj.npz", adjacency)
    np.savez(tmp_path / "features.npz", data=graph.x)
    np.savez(tmp_path / "labels.npz", data=graph.y)
    np.savez(tmp_path / "index.npz", index_train=[0, 1], index_val=[2], index_test=[3, 4, 5], index_test_hard=[5, 3])
    hard = gatecrash.load(tmp_path, protocol="grb-hard")
    assert (hard.train.tolist(), hard.test.tolist()) == ([0, 1], [3, 5])
    assert "without GRB's arctan" not in " ".join(hard.notes)
    assert gatecrash.load(tmp_path, protocol="grb").test.tolist() == [3, 4, 5]
    with pytest.raises(gatecrash.InputError, match="lacks index_test_easy"):
        gatecrash.load(tmp_path, protocol="grb-easy")


def test_the_threat_counts_edges_for_each_node(graph):
    assert grb.threat(graph, 6, 20) == gatecrash.Threat(6, 120, 20, "box", directed=False)
    assert grb.threat(graph) == gatecrash.Threat(4, 20, 5, "box", directed=False)


@pytest.mark.parametrize("inductive", [False, True])
def test_a_built_in_model_does_not_undo_the_scaling(inductive, graph):
    assert not gatecrash.train(
        "gcn", grb.scale_features(graph), epochs=1, inductive=inductive
    ).architecture.standardised
