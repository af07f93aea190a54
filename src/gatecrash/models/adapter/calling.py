"""The ways in which a model's `forward` takes a graph."""

import inspect
import re
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import MASKS, Graph
from gatecrash.core.threat.injection import FakeEdge, extended, fake_edge_values
from gatecrash.models.adapter import refusals as adapters
from gatecrash.models.adapter.pipeline import Pipeline
from gatecrash.models.zoo.pruning import unwrapped

WORDS = {"edge_weight": "weights", "edge_attr": "attributes"}
ARGUMENTS = {
    "edge_weight": re.compile(r"(edges?_?|e_?)?w|(?!.*(node|class|sample|loss|return|atten|attn)).*weight.*"),
    "edge_attr": re.compile(r"(edges?_?|e_?)(a|feats?|features?)|e|(?!.*node).*attr.*"),
}
MATRIX = re.compile(r"(\w+_)?(adj|laplacian|supports?)\w*|a(_?(hat|norm|tilde))?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Call:
    """`edge_values` maps an argument to its entries for the real edges, followed by one for any fake edge.

    `decoys` name fields of a `Data` that hold something unusable, so that a model which reads them fails.
    """

    takes: Literal["tensors", "data", "features"]
    edge_values: dict[str, Tensor] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    decoys: tuple[str, ...] = ()

    def __call__(self, model: nn.Module, x: Tensor, edge_index: Tensor, edges: Tensor | None = None) -> Any:
        """`edges` numbers each edge as the graph does; numbers past the last are fake. By default they count up."""
        given = {}
        for name, values in self.edge_values.items():
            edges = torch.arange(edge_index.shape[1], device=edge_index.device) if edges is None else edges
            chosen = values[edges.clamp(max=len(values) - 1)]
            given[name] = chosen.to(x.dtype) if chosen.is_floating_point() else chosen
        if self.takes == "data":
            return model(Data(x=x, edge_index=edge_index, **given, **dict.fromkeys(self.decoys, object())))
        return model(x) if self.takes == "features" else model(x, edge_index, **given)


def possible_calls(model: nn.Module, graph: Graph, fake_edge: FakeEdge) -> list[Call]:
    """The calls that give `forward` all that it asks for and the graph holds, likeliest first."""
    fake = fake_edge_values(graph, fake_edge)
    values = {name: extended(graph.edge_values[name], row, 1) for name, row in fake.items()}
    unused = tuple(f"The graph's edges have {WORDS[name]}, but the model is not given them." for name in values)
    plain, data = Call("tensors", notes=unused), Call("data", values, tuple(_given(*pair) for pair in fake.items()))
    if isinstance(model, Pipeline):
        return [data]
    parameters = inspect.signature(_declaring(model).forward).parameters.values()
    is_required = {p.name: p.default is p.empty for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters)
    if takes_any and (held := [name for name in graph.other_inputs if name.startswith("edge_")]):
        raise adapters.for_input(held[0], is_held=True)
    # Its `**kwargs` may or may not lead to a layer that takes them.
    offered = [Call("tensors", values, data.notes)] if takes_any and values else []
    if not is_required:
        return [*offered, plain, data]
    if len(is_required) == 1:
        calls = [data, Call("features", notes=unused)]
        return [*(calls[::-1] if "x" in is_required else calls), plain]
    _check_arguments(is_required, graph)

    given, notes = {}, []
    for name, required in list(is_required.items())[2:]:
        field = _field_for(name)
        # A required argument takes the other field if its own is missing.
        source = field if field in values else next(iter(values), None) if field and required else None
        if source is not None:
            is_weight = field == "edge_weight" and values[source][0].numel() == 1
            given[name] = values[source].flatten() if is_weight else values[source]
            notes.append(_given(source, fake[source]))
        elif required and field and "weight" in name:
            given[name] = torch.ones(graph.edge_index.shape[1] + 1)
            notes.append("The model needs edge weights and the graph has none, so every edge has the weight 1.")
        elif required and field:
            raise InputError(f"The model's forward needs `{name}`, and the graph has no edge values to give for it.")
        elif required:
            raise adapters.for_input(name, is_held=False)
    calls = [Call("tensors", given, tuple(notes))] if given else [*offered, plain]
    return [*calls, *([data] if sum(is_required.values()) == 1 else [])]


def _declaring(model: nn.Module) -> nn.Module:
    """The module whose `forward` names the arguments, inside any wrapper that passes them on."""
    model = unwrapped(model)
    parameters, children = inspect.signature(model.forward).parameters.values(), list(model.children())
    passes_on = all(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters)
    return _declaring(children[0]) if passes_on and len(children) == 1 else model


def _check_arguments(is_required: dict[str, bool], graph: Graph) -> None:
    names = list(is_required)
    for place, name in enumerate(names):
        if MATRIX.fullmatch(name) and (place < 2 or is_required[name] or name in graph.other_inputs):
            raise adapters.for_matrix(name)
    if names[1] != "edge_index" and ("edge_index" in names or names[1] == "x"):
        raise adapters.for_order([name for name in names if is_required[name] or name == "edge_index"])
    for name in names[1:]:
        for held in graph.other_inputs:
            if _stem(held) == _stem(name):
                raise adapters.for_input(name, is_held=True, field=held)
        if name in ("y", *MASKS):
            raise adapters.for_labels(name)


def _stem(name: str) -> str:
    """The same for `edge_type`, `edge_types` and `etype`."""
    return re.sub(r"^edges?_?|^e_?(?=type)", "edge", name.lower()).removesuffix("s")


def _field_for(argument: str) -> str | None:
    return next((field for field, names in ARGUMENTS.items() if names.fullmatch(argument)), None)


def _given(name: str, row: Tensor) -> str:
    shown = ", ".join(f"{value:g}" for value in row.flatten()[:8].tolist()) + (", ..." if row.numel() > 8 else "")
    return f"The model is given the edges' {WORDS[name]}. Fake edges take {shown}."
