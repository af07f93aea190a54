import pytest
import torch

from gatecrash.data.named import NAMED


@pytest.mark.parametrize("name", ["audit", "train"])
def test_a_missing_gpu_is_refused_and_cpu_never_asks_for_one(command, monkeypatch, name):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    status, _, errors = command(f"{name} demo --device cuda")
    assert status == 2
    assert "cuda cannot be used" in errors

    monkeypatch.setattr("gatecrash.core.runtime.devices._chosen", lambda name: {"cpu": torch.device("cpu")}[name])
    quick = "--epochs 1" if name == "train" else "--model mlp --attack random --access white-box"
    assert command(f"{name} demo --device cpu {quick}")[0] == 0


@pytest.mark.parametrize("name", ["audit", "inspect"])
def test_running_out_of_memory_is_one_line(command, monkeypatch, name):
    monkeypatch.setitem(NAMED, "demo", lambda: torch.empty(2**60, dtype=torch.uint8))
    status, _, errors = command(f"{name} demo")
    assert status == 2
    assert errors.count("Out of memory") == 1
    assert "gatecrash convert" in " ".join(errors.split())
