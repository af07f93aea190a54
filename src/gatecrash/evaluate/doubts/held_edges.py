"""Lists of edges that a model holds itself, and in which no fake edge can appear."""

import torch
from torch import Tensor, nn
from torch_geometric.data import Data, HeteroData

FEW_EDGES = 16


def edge_lists(model: nn.Module) -> dict[str, list[Tensor]]:
    """By attribute: the whole-numbered tensors of two rows that it holds."""

    def within(value: object, depth: int = 3) -> list[Tensor]:
        if isinstance(value, Tensor):
            is_listed = value.layout == torch.strided and value.dim() == 2 and len(value) == 2
            return [value] * (is_listed and value.dtype in (torch.int32, torch.int64) and value.shape[1] > FEW_EDGES)
        value = value.to_dict() if isinstance(value, Data | HeteroData) else value
        parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
        return [edges for part in parts if depth for edges in within(part, depth - 1)]

    held = {
        f"{path}.{name}".lstrip("."): within(value)
        for path, module in model.named_modules()
        for name, value in (vars(module) | {"_buffers": None} | dict(module.named_buffers(recurse=False))).items()
    }
    return {name: lists for name, lists in held.items() if lists}
