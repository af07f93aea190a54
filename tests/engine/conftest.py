import pytest

from gatecrash.engine.executor import plan
from gatecrash.engine.executor.edges import EdgeLists


@pytest.fixture
def corrections(monkeypatch):
    """Every sum that can be corrected by its change is, however small the graph. It lists the edges of each."""
    found, walk = [], EdgeLists.old_edges_from
    monkeypatch.setattr(plan, "LEAST_CORRECTED_EDGES", 1)
    monkeypatch.setattr(plan, "CORRECTION_COST", 0)
    monkeypatch.setattr(EdgeLists, "old_edges_from", lambda *given: found.append(walk(*given)) or found[-1])
    return found
