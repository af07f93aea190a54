"""Built-in and `Trusted` models as safetensors files."""

from collections.abc import Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import TypeAdapter
from torch import Tensor, nn

from gatecrash.core.errors import InputError, first_line
from gatecrash.core.graph.packed_ids import PackedIds
from gatecrash.core.runtime.files import check_writable, pack_tensors, read_tensors, write_atomically
from gatecrash.models.copies import deep_copy
from gatecrash.models.zoo.builtin import Architecture, BuiltinModel, Method
from gatecrash.models.zoo.schema import Schema
from gatecrash.models.zoo.senders import Listed, Rules, Within
from gatecrash.models.zoo.trust import Trusted

MODEL_FORMAT = 4
# An sgc has two weights however many hops it takes.
MOST_LAYERS_WITHOUT_WEIGHTS = 64
MASK, ID_LETTERS, ID_POINTERS = (f"gatecrash.{part}." for part in ("established", "id_letters", "id_pointers"))
INSIDE = "model."


def pack_model(model: nn.Module) -> bytes:
    """A `Trusted` model of the user's own is saved without an architecture."""
    rules, model = (model.rules, model.model) if isinstance(model, Trusted) else (None, model)
    header: dict[str, Any] = {"architecture": None}
    if type(model) is BuiltinModel:
        header = {name: asdict(getattr(model, name)) for name in ("architecture", "schema", "method")}
        header["trained_on"] = model.trained_on
    elif rules is None:
        raise InputError(f"Only built-in and Trusted models can be saved, and {type(model).__name__} is neither.")
    tensors = _weights(model)
    if rules is not None:
        header["transformed"] = _has_transform(model)
        header["established"] = {n: {"ids": None} if isinstance(r, Listed) else asdict(r) for n, r in rules.items()}
        for name, rule in rules.items():
            tensors |= _packed(name, rule) if isinstance(rule, Listed) else {}
    return pack_tensors("model", MODEL_FORMAT, tensors, header)


def _packed(name: str, rule: Listed) -> dict[str, Tensor]:
    """Ids are tensors, since a header has no room for millions."""
    if rule.ids is None:
        return {MASK + name: rule.mask}
    ids = PackedIds.of(rule.ids)
    letters, pointers = torch.tensor(ids.letters), torch.tensor(ids.pointers)
    return {MASK + name: rule.mask, ID_LETTERS + name: letters, ID_POINTERS + name: pointers}


def pack_weights(model: nn.Module) -> bytes:
    """A built-in or `Trusted` model's file or, for any other, its state dict as `--weights` reads it."""
    if type(model) in (BuiltinModel, Trusted):
        return pack_model(model)
    # Copies, because safetensors refuses tied weights.
    return safetensors.torch.save({name: value.cpu().contiguous().clone() for name, value in _weights(model).items()})


def _weights(model: nn.Module) -> dict[str, Tensor]:
    return {name: value.to_dense() for name, value in model.state_dict().items() if isinstance(value, Tensor)}


def save_model(model: nn.Module, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write a built-in model's weights and architecture, or any `Trusted` model's weights and rule, to one file."""
    check_writable(Path(path), overwrite)
    write_atomically(Path(path), pack_model(model))


def load_model(path: str | PathLike[str], model: nn.Module | None = None) -> Any:
    """Read a model that `save_model`, `gatecrash train` or `gatecrash harden` wrote.

    For a `Trusted` model of your own, pass a `model` of the kind that was inside it. A copy gets the weights.
    """
    return read_model(Path(path), model, is_transformed=False)


def read_model(path: Path, model: nn.Module | None, is_transformed: bool) -> Any:
    """`is_transformed` says that the caller will put a transform in front."""
    tensors, header = read_tensors(path, "model", MODEL_FORMAT)
    weights = {name: value for name, value in tensors.items() if not name.startswith((MASK, ID_LETTERS, ID_POINTERS))}
    is_own = "established" in header and header.get("architecture") is None
    if is_own and model is None:
        raise InputError(
            f"{path} holds a rule and the weights for a model of your own. Give that model too: in the command by "
            "--model package.module:factory, with this file as --weights."
        )
    if header.get("transformed") and not (is_transformed or _has_transform(model)):
        raise InputError(f"{path} is for a pipeline. Give the model with its transform, in the command by --transform.")
    try:
        inner = with_weights(deep_copy(model), weights) if is_own and model is not None else _builtin(weights, header)
        return (Trusted.by(inner, _rules(tensors, header)) if "established" in header else inner).eval()
    except (KeyError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        fault = "is damaged, or is for another model" if is_own else "is damaged"
        why = str(error).splitlines()[-1].strip().rstrip(".") if is_own and str(error) else first_line(error)
        raise InputError(f"{path} {fault}: {why}.") from error


def _has_transform(model: nn.Module | None) -> bool:
    return getattr(model, "transform", None) is not None


def holds_rule(path: Path) -> bool:
    """Whether it is a `Trusted` model's file."""
    try:
        return "established" in read_tensors(path, "model", MODEL_FORMAT)[1]
    except InputError:
        return False


def with_weights(model: nn.Module, state: Mapping[str, Tensor]) -> nn.Module:
    """They may have been saved from inside a `Pipeline`, or from one around the model."""
    names = set(model.state_dict())
    for given in ({INSIDE + k: v for k, v in state.items()}, {k.removeprefix(INSIDE): v for k, v in state.items()}):
        if set(state) != names == set(given):
            state = given
    model.load_state_dict(state)
    return model


def _rules(tensors: dict[str, Tensor], header: dict[str, Any]) -> Rules:
    rules: Rules = {}
    for name, fields in header["established"].items():
        if "ids" not in fields:
            rules[name] = TypeAdapter(Within).validate_python(fields)
        elif (mask := tensors[MASK + name]).dtype != torch.bool or mask.dim() != 1:
            raise ValueError("its established nodes are no mask")
        elif ID_LETTERS + name in tensors:
            ids = PackedIds(tensors[ID_LETTERS + name].numpy(), tensors[ID_POINTERS + name].numpy())
            rules[name] = Listed(mask, tuple(ids))
        else:
            rules[name] = Listed(mask, TypeAdapter(tuple[str, ...] | None).validate_python(fields["ids"]))
    return rules


def _builtin(weights: dict[str, Tensor], header: dict[str, Any]) -> BuiltinModel:
    architecture = Architecture(**header["architecture"])
    if architecture.layers > len(weights) + MOST_LAYERS_WITHOUT_WEIGHTS:
        raise ValueError("it has fewer weights than layers")
    if architecture.layers * (architecture.relations - 1) > len(weights):
        raise ValueError("it has fewer weights than relations")
    # On the meta device, sizes that the file only claims allocate nothing.
    with torch.device("meta"):
        model = BuiltinModel(architecture)
    model.schema = TypeAdapter(Schema).validate_python(header.get("schema", {}))
    model.method = TypeAdapter(Method).validate_python(header.get("method", {}))
    model.trained_on = TypeAdapter(str | None).validate_python(header.get("trained_on"))
    model.load_state_dict(weights, assign=True)
    return model
