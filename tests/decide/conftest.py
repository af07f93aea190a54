from dataclasses import replace

import pytest

from gatecrash.attacks import ATTACKS, Coverage
from gatecrash.evaluate.audit.effort import EFFORTS


@pytest.fixture(autouse=True)
def _short_suite(short_planning, short_side_work, shared_training, no_manners, no_scouts, monkeypatch):
    monkeypatch.setitem(ATTACKS, "coverage", Coverage(("gcn-early",), rounds=1, steps=4))
    brief = replace(EFFORTS["standard"], queries=20, restarts=1, most_restarts=1, baseline_share=0)
    monkeypatch.setitem(EFFORTS, "standard", brief)
    monkeypatch.setitem(EFFORTS, "quick", replace(EFFORTS["quick"], queries=12, restarts=1, most_restarts=1))
