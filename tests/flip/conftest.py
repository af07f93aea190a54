import numpy as np
import pytest

from gatecrash.attacks.flip import FlipProblem, local_search
from gatecrash.attacks.flip.problem import Pairs
from gatecrash.engine import build_engine


@pytest.fixture
def few_restarts(monkeypatch):
    """A budget of few edges gets no more restarts than any other."""
    monkeypatch.setattr(local_search, "USUAL_EDGES", 1)


@pytest.fixture(scope="session")
def problem_of():
    """Makes a white-box problem. Each node is to move `shift` classes on, or to any class if that is None."""

    def make(model, graph, threat, nodes, shift=1):
        engine = build_engine(model, graph, np.arange(graph.num_nodes))
        current = engine.clean[nodes].argmax(1).numpy()
        to = np.full_like(current, -1) if shift is None else (current + shift) % graph.num_classes
        return FlipProblem("white-box", engine, graph, threat.on(graph), Pairs(nodes, current, to))

    return make
