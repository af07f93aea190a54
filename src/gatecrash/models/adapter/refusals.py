"""Refusals of a model whose inputs cannot be given to it, each with the code that adapts the model."""

from collections.abc import Sequence

from gatecrash.core.errors import AdapterNeededError, InputError

_HEAD = """\
class Adapted(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

"""
_MATRIX = """\
import gatecrash
import torch_geometric.transforms as T


def Adapted(model):
    # Repeat here what was done to the edges for training.
    return gatecrash.Pipeline(model, T.Compose([T.GCNNorm(), T.ToSparseTensor(layout=torch.sparse_csr)]))
"""
_ORDER = """\
    def forward(self, x, edge_index):
        return self.model({arguments})
"""
_OF_EDGES = """\
    def forward(self, x, edge_index, edge_attr):
        return self.model({arguments})


data.edge_attr = data.{name}
"""
_OF_NODES = """\
    def forward(self, x, edge_index):
        x, {name} = x[:, :width], x[:, width:].reshape(-1, *shape).to(dtype)
        return self.model({arguments})


# If it is made from labels, first blank it for all but the training nodes.
width, shape, dtype = data.x.shape[1], data.{name}.shape[1:], data.{name}.dtype
data.x = torch.cat([data.x, data.{name}.reshape(len(data.x), -1).to(data.x.dtype)], dim=1)
"""
_PART = """\
    def forward(self, *args, **kwargs):
        return self.model(*args, **kwargs){part}
"""
_RAW_SCORE = """\
class Adapted(torch.nn.Module):
    def __init__(self, model, cutoff):
        super().__init__()
        self.model, self.cutoff = model, cutoff

    def forward(self, *args, **kwargs):
        lead = self.model(*args, **kwargs){part}.flatten() - self.cutoff
        return torch.stack([-lead, lead], dim=1) / 2
"""
_ADVICE = "Audit Adapted(model) instead"


def for_matrix(name: str) -> AdapterNeededError:
    return AdapterNeededError(
        f"The model's forward takes `{name}`, and how that matrix was made from the edges is not known. Audit a "
        "Pipeline with the transform that makes it (--transform), or rename the argument to edge_index if that is what "
        "it takes:",
        _MATRIX,
    )


def for_order(names: list[str]) -> AdapterNeededError:
    arguments = ", ".join(name if name == "edge_index" else "x" if name == "x" else "..." for name in names)
    return AdapterNeededError(
        f"The model's forward takes ({', '.join(names)}), but it would be given x and then edge_index. {_ADVICE}:",
        _HEAD + _ORDER.format(arguments=arguments),
    )


def for_parts(parts: Sequence[str]) -> AdapterNeededError:
    return AdapterNeededError(
        f"The model returns several things that may be its scores: {', '.join(parts)}. {_ADVICE}, with the right one:",
        _HEAD + _PART.format(part=parts[0]),
    )


def for_raw_score(lowest: float, highest: float, part: str) -> AdapterNeededError:
    return AdapterNeededError(
        f"The model gives one score for a node, from {lowest:.3g} to {highest:.3g} on this graph. That is no "
        "probability and, being never negative, hardly a logit, so where the second class starts is not known. Audit "
        "Adapted(model, cutoff) without a threshold. If it is a logit after all, the cut-off is 0:",
        _RAW_SCORE.format(part=part),
    )


def for_typed_input(name: str) -> InputError:
    return InputError(
        f"The model reads `{name}`, but it is given only each type's x and ids, and each relation's edge_index, "
        "edge_weight and edge_attr. If it follows from those, audit a Pipeline whose transform computes it. Else make "
        "it a column of x or of edge_attr, where fake nodes and edges get values of their own."
    )


def for_input(name: str, is_held: bool, takes_data: bool = False, field: str | None = None) -> AdapterNeededError:
    """The input travels in `edge_attr` or in `x`, where fake edges and nodes get values of their own."""
    field = field or name
    is_of_edges = "edge" in field or field.startswith(("etype", "rel"))
    given = f"{name}={'edge_attr' if is_of_edges else field}"
    arguments = f"type(data)(x=x, edge_index=edge_index, {given})" if takes_data else f"x, edge_index, {given}"
    code = (_OF_EDGES if is_of_edges else _OF_NODES).format(name=field, arguments=arguments)
    why = f"takes `{name}`, which the graph holds" if is_held else f"needs `{name}`"
    return AdapterNeededError(
        f"The model's forward {why}, but a model is given only x, edge_index, edge_weight, edge_attr and types. "
        f"If it follows from those, audit a Pipeline whose transform computes it. Else audit Adapted(model)"
        f"{f', or delete `{field}` from the graph if the model was trained without it' * is_held}:",
        _HEAD + code,
    )
