"""Copies of a graph share what is known about it, and never what no longer holds."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import gatecrash
from gatecrash.core import arrays
from gatecrash.core.graph.adjacency import Adjacency
from gatecrash.core.graph.feature_profile import FeatureProfile


def test_copies_share_what_either_works_out():
    graph = gatecrash.generate(60, 150, 10, 3)
    copy = graph.with_labels_of(graph.train).with_classes(5)
    assert copy.incoming is graph.incoming
    assert copy.feature_profile is graph.feature_profile
    assert graph.with_classes(5).fingerprint is graph.fingerprint != copy.fingerprint


def test_a_replaced_tensor_is_checked_and_measured_again(graph):
    assert (graph.feature_range, graph.is_symmetric, max(graph.feature_profile.upper)) == ((0, 1), True, 1)
    doubled, fewer = replace(graph, x=graph.x * 2), replace(graph, edge_index=graph.edge_index[:, 1:])
    assert (doubled.feature_range, max(doubled.feature_profile.upper), fewer.is_symmetric) == ((0, 2), 2, False)
    longer = replace(graph, x=graph.x.repeat(2, 1), y=graph.y.repeat(2))
    assert (len(longer.degrees), len(graph.degrees)) == (2 * graph.num_nodes, graph.num_nodes)
    with pytest.raises(gatecrash.InputError, match="edge_index names node"):
        replace(graph, x=graph.x[:5], y=graph.y[:5])


def test_tidy_edges_give_the_lists_that_sorting_would(graph):
    source, target = graph.edge_index.numpy()
    expected = Adjacency.from_pairs(target, source, graph.num_nodes)
    assert np.array_equal(graph.incoming.pointers, expected.pointers)
    assert np.array_equal(graph.incoming.neighbours, expected.neighbours)


def test_the_profile_does_not_depend_on_the_blocks(graph, monkeypatch):
    one_hot = torch.eye(3)[graph.y]
    spoilt = torch.cat([one_hot[:-1], torch.tensor([[0.25, 0.75, 0]])])
    matrices = [torch.cat([graph.x, one_hot], 1), one_hot, spoilt]
    whole = [FeatureProfile.of(x) for x in matrices]
    assert [(each.shares, each.equal_shares) for each in whole] == [(False, False), (True, True), (True, False)]
    monkeypatch.setattr(arrays, "VALUES_PER_BLOCK", 200)
    assert [FeatureProfile.of(x) for x in matrices] == whole
