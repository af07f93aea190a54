"""The domain of real rows."""

import numpy as np
import pytest
import torch

from gatecrash import Graph, InputError, Threat
from gatecrash.core.threat.domains import copies

X = torch.from_numpy(np.random.default_rng(0).normal(size=(300, 5))).float()
GRAPH = Graph(X, torch.tensor([[0, 1], [1, 0]]), torch.arange(300) % 2)


def domain(**limits):
    return Threat(features="copies", **limits).on(GRAPH).domain


@pytest.mark.parametrize("pool", [20, 300])
def test_every_real_row_is_valid_and_no_other_whatever_the_pool(monkeypatch, pool):
    monkeypatch.setattr(copies, "MOST_POOL", pool)
    monkeypatch.setattr(copies, "LEAST_POOL", pool)
    rows = domain()
    assert rows.allows(X).all()
    assert not rows.allows(X.nextafter(torch.zeros(()))).any()
    assert not rows.allows(torch.cat([X[:-1, :2], X[1:, 2:]], 1)).any()
    assert len(rows.sample(2000, np.random.default_rng(0)).unique(dim=0)) <= pool


def test_projections_are_the_best_and_the_nearest_real_row():
    points = torch.from_numpy(np.random.default_rng(1).normal(size=(30, 5))).float()
    assert domain().project(points, points).equal(X[(points @ X.T).argmax(1)])
    assert domain().nearest(points).equal(X[torch.cdist(points, X).argmin(1)])


def test_limits_choose_among_the_rows_and_change_none():
    rows = domain(bounds={0: (1, None)})
    assert rows.allows(X).equal(X[:, 0] >= 1)
    assert rows.allows(rows.project(-X[:20], -X[:20])).all()
    with pytest.raises(InputError, match="no real row does"):
        domain(fixed={0: 0.123})
