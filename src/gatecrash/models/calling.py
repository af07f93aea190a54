"""The ways in which a model's `forward` takes a graph."""

import inspect
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from gatecrash.core.errors import InputError
from gatecrash.core.graph import Graph
from gatecrash.core.injection import FakeEdge, extended, fake_edge_values
from gatecrash.models.pruning import unwrapped

WORDS = {"edge_weight": "weights", "edge_attr": "attributes"}


@dataclass(frozen=True, eq=False)
class Call:
    """`edge_values` maps an argument to its entries for the real edges, followed by one for any fake edge."""

    takes: Literal["tensors", "data", "features"]
    edge_values: dict[str, Tensor] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __call__(self, model: nn.Module, x: Tensor, edge_index: Tensor, edges: Tensor | None = None) -> Any:
        """`edges` numbers each edge as the graph does; numbers past the last are fake. By default they count up."""
        given = {}
        for name, values in self.edge_values.items():
            edges = torch.arange(edge_index.shape[1], device=edge_index.device) if edges is None else edges
            chosen = values[edges.clamp(max=len(values) - 1)]
            given[name] = chosen.to(x.dtype) if chosen.is_floating_point() else chosen
        if self.takes == "data":
            return model(Data(x=x, edge_index=edge_index, **given))
        return model(x) if self.takes == "features" else model(x, edge_index, **given)


def possible_calls(model: nn.Module, graph: Graph, fake_edge: FakeEdge) -> list[Call]:
    """The calls that the signature of `forward` allows, likeliest first."""
    fake = fake_edge_values(graph, fake_edge)
    values = {name: extended(graph.edge_values[name], row, 1) for name, row in fake.items()}
    unused = tuple(f"The graph's edges have {WORDS[name]}, but the model is not given them." for name in values)
    plain, data = Call("tensors", notes=unused), Call("data", values, tuple(_given(*pair) for pair in fake.items()))
    parameters = inspect.signature(unwrapped(model).forward).parameters.values()
    is_required = {p.name: p.default is p.empty for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    if not is_required:
        return [plain, data]
    if len(is_required) == 1:
        calls = [data, Call("features", notes=unused)]
        return [*(calls[::-1] if "x" in is_required else calls), plain]

    given, notes = {}, []
    for name, required in list(is_required.items())[2:]:
        source = _source(name, required, values)
        if source is not None:
            is_weight = "weight" in name and values[source][0].numel() == 1
            given[name] = values[source].flatten() if is_weight else values[source]
            notes.append(_given(source, fake[source]))
        elif required and "weight" in name and not values:
            given[name] = torch.ones(graph.edge_index.shape[1] + 1)
            notes.append("The model needs edge weights and the graph has none, so every edge has the weight 1.")
        elif required:
            raise InputError(f"The model's forward needs `{name}`, and the graph has no edge values to give for it.")
    calls = [Call("tensors", given, tuple(notes))] if given else []
    return [*calls, plain, *([data] if sum(is_required.values()) == 1 else [])]


def _source(argument: str, required: bool, values: dict[str, Tensor]) -> str | None:
    """The graph's field for an argument: the one that it is named after or, if it must have one, either."""
    named = "edge_weight" if "weight" in argument else "edge_attr" if "attr" in argument else None
    if named in values:
        return named
    return next(iter(values), None) if required and argument != "batch" else None


def _given(name: str, row: Tensor) -> str:
    shown = ", ".join(f"{value:g}" for value in row.flatten()[:8].tolist()) + (", ..." if row.numel() > 8 else "")
    return f"The model is given the edges' {WORDS[name]}. Fake edges take {shown}."
