"""Built-in models as safetensors files."""

from dataclasses import asdict
from os import PathLike
from pathlib import Path

import safetensors.torch
import torch
from pydantic import TypeAdapter
from torch import nn

from gatecrash.core.errors import InputError, first_line
from gatecrash.core.runtime.files import check_writable, pack_tensors, read_tensors, write_atomically
from gatecrash.models.zoo.builtin import Architecture, BuiltinModel, Method
from gatecrash.models.zoo.schema import Schema

MODEL_FORMAT = 2
# An sgc has two weights however many hops it takes.
MOST_LAYERS_WITHOUT_WEIGHTS = 64


def pack_model(model: nn.Module) -> bytes:
    if type(model) is not BuiltinModel:
        raise InputError(f"Only built-in models can be saved, and {type(model).__name__} is not one.")
    return pack_tensors(
        "model",
        MODEL_FORMAT,
        model.state_dict(),
        {"architecture": asdict(model.architecture), "schema": asdict(model.schema), "method": asdict(model.method)},
    )


def pack_weights(model: nn.Module) -> bytes:
    """A built-in model's file or, for any other, its state dict as `--weights` reads it."""
    if type(model) is BuiltinModel:
        return pack_model(model)
    state = {name: value for name, value in model.state_dict().items() if isinstance(value, torch.Tensor)}
    # Copies, because safetensors refuses tied weights.
    return safetensors.torch.save({name: value.to_dense().cpu().contiguous().clone() for name, value in state.items()})


def save_model(model: nn.Module, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write a built-in model's weights and architecture to one file."""
    check_writable(Path(path), overwrite)
    write_atomically(Path(path), pack_model(model))


def load_model(path: str | PathLike[str]) -> BuiltinModel:
    """Read a model that `save_model` or `gatecrash train` wrote."""
    weights, header = read_tensors(Path(path), "model", MODEL_FORMAT)
    try:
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
        model.load_state_dict(weights, assign=True)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is damaged: {first_line(error)}.") from error
    return model.eval()
