"""Which calls may suit a model's `forward`, going by its arguments."""

import re
from dataclasses import replace

import torch
from torch import Tensor, nn

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.types import Types
from gatecrash.core.graph.unflattening import node_codes, relation_codes
from gatecrash.core.runtime.signatures import signature_of
from gatecrash.core.threat.edge_values import FakeEdge, fake_edge_values
from gatecrash.models.adapter import labels
from gatecrash.models.adapter import refusals as adapters
from gatecrash.models.adapter.call import Call
from gatecrash.models.adapter.pipeline import Pipeline
from gatecrash.models.adapter.signature import declaring
from gatecrash.models.zoo.builtin import BuiltinModel
from gatecrash.models.zoo.pruning import unwrapped

WORDS = {"edge_weight": "weights", "edge_attr": "attributes"}
ARGUMENTS = {
    "edge_weight": re.compile(r"(edges?_?|e_?)?w|(?!.*(node|class|sample|loss|return|atten|attn)).*weight.*"),
    "edge_attr": re.compile(r"(edges?_?|e_?)(a|feats?|features?)|e|(?!.*node).*attr.*"),
}
MATRIX = re.compile(r"(\w+_)?(adj|laplacian|supports?)\w*|a(_?(hat|norm|tilde))?", re.IGNORECASE)


def possible_calls(model: nn.Module, graph: Graph, fake_edge: FakeEdge) -> list[Call]:
    """The calls that give `forward` all that it asks for and the graph holds, likeliest first."""
    fake = fake_edge_values(graph, fake_edge)
    values = {name: torch.cat([graph.edge_values[name], rows]) for name, rows in fake.items()}
    if (types := graph.types) is None or graph.edge_type is None:
        return _calls_with_tensors(model, graph, values, None)
    relations = torch.cat([graph.edge_type, torch.arange(len(types.relations))])
    inner = unwrapped(model)
    if isinstance(inner, BuiltinModel) and inner.architecture.features == graph.num_features:
        return [Call("tensors", {"edge_type": relations} if inner.encoder else {}, _unused(values))]

    for name in _named(model) if types.is_hetero else ():
        if held := [other for other in graph.other_inputs if _stem(other) == _stem(name.removesuffix("_dict"))]:
            raise adapters.for_typed_input(held[0])
    typed = _calls_by_type(model, types, fake, values | {"edge_type": relations}) if types.labelled is not None else []
    if isinstance(model, Pipeline) and typed:
        return typed
    codes = relation_codes(types)[relations]
    try:
        flat = _calls_with_tensors(model, graph, values, codes)
    except InputError:
        if not typed:
            raise
        flat = []
    return [*typed, *(_in_order(call, graph, types, codes) for call in flat)]


def _in_order(call: Call, graph: Graph, types: Types, codes: Tensor) -> Call:
    """Nodes and edges stay sorted by type if the real ones are, as a `HeteroData`'s become."""

    def is_sorted(real: Tensor) -> bool:
        return types.is_hetero or bool((real.diff() >= 0).all())

    sorts_nodes = len(types.nodes) > 1 and is_sorted(node_codes(types, graph.x))
    sorts_edges = len(types.relations) > 1 and is_sorted(codes[: graph.num_listed])
    name = next((name for name, values in call.edge_values.items() if values is codes and sorts_edges), None)
    return replace(call, types=types, sorts_nodes=sorts_nodes, sorts_edges_by=name)


def _calls_by_type(model: nn.Module, types: Types, fake: dict[str, Tensor], values: dict[str, Tensor]) -> list[Call]:
    """With a `HeteroData`, or with dicts. A model from `to_hetero` takes those under the plain names."""
    notes = tuple(map(_given, fake))
    whole = Call("hetero", values, notes, types=types)
    named = _named(model)
    if isinstance(model, Pipeline) or len(named) == 1:
        return [whole]
    fields = {name: _field_for(name.removesuffix("_dict")) for name in list(named)[2:]}
    if any(_stem(name) == "edgetype" or (named[name] and field not in fake) for name, field in fields.items()):
        return []
    arguments = {name: field for name, field in fields.items() if field is not None and field in fake}
    dicts = Call("dicts", values, notes if arguments else _unused(fake), types=types, arguments=arguments)
    return [dicts, *[whole] * (sum(named.values()) < 2)]


def _calls_with_tensors(
    model: nn.Module, graph: Graph, values: dict[str, Tensor], edge_type: Tensor | None
) -> list[Call]:
    unused, typed = _unused(values), {} if edge_type is None else {"edge_type": edge_type}
    plain, notes = Call("tensors", notes=unused), list(map(_given, values))
    data = Call("data", values | typed, tuple(notes), arguments={"node_type": "node_type"} if typed else {})
    if isinstance(model, Pipeline):
        return [data]
    parameters = signature_of(declaring(model).forward).parameters.values()
    is_required, takes_any = _named(model), any(p.kind == p.VAR_KEYWORD for p in parameters)
    if takes_any and (held := [name for name in graph.other_inputs if name.startswith("edge_")]):
        raise adapters.for_input(held[0], is_held=True)
    # Its `**kwargs` may or may not lead to a layer that takes them.
    offered = [Call("tensors", data.edge_values, data.notes)] if takes_any and data.edge_values else []
    if not is_required:
        return [*offered, plain, data]
    if len(is_required) == 1:
        calls = [data, Call("features", notes=unused)]
        return [*(calls[::-1] if "x" in is_required else calls), plain]
    _check_arguments(is_required, graph)

    given, notes, arguments, flat = {}, [], {}, []
    fields: dict[str, str | None] = dict.fromkeys(is_required)
    for name, required in list(is_required.items())[2:]:
        field = _field_for(name)
        # A required argument takes the other field if its own is missing.
        source = field if field in values else next(iter(values), None) if field and required else None
        if edge_type is not None and _stem(name) == "edgetype":
            given[name] = edge_type
        elif edge_type is not None and re.fullmatch("(nodes?_?|n_?)types?", name):
            arguments[name] = "node_type"
        elif source is not None:
            given[name], fields[name] = values[source], source
            flat += [name] * (field == "edge_weight" and values[source][0].numel() == 1)
            notes.append(_given(source))
        elif required and field and "weight" in name:
            given[name] = torch.ones(graph.num_listed + 1 if edge_type is None else len(edge_type))
            notes.append("The model needs edge weights and the graph has none, so every edge has the weight 1.")
        elif required and field:
            raise InputError(f"The model's forward needs `{name}`, and the graph has no edge values to give for it.")
        elif required:
            raise adapters.for_input(name, is_held=False)
    named = Call("tensors", given, tuple(notes), arguments=arguments, fields=fields, flat=tuple(flat))
    calls = [named] if given or arguments else [*offered, plain]
    return [*calls, *([data] if sum(is_required.values()) == 1 else [])]


def _named(model: nn.Module) -> dict[str, bool]:
    """The arguments of `forward`, and whether each is required."""
    parameters = signature_of(declaring(model).forward).parameters.values()
    return {p.name: p.default is p.empty for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _unused(values: dict[str, Tensor]) -> tuple[str, ...]:
    return tuple(f"The graph's edges have {WORDS[name]}, but the model is not given them." for name in values)


def _check_arguments(is_required: dict[str, bool], graph: Graph) -> None:
    names = list(is_required)
    for place, name in enumerate(names):
        if MATRIX.fullmatch(name) and (place < 2 or is_required[name] or name in graph.other_inputs):
            raise adapters.for_matrix(name)
    held = {_stem(field): field for field in graph.other_inputs}
    if any(labels.is_named(name, is_required[name] or _stem(name) in held) for name in names[1:]):
        offered = (*held, "edgeindex", "edgetype", "nodetype")
        given = [name for name in names if is_required[name] or _field_for(name) or _stem(name) in offered]
        raise labels.for_arguments(is_required, {name: held.get(_stem(name)) for name in given}, graph)
    if names[1] != "edge_index" and ("edge_index" in names or names[1] == "x"):
        raise adapters.for_order([name for name in names if is_required[name] or name == "edge_index"])
    for name in names[1:]:
        if _stem(name) in held:
            raise adapters.for_input(name, is_held=True, field=held[_stem(name)])


def _stem(name: str) -> str:
    """The same for `edge_type`, `edge_types` and `etype`."""
    return re.sub(r"^edges?_?|^e_?(?=type)", "edge", name.lower()).removesuffix("s")


def _field_for(argument: str) -> str | None:
    return next((field for field, names in ARGUMENTS.items() if names.fullmatch(argument)), None)


def _given(name: str) -> str:
    return f"The model is given the edges' {WORDS[name]}."
