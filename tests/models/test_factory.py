import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch

from gatecrash import InputError
from gatecrash.cli.model_options import obtain_model

SOURCE = """
from torch import nn
def fixed(): return nn.Linear(60, 3)
def sized(features, classes, bias=True): return nn.Linear(features, classes, bias)
def nothing(): pass
def parallel(): return nn.DataParallel(fixed())
def in_parts(): return nn.ModuleDict({"a": parallel(), "b": fixed()})
def own_module(): return nn.ModuleDict({"a": fixed(), "module": nn.ModuleDict({"a": fixed()})})
"""
WEIGHTS = {"weight": torch.ones(3, 60), "bias": torch.arange(3.0)}


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "my_nets.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    safetensors.torch.save_file(WEIGHTS, "w.safetensors")
    for name, content in {"w": WEIGHTS, "run": {"epoch": 3, "state_dict": WEIGHTS}, "trap": Trap(), "few": {}}.items():
        torch.save(content, f"{name}.pt")
    yield
    sys.modules.pop("my_nets", None)


@pytest.mark.parametrize("weights", ["w.safetensors", "w.pt", "run.pt"])
@pytest.mark.parametrize("factory", ["fixed", "sized"])
def test_a_factory_in_the_current_folder_gets_its_weights(graph, factory, weights):
    torch.testing.assert_close(obtain_model(f"my_nets:{factory}", graph, 0, Path(weights)).state_dict(), WEIGHTS)


@pytest.mark.parametrize(
    ("name", "weights", "why"),
    [
        ("absent:fixed", "w.pt", "No module named 'absent'"),
        ("my_nets:absent", "w.pt", "no attribute 'absent'"),
        ("my_nets:nothing", "w.pt", "not NoneType"),
        ("my_nets:fixed", "few.pt", "Missing key"),
        ("my_nets:fixed", "absent.pt", "Cannot read"),
        ("my_nets:fixed", "trap.pt", "could run code"),
        ("gcn", "w.pt", "--weights goes with"),
    ],
)
def test_bad_input_is_refused_and_runs_no_code(graph, name, weights, why):
    with pytest.raises(InputError, match=why):
        obtain_model(name, graph, 0, Path(weights))
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("factory", "prefixes"),
    [
        ("fixed", ["module."]),
        ("fixed", ["_orig_mod.module."]),
        ("fixed", ["model._orig_mod."]),
        ("parallel", [""]),
        ("in_parts", ["a.", "b._orig_mod."]),
        ("own_module", ["module.a.", "module.module.a."]),
    ],
)
def test_weights_fit_however_the_saved_model_was_wrapped(graph, factory, prefixes):
    state = {prefix + key: value + n for n, prefix in enumerate(prefixes) for key, value in WEIGHTS.items()}
    torch.save(state, "wrapped.pt")
    model = obtain_model(f"my_nets:{factory}", graph, 0, Path("wrapped.pt"))
    torch.testing.assert_close(list(model.state_dict().values()), list(state.values()))


def test_two_weights_are_never_taken_for_one(graph):
    torch.save(WEIGHTS | {"module.bias": torch.zeros(3)}, "twice.pt")
    with pytest.raises(InputError, match=r"Unexpected key.*module\.bias"):
        obtain_model("my_nets:fixed", graph, 0, Path("twice.pt"))
