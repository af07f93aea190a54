"""A split under any of the names that the field gives it, as masks or as node numbers."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints, fingerprint, node_numbers
from gatecrash.core.errors import InputError

Split = tuple[Ints, Ints, Ints]

PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "dev": 1, "test": 2, "testing": 2}
MADE_UP = "made_up_split"
"""The field in which a `Data` has the digest of test nodes that gatecrash chose. Other test nodes are the user's."""

_PART = "|".join(PARTS)
_FORM = "masks?|idxs?|index|indexes|indices|nodes|nids?"
_NAME = re.compile(rf"({_PART})(?:{_FORM})|(?:{_FORM})({_PART})")
_SUGGESTIVE = {"train", "training", "test", "testing", "validation", "holdout", "split", "splits", "fold", "folds"}


class StoredSplit(NamedTuple):
    """`fields` are those that were read, and `stored` is the number of splits that they hold."""

    nodes: Split
    fields: tuple[str, ...]
    stored: int


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def part_named(name: str) -> int | None:
    """0 for `train_mask`, `idx_train` or `trainIndex`, 1 for validation and 2 for testing."""
    match = _NAME.fullmatch(re.sub(r"[\W_]", "", name).casefold())
    return PARTS[match[1] or match[2]] if match else None


def looks_like_a_split(name: str) -> bool:
    """Of nodes: `train_pos_edge_index` is for predicting links."""
    words = set(words_of(name))
    return part_named(name) is not None or (bool(words & _SUGGESTIVE) and not words & {"edge", "edges"})


def digest_of(test: Ints) -> str:
    return fingerprint([torch.tensor(test)])[:16]


def stored_split(fields: Mapping[str, Any], num_nodes: int) -> StoredSplit:
    """Of several splits, the first. Only fields that are named like a split are looked up."""
    found: dict[int, tuple[str, Ints]] = {}
    read, count = [], 1
    for field in filter(looks_like_a_split, fields):
        for part, name, value in _parts_in(field, fields):
            nodes, splits = _nodes(value, name, num_nodes)
            first, earlier = found.setdefault(part, (name, nodes))
            if not np.array_equal(earlier, nodes):
                raise InputError(f"{first} and {name} hold different nodes. Keep the one that training used.")
            read.append(field)
            count = max(count, splits)
    train, val, test = (found[part][1] if part in found else np.empty(0, dtype=np.int64) for part in range(3))
    return StoredSplit((train, val, test), tuple(dict.fromkeys(read)), count)


def padded_splits(name: str, value: Tensor, num_nodes: int, added: int) -> Tensor:
    """A field with a mask in each row gets room for new nodes, which are in no split. Any other stays as it is."""
    is_masks = part_named(name) is not None and value.dim() == 2 and value.shape[1] == num_nodes
    return torch.cat([value, value.new_zeros(len(value), added)], 1) if is_masks else value


def _parts_in(field: str, fields: Mapping[str, Any]) -> list[tuple[int, str, Any]]:
    if (part := part_named(field)) is not None:
        return [(part, field, fields[field])]
    # As OGB's `get_idx_split()` gives it.
    if field in ("split", "split_idx", "idx_split") and isinstance(parts := fields[field], dict):
        return [(PARTS[key], f"{field}[{key!r}]", value) for key, value in parts.items() if key in PARTS]
    return []


def _nodes(value: Any, name: str, num_nodes: int) -> tuple[Ints, int]:
    """With the number of splits. The values say whether they are a mask: many a `train_mask` holds node numbers."""
    values, count = _numbers(value, name), 1
    # To PyTorch a list of integers is an index, even if it holds only 0 and 1.
    is_index = isinstance(value, Tensor) and value.dim() == 1 and value.dtype in (torch.int32, torch.int64)
    may_be_mask = "mask" in name.lower() and not is_index and values.size >= min(num_nodes, 3)
    is_mask = values.dtype == bool or (may_be_mask and np.isin(values, (0, 1)).all())
    if values.ndim == 2 and 1 in values.shape:
        values = values.reshape(-1)
    elif values.ndim == 2 and values.size and is_mask and num_nodes in values.shape:
        # If both would fit: PyG's `train_mask` has a column for each split, and the field's `train_masks` a row.
        in_rows = values.shape[1] == num_nodes and (len(values) != num_nodes or "masks" in name.lower())
        masks = values if in_rows else values.T
        values, count = masks[0], len(masks)
    if not is_mask and values.shape == (num_nodes,) and len(np.unique(values)) < num_nodes:
        raise InputError(f"{name} has a value for every node, and some repeat. If it is a mask, make it boolean.")
    return node_numbers(values != 0 if is_mask else values, num_nodes, name), count


def _numbers(value: Any, name: str) -> np.ndarray:
    try:
        if isinstance(value, list | tuple) and value and isinstance(value[0], Tensor):
            value = torch.stack(list(value))
        values = value.detach().cpu().to_dense().numpy() if isinstance(value, Tensor) else np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} must be one list of node numbers, or masks of one length.") from error
    is_whole = values.dtype.kind == "f" and np.isfinite(values).all() and (values % 1 == 0).all()
    if not is_whole and values.dtype.kind not in "biu":
        raise InputError(f"{name} must hold node numbers or be a boolean mask, not {values.dtype} values.")
    return values.astype(np.int64) if is_whole else values
