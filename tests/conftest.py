from dataclasses import replace

import pytest
from hypothesis import settings

import gatecrash
from gatecrash.attacks import ATTACKS, Coverage
from gatecrash.data.generated import generate
from gatecrash.evaluate.audit.effort import EFFORTS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _short_searches():
    """The standard suite, cut to a size that tests can afford. Tests of its strength set their own."""
    with pytest.MonkeyPatch.context() as patch:
        short = replace(EFFORTS["standard"], queries=30, restarts=2, most_restarts=2, most_climbs=1)
        patch.setitem(EFFORTS, "standard", short)
        yield


@pytest.fixture
def token_attacks(monkeypatch):
    """Every stage of the suite still runs, but barely. For tests of what is done with the runs."""
    monkeypatch.setitem(ATTACKS, "coverage", Coverage(("gcn-early",), rounds=1, steps=2))
    monkeypatch.setitem(EFFORTS, "standard", replace(EFFORTS["standard"], queries=10, baseline_share=0.002))


@pytest.fixture(scope="session")
def graph():
    return generate(nodes=400, edges=900, features=60, classes=3)


@pytest.fixture(scope="session")
def model(graph):
    return gatecrash.train("gcn", graph, hidden=16, epochs=80)
