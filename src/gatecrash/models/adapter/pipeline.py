"""A model together with the transform that prepares its graph."""

import copy
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from torch_geometric.data import Data, HeteroData

from gatecrash.core.agreement import attempt
from gatecrash.core.errors import InputError, first_line
from gatecrash.core.graph.graph import SPLITS, Graph
from gatecrash.core.runtime.memory import is_out_of_memory
from gatecrash.core.runtime.signatures import signature_of
from gatecrash.models.adapter.estimator import Estimator, is_estimator
from gatecrash.models.adapter.signature import declaring
from gatecrash.models.wrappers import without_wrappers
from gatecrash.models.zoo.builtin import BuiltinModel

Transform = Callable[[Any], Any]
SECOND_CHOICES = {"edge_index": "adj_t", "adj": "adj_t"}
"""PyG's layers take a sparse matrix in the place of the edges."""


class Pipeline(nn.Module):
    """The transform runs again after every injection, so whatever it computes from the graph stays right.

    Audit it on the graph as it is before the transform. The attacker sets only those raw columns.

    Args:
        model: A module, whose arguments are taken from the transformed data by name, or which takes that data itself.
            Or anything with `predict_proba`, which is given the transformed `x`.
        transform: A PyG transform, or any function from a `Data` to a `Data`. It is given no labels or splits. On a
            `HeteroData` it takes one, and `predict_proba` is given the labelled type's `x`.
    """

    def __init__(self, model: Any, transform: Transform | None = None) -> None:
        super().__init__()
        if not (isinstance(model, nn.Module) or is_estimator(model)):
            raise InputError(
                f"A Pipeline's model must be a module or have predict_proba, unlike {type(model).__name__}."
            )
        if not (transform is None or callable(transform)):
            raise InputError(f"transform must be a function from a Data to a Data, not {type(transform).__name__}.")
        self.model: nn.Module = without_wrappers(model) if isinstance(model, nn.Module) else Estimator(model)
        self.transform = transform
        self.training = self.model.training

    @property
    def name(self) -> str:
        inner = self.model.name if isinstance(self.model, Estimator) else type(self.model).__name__
        return f"Pipeline of {self.model.architecture.kind if isinstance(self.model, BuiltinModel) else inner}"

    def forward(self, data: Data | HeteroData, node_type: str | None = None) -> Any:
        """`node_type` is the one to classify."""
        raw, data = data, transformed(data, self.transform)
        if isinstance(data, HeteroData) and isinstance(self.model, Estimator):
            if "x" not in data[node_type]:
                raise InputError(f"The transform leaves the type {node_type!r} no `x` for {self.model.name} to read.")
            return self.model(data[node_type].x)

        def of_own_nodes(rows: Tensor) -> Tensor:
            if isinstance(data, HeteroData) or rows.shape[:1] != (data.num_nodes,):
                return rows
            if isinstance(raw, HeteroData):
                return rows[data.node_type == raw.node_types.index(node_type)] if "node_type" in data else rows
            # A transform may add nodes of its own, as `VirtualNode` does.
            return rows[: len(raw.x)] if len(rows) > len(raw.x) else rows

        return tree_map_only(Tensor, of_own_nodes, self._output(data))

    def _output(self, data: Data | HeteroData) -> Any:
        parameters = signature_of(declaring(self.model).forward).parameters.values()
        named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        required = [each.name for each in named if each.default is each.empty]
        if not named or (len(required) == 1 and _field_for(required[0], data, False) not in data):
            return self.model(data)
        fields = {each.name: _field_for(each.name, data, each.name in required) for each in named}
        read = data.collect if isinstance(data, HeteroData) else data.__getitem__
        leading = (each for each in named[:2] if each.name in required and each.kind != each.KEYWORD_ONLY)
        first = [read(fields.pop(each.name)) for each in leading]
        return self.model(*first, **{name: read(field) for name, field in fields.items() if field in data})


def transformed(data: Any, transform: Transform | None) -> Any:
    """A function that changes the data in place may return nothing."""
    data = copy.copy(data)
    result = None if transform is None else transform(data)
    if not isinstance(result := data if result is None else result, Data | HeteroData):
        raise InputError(f"The transform must return a Data, not {type(result).__name__}.")
    return result


def transformed_graph(graph: Graph, transform: Transform, only_features: bool = False) -> Graph:
    """With the graph's own labels and splits. Unless `only_features`, the transform must leave an `edge_index`."""
    if graph.types is not None:
        raise InputError("On a graph with types, a transform needs a model of your own, not a built-in one.")

    def prepared(x: Tensor) -> Any:
        values = {name: each.clone() for name, each in graph.edge_values.items()}
        return transformed(Data(x=x, edge_index=graph.edge_index.clone(), **values), transform)

    def from_integers() -> Any:
        """As in an audit, unless the transform or a built-in model needs floats."""
        with attempt():
            if graph.integer_features and (data := prepared(graph.x.long())).x.is_floating_point():
                return data
        return None

    try:
        data = from_integers() or prepared(graph.x.clone())
    except Exception as error:
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        raise InputError(f"The transform failed on this graph: {first_line(error)}.") from error
    if only_features:
        return Graph(data.x[: graph.num_nodes].detach(), graph.edge_index, graph.y, class_names=graph.class_names)
    if data.edge_index is None or len(data.x) != graph.num_nodes:
        raise InputError("A built-in model needs a transform that keeps the nodes and leaves an edge_index.")
    parts = {split: getattr(graph, split) for split in SPLITS}
    return Graph(data.x.detach(), data.edge_index, graph.y, **parts, name=graph.name, class_names=graph.class_names)


def _field_for(argument: str, data: Data | HeteroData, is_required: bool) -> str:
    field = "x" if argument == "input" else argument.removesuffix("_dict")
    field = field if field in data else SECOND_CHOICES.get(field, field)
    if is_required and field not in data:
        held = ", ".join(sorted(data.keys()))
        raise InputError(f"The model's forward needs `{argument}`, but the transformed data holds only: {held}.")
    return field
