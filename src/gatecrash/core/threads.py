"""How many threads the work gets. They wait for each other, so on a shared machine each one more is a risk."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

import joblib
import torch
from threadpoolctl import threadpool_limits

from gatecrash.core.graph.graph import Graph

LEAST_SHARED_WORK = 2**24
"""Feature values, with each edge counted as a hidden layer's message."""
VALUES_PER_EDGE = 64

_is_chosen: ContextVar[bool] = ContextVar("threads are chosen", default=False)


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before, token = torch.get_num_threads(), _is_chosen.set(True)
    try:
        with threadpool_limits(count) if count != before else nullcontext():
            torch.set_num_threads(count)
            yield
    finally:
        torch.set_num_threads(before)
        _is_chosen.reset(token)


def threads_for(graph: Graph) -> AbstractContextManager[None]:
    """One for a small graph, and no more than a container's quota for a large one, unless the user has chosen."""
    if _is_chosen.get() or os.environ.get("OMP_NUM_THREADS"):
        return nullcontext()
    is_small = graph.x.numel() + VALUES_PER_EDGE * graph.edge_index.shape[1] < LEAST_SHARED_WORK
    return using_threads(1 if is_small else min(torch.get_num_threads(), joblib.cpu_count()))
