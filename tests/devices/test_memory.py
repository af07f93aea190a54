import duckdb
import numpy as np
import pytest
import torch
from support import UserStyle, awkward_graph, randomised

import gatecrash
from gatecrash.core.runtime.memory import explaining_memory
from gatecrash.data.reading import reading
from gatecrash.engine import choice
from gatecrash.engine.traced import TracedEngine

GRAPH = awkward_graph(0)


def fill_torch(*_):
    torch.empty(2**60, dtype=torch.uint8)


def fill_numpy():
    np.empty(2**60, dtype=np.uint8)


def fill_duckdb():
    duckdb.connect(config={"memory_limit": "2MB", "temp_directory": ""}).execute(
        "SELECT list(i) FROM range(9e6::INT) t(i)"
    )


def fill_gpu():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


@pytest.mark.parametrize(
    ("fill", "advice"),
    [(fill_torch, "TMPDIR"), (fill_numpy, "TMPDIR"), (fill_duckdb, "gatecrash convert"), (fill_gpu, "--device cpu")],
)
def test_the_message_says_what_to_change_even_behind_another_error(fill, advice, tmp_path):
    with pytest.raises(gatecrash.OutOfMemoryError, match=advice), explaining_memory():
        fill()
    with pytest.raises(gatecrash.OutOfMemoryError, match=advice), explaining_memory(), reading(tmp_path):
        fill()


def test_other_errors_pass():
    with pytest.raises(RuntimeError, match="size"), explaining_memory():
        torch.ones(2) + torch.ones(3)


@pytest.mark.parametrize("place", [(choice, "trace"), (TracedEngine, "wire")])
def test_the_engine_does_not_go_on_to_a_larger_way(monkeypatch, place):
    monkeypatch.setattr(*place, fill_torch)
    with pytest.raises(gatecrash.OutOfMemoryError):
        gatecrash.audit(randomised(UserStyle, 0), GRAPH, goal=gatecrash.Goal([1]), access="white-box", attacks="random")


def test_it_is_not_taken_for_a_model_without_a_gradient():
    class Hungry(UserStyle):
        def forward(self, x, edge_index):
            return fill_torch() if x.requires_grad else super().forward(x, edge_index)

    with pytest.raises(gatecrash.OutOfMemoryError):
        gatecrash.audit(randomised(Hungry, 0), GRAPH, goal=gatecrash.Goal([1]), attacks="random")
