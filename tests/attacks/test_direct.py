"""Links straight to the targets."""

import numpy as np
import pytest

import gatecrash
from gatecrash import Goal, Threat
from gatecrash.attacks.query.direct import Direct


def attacked(model, graph, threat, goal=None):
    """The judge refuses an injection that breaks the threat."""
    attack = Direct(rounds=2, steps=3)
    return gatecrash.audit(model, graph, threat, goal=goal, access="white-box", attacks=[attack]).runs[0]


@pytest.mark.parametrize(
    "limits", [{"max_degree": 6}, {"max_received": 1}, {"stealth": True}, {"features": "copies"}], ids=str
)
def test_it_keeps_to_the_threat_with_more_edges_than_targets(graph, model, limits):
    targets = graph.test[:30]
    run = attacked(model, graph, Threat(10, 60, **limits), Goal(targets, to=0))
    assert run.injection.num_edges
    assert np.isin(run.injection.edges[1], targets).all()


def test_it_adds_no_link_where_no_target_takes_one(graph, model):
    assert not attacked(model, graph, Threat(5, 10, link_targets=False)).injection.num_edges
