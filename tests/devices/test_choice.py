import pytest
import torch

import gatecrash
from gatecrash import InputError
from gatecrash.core.runtime import devices
from gatecrash.core.runtime.devices import CPU, current_device, using_device


def chosen(name):
    with using_device(name):
        return current_device()


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(devices, "_started_gpu", lambda number: torch.device("cuda", number or 0))


def test_without_a_gpu_auto_is_the_cpu_and_cuda_is_refused(monkeypatch, graph, model):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert chosen("auto") == chosen(CPU) == CPU
    with pytest.raises(InputError, match="cuda cannot be used: this PyTorch"):
        gatecrash.train("gcn", graph, device="cuda")
    with pytest.raises(InputError, match="Unknown device 'gpu'"):
        gatecrash.audit(model, graph, device="gpu")


def test_a_gpu_is_chosen_for_the_call_alone(two_gpus):
    assert [str(chosen(name)) for name in ("auto", "cuda", "cuda:1", "cpu")] == ["cuda:0", "cuda:0", "cuda:1", "cpu"]
    assert current_device() == CPU
    with pytest.raises(InputError, match="the last GPU is cuda:1"):
        chosen("cuda:2")


def test_auto_passes_over_a_gpu_that_does_not_work(two_gpus, monkeypatch):
    def fail(_):
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(devices, "_started_gpu", fail)
    assert chosen("auto") == CPU
    with pytest.raises(InputError, match="no kernel image"):
        chosen("cuda")
