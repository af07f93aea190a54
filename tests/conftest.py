import pytest
from hypothesis import settings

import gatecrash
from gatecrash.data.generated import generate

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def graph():
    return generate(nodes=400, edges=900, features=60, classes=3)


@pytest.fixture(scope="session")
def model(graph):
    return gatecrash.train("gcn", graph, hidden=16, epochs=80)
