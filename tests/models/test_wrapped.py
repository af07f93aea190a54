"""Models that are compiled or parallel, or that hold what cannot be copied, are audited and left as they were."""

import copy
import inspect
import socket
import sys
import threading

import numpy as np
import pytest
import torch
from support import CLASSES, FEATURES, Chain, awkward_graph, random_injection, randomised
from torch import nn
from torch_geometric.nn import GCNConv, SAGEConv

from gatecrash import Pipeline, Trusted
from gatecrash.engine import build_engine
from gatecrash.models.adapter.classifier import as_classifier

GRAPH = awkward_graph(0)
INJECTION = random_injection(GRAPH, 0, 3, 9)


class Net(Chain):
    def __init__(self):
        super().__init__(GCNConv(FEATURES, 5), SAGEConv(5, CLASSES))
        self.norm = nn.BatchNorm1d(FEATURES)

    def forward(self, x, edge_index):
        return super().forward(self.norm(x), edge_index)


def never(*_):
    raise AssertionError("Nothing is to be compiled.")


def compiled(part):
    return torch.compile(part, backend=never)


def in_part(wrap):
    def change(model):
        model.layers[0], model.norm = wrap(model.layers[0]), wrap(model.norm)
        return model

    return change


def with_compiled_method(model):
    model.forward = compiled(model.forward)
    return model


def holding(make):
    def change(model):
        model.layers[0].kept = {"deep": [make(model)]}
        return model

    return change


class Unpicklable(nn.Sequential):
    def __getstate__(self):
        raise TypeError("It cannot be pickled.")


def with_unpicklable_part(model):
    model.norm = Unpicklable(model.norm)
    return model


CHANGES = {
    "compiled": compiled,
    "compiled in place": lambda model: model.compile(backend=never) or model,
    "compiled parts": in_part(compiled),
    "a compiled method": with_compiled_method,
    "a compiled transform": lambda model: Pipeline(
        compiled(model), compiled(lambda data: data.update({"z": data.x + 1}))
    ),
    "parallel": lambda model: compiled(nn.DataParallel(model)),
    "parallel parts": in_part(nn.DataParallel),
    "a signature": holding(lambda model: inspect.signature(model.forward).parameters),
    "locks": holding(lambda _: (threading.Lock(), threading.Condition())),
    "an open file": holding(lambda _: sys.__stderr__),
    "a generator": holding(lambda _: (number for number in range(3))),
    "activations": holding(lambda model: [2 * weight for weight in model.parameters()]),
    "a part that refuses": with_unpicklable_part,
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_it_is_audited_as_the_plain_model_and_left_as_it_was(change):
    plain, attacked = randomised(Net, 0), INJECTION.apply(GRAPH)
    given = change(copy.deepcopy(plain)).train()
    before = copy.deepcopy(given.state_dict())
    engine = build_engine(given, GRAPH, np.arange(60))
    torch.testing.assert_close(engine.scores(INJECTION), plain(attacked.x, attacked.edge_index)[:60].detach())
    assert engine.way == "traced"
    torch.testing.assert_close(given.state_dict(), before)
    assert all(module.training for module in given.modules())
    assert all(weight.requires_grad for weight in given.parameters())


@pytest.mark.parametrize("wrap", [compiled, nn.DataParallel])
def test_a_wrapper_hides_no_hook_and_no_rule(wrap):
    plain = randomised(Net, 0)
    (hooked := wrap(plain)).register_forward_hook(lambda _, __, output: -output)
    assert as_classifier(hooked, GRAPH)(GRAPH.x, GRAPH.edge_index).equal(-plain(GRAPH.x, GRAPH.edge_index))
    assert as_classifier(wrap(Trusted(wrap(plain), torch.ones(60, dtype=torch.bool))), GRAPH).name == "Trusted Net"


def test_a_hook_on_a_linear_layer_is_copied_too():
    model = randomised(Net, 0)
    model.layers[0].lin.register_forward_hook(lambda _, __, output: -output)
    assert as_classifier(model, GRAPH)(GRAPH.x, GRAPH.edge_index).equal(model(GRAPH.x, GRAPH.edge_index))


def test_a_distributed_model_is_audited_without_its_group(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        plain = randomised(Net, 0)
        given = in_part(nn.parallel.DistributedDataParallel)(copy.deepcopy(plain))
    finally:
        torch.distributed.destroy_process_group()
    assert as_classifier(given, GRAPH)(GRAPH.x, GRAPH.edge_index).equal(plain(GRAPH.x, GRAPH.edge_index))
