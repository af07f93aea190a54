"""Seeding reaches a GPU's generator too. A stand-in holds the state that CUDA would."""

import pytest
import torch

from gatecrash.core.runtime.seeds import stream, torch_seeded
from gatecrash.models.adapter.interception import Interception, globally_seeded


@pytest.fixture
def gpus(monkeypatch):
    states = ["first", "second"]
    for name, function in {
        "device_count": lambda: len(states),
        "get_rng_state": states.__getitem__,
        "set_rng_state": lambda state, device: states.__setitem__(device, state),
        "manual_seed_all": lambda seed: states.__setitem__(slice(None), [seed] * 2),
    }.items():
        monkeypatch.setattr(torch.cuda, name, function)
    return states


@pytest.mark.parametrize("is_started", [True, False])
@pytest.mark.parametrize("seeded", [lambda: torch_seeded(stream(0, "test")), lambda: globally_seeded(3)])
def test_gpus_in_use_are_seeded_and_given_back(gpus, monkeypatch, seeded, is_started):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: is_started)
    with seeded():
        assert gpus == ([torch.initial_seed()] * 2 if is_started else ["first", "second"])
        with Interception(draw=1):
            torch.rand(1)
        assert gpus == ([torch.initial_seed()] * 2 if is_started else ["first", "second"])
    assert gpus == ["first", "second"]
