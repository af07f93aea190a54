"""Runs a model under watch, and says why it is not proven local."""

import threading
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from gatecrash.core.errors import first_line
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import CPU
from gatecrash.core.runtime.memory import is_out_of_memory
from gatecrash.defences.proof.counts import len_as_shape
from gatecrash.defences.proof.estimators import require_contract
from gatecrash.defences.proof.example import Example, unused_sizes
from gatecrash.defences.proof.functions import Functions
from gatecrash.defences.proof.known_layers import replace_known_layers, untimed_kernels
from gatecrash.defences.proof.labels import Labels, Rows, UnprovenError, Unsafe
from gatecrash.defences.proof.operators import Operators
from gatecrash.defences.proof.state import KEEPS_STATE, state_of
from gatecrash.engine.trace.program import unfused
from gatecrash.models.adapter.classifier import Classifier
from gatecrash.models.adapter.estimator import Estimator
from gatecrash.models.adapter.runner import Runner

_one_at_a_time = threading.RLock()
"""A run changes `len` and two settings of the libraries for the whole process."""


def why_unproven(model: Classifier, graph: Graph, *, one_way: bool) -> str | None:
    """The first step that is not known to be local, in words that can follow a colon. None is a proof.

    If `one_way`, a node's scores follow from the nodes and edges that lead to it, on any graph that has this one's
    edges. Otherwise they follow from the node's component, on any graph.
    """
    if model.runner.draws:
        return "it draws random numbers, and fake nodes change which of them a real node gets"
    model, labels = model.copy_on(CPU), Labels(one_way)
    sizes, steps, states = unused_sizes(model, graph), [], []
    # Where the input of its last softmax stands for its output, both must be local.
    runners = [model.runner, *[replace(model.runner, unsquashes=False)] * model.runner.unsquashes]
    try:
        for estimator in (each for each in model.modules() if isinstance(each, Estimator)):
            require_contract(estimator)
            labels.estimators.update(map(id, vars(estimator).values()))
        replace_known_layers(model.model)
        # The second run shows what the first left behind, and has other sizes, which no constant equals too.
        for _ in range(2):
            example = Example.of(model, graph, labels, sizes, keeps_edges=one_way)
            steps.append([_follow(model.model, runner, example, labels) for runner in runners])
            states.append(state_of(model.model, labels))
            labels.expire(KEEPS_STATE)
    except UnprovenError as error:
        return str(error)
    finally:
        labels.is_over = True
    if states[0] != states[1]:
        return KEEPS_STATE
    # No watch sees another thread, say. This tests that nothing got past, and can only refuse.
    return None if steps[0] == steps[1] else "its steps or its constants differ between two graphs"


def _follow(model: nn.Module, runner: Runner, example: Example, labels: Labels) -> list[Hashable]:
    operators, watched = Operators(labels), _Watched(model, example, labels)
    try:
        with _one_at_a_time, torch.no_grad(), unfused(), untimed_kernels(), Functions(labels, operators), operators:
            output = runner(watched, example.x, example.edge_index, example.edge_numbers)  # type: ignore[arg-type]
    except Exception as error:
        if is_out_of_memory(error):
            raise
        labels.refuse(
            str(error) if isinstance(error, UnprovenError) else f"it fails on an example graph: {first_line(error)}"
        )
    label = labels[output] if isinstance(output, Tensor) else None
    if labels.refusal is not None or isinstance(label, Unsafe):
        labels.refuse(label if isinstance(label, Unsafe) else "")
    scored = next(iter(example.spaces.values()))
    if not isinstance(label, Rows) or label.layout != (scored, 0, 1) or len(output) != scored.size or label.has_numbers:
        labels.refuse("its output is not known to have a row for each node, in their order")
    return operators.steps


class _Watched:
    """Stands for the model, so that the labels are put on just what it is given."""

    def __init__(self, model: nn.Module, example: Example, labels: Labels) -> None:
        self._model, self._example, self._labels = model, example, labels

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._model)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            args, kwargs = self._example.labelled(self._labels, (args, kwargs))
        with len_as_shape():
            return self._model(*args, **kwargs)
