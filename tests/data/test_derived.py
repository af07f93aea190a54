"""Columns that were computed from the graph, by dense matrices, are found."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import gatecrash
from gatecrash.data.derived import derived_features

GRAPH = gatecrash.generate(nodes=600, edges=1800, features=3, classes=2, binary=False, train=0.5)
EYE, X = np.eye(600), GRAPH.x[:, 1].double().numpy()
A = np.zeros((600, 600))
A[tuple(GRAPH.edge_index.numpy())] = 1
KNOWN = np.isin(np.arange(600), GRAPH.train)
FRAUD = KNOWN * GRAPH.y.numpy()
WITHIN = np.sign(A @ A + A) * (1 - EYE)
ONWARD = A @ A * (1 - EYE)


def mean(matrix):
    return matrix / matrix.sum(1, keepdims=True).clip(1)


def normalised(matrix):
    scale = matrix.sum(1).clip(1) ** -0.5
    return scale[:, None] * matrix * scale


def share(matrix, fill=0.0):
    return np.where(matrix @ KNOWN > 0, matrix @ FRAUD / (matrix @ KNOWN).clip(1), fill)


COLUMNS = {
    "normalised sum": [normalised(A) @ X, normalised(A + EYE) @ X],
    "shared-out sum": [mean(A).T @ X],
    "two-hop normalised sum": [normalised(each) @ normalised(each) @ X for each in (A, A + EYE)],
    "two-hop mean": [mean(A) @ mean(A) @ X, mean(A + EYE) @ mean(A + EYE) @ X, mean(WITHIN) @ X, mean(ONWARD) @ X],
    "two-hop sum": [A @ A @ X, WITHIN * (1 - A) @ X],
    "two-hop count": [WITHIN.sum(1)],
    "deviation": [np.sqrt((mean(A) @ X**2 - (mean(A) @ X) ** 2).clip(0)).round(5)],
    "gap to the neighbours' mean": [X - mean(A) @ X],
    "of training nodes of class": [A @ FRAUD >= 2, ONWARD @ FRAUD > 9, share(A) > 0.4],
    "mean of the degree": [mean(A) @ A.sum(1)],
    "count of training nodes of class": [np.log1p(A @ FRAUD), ONWARD @ FRAUD],
    "share of training nodes of class": [
        mean(A) @ FRAUD,
        share(A),
        share(A, fill=0.3),
        share(ONWARD, fill=-1),
        (A @ FRAUD + 1) / (A @ KNOWN + 5),
    ],
    "maximum of training nodes of class": [np.sign(A @ FRAUD)],
    "share of labelled nodes of class": [mean(A) @ GRAPH.y.numpy()],
}


def with_column(graph, values):
    return replace(graph, x=torch.cat([graph.x, torch.tensor(values, dtype=graph.x.dtype)[:, None]], 1))


@pytest.mark.parametrize(("words", "column"), [(words, each) for words, some in COLUMNS.items() for each in some])
def test_it_is_found_and_named(words, column):
    found = derived_features(with_column(GRAPH, column))
    assert list(found) == [3]
    assert words in found[3][0]


def test_a_count_of_very_rare_frauds_is_found():
    graph = gatecrash.generate(nodes=6000, edges=9000, features=3, classes=2, binary=False, train=0.5)
    graph = replace(graph, y=(torch.arange(6000) % 100 == 0).long())
    is_known_fraud = (np.isin(np.arange(6000), graph.train) * graph.y.numpy())[graph.edge_index[0]]
    counts = np.bincount(graph.edge_index[1], is_known_fraud, 6000)
    assert (counts > 0).mean() < 0.03
    assert list(derived_features(with_column(graph, counts))) == [3]


@pytest.mark.parametrize("homophily", [0.5, 0.95, 1.0])
def test_a_column_that_tells_a_nodes_own_class_is_not(homophily):
    graph = gatecrash.generate(nodes=600, edges=3000, features=3, classes=2, binary=False, homophily=homophily)
    noise = np.random.default_rng(0).normal(size=600)
    assert derived_features(with_column(with_column(graph, graph.y.numpy()), graph.y.numpy() + noise / 10)) == {}
