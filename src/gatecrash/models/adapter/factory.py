"""A user's model from `package.module:factory` and a file of weights."""

import inspect
import pkgutil
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import safetensors.torch
from torch import Tensor, nn

from gatecrash.core.arrays import fingerprint
from gatecrash.core.errors import InputError, first_line
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.files import load_weights_only
from gatecrash.core.runtime.seeds import stream, torch_seeded
from gatecrash.core.runtime.signatures import signature_of
from gatecrash.models.adapter.estimator import Estimator, is_estimator
from gatecrash.models.adapter.pipeline import Pipeline
from gatecrash.models.wrappers import WRAPPED_AS, without_wrappers
from gatecrash.models.zoo.storage import INSIDE, holds_rule, read_model, with_weights
from gatecrash.models.zoo.trust import Trusted

FIRST_WEIGHTS = "_gatecrash_first_weights"
CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model")


def names_factory(name: str) -> bool:
    return bool(re.fullmatch(r"[\w.]+:[\w.]+", name)) and not Path(name).is_file()


def from_factory(
    name: str, graph: Graph, seed: int, weights: Path | None = None, is_transformed: bool = False
) -> nn.Module:
    """Call the factory with nothing or, as far as it requires arguments, with the data or with two sizes."""
    if weights is not None and holds_rule(weights):
        made = _made(name, graph, seed)
        return read_model(weights, made.model if isinstance(made, Trusted) else made, is_transformed)
    state = None if weights is None else read_weights(weights)
    model = _made(name, graph, seed)
    if isinstance(model, Pipeline) and isinstance(model.model, Estimator) and state is not None:
        raise InputError(f"{name} gives a model with predict_proba, which takes no --weights. Load it in the factory.")
    if state is not None:
        try:
            with_weights(model, _renamed(state, model))
        except RuntimeError as error:
            why = str(error).splitlines()[-1].strip().rstrip(".")
            raise InputError(f"{weights} does not fit the model from {name}: {why}.") from error
    # A factory that trains leaves gradients, and one that loads weights gives the same ones under any seed.
    elif all(p.grad is None for p in model.parameters()) and _digest(model) != _digest(_made(name, graph, seed + 1)):
        vars(model)[FIRST_WEIGHTS] = _digest(model)
    return model


def _renamed(state: Mapping[str, Tensor], model: nn.Module) -> Mapping[str, Tensor]:
    """Under the model's own keys, if either was wrapped otherwise than the other, as a whole or in part."""
    if set(state) == set(own := model.state_dict()):
        return state
    for prefix in (f"{name}." for name in WRAPPED_AS):
        if all(key.startswith(prefix) for key in state) and state:
            return _renamed({key.removeprefix(prefix): value for key, value in state.items()}, model)
    names = {_bare(key): key for key in own}
    is_one_to_one = len(names) == len(own) and len(set(map(_bare, state))) == len(state)
    return {names.get(_bare(key), key): value for key, value in state.items()} if is_one_to_one else state


def _bare(key: str) -> str:
    return ".".join(part for part in key.split(".") if part not in WRAPPED_AS).removeprefix(INSIDE)


def is_untrained(model: nn.Module) -> bool:
    """Whether it still has the random weights that its factory drew."""
    return FIRST_WEIGHTS in vars(model) and vars(model)[FIRST_WEIGHTS] == _digest(model)


def _digest(model: nn.Module) -> str:
    return fingerprint(p.detach().cpu().to_dense() for p in model.parameters() if not nn.parameter.is_lazy(p))


def _made(name: str, graph: Graph, seed: int) -> nn.Module:
    try:
        with torch_seeded(stream(seed, "factory")):
            model = factory = _resolve(name)
            if not (isinstance(factory, nn.Module) or is_estimator(factory)):
                required = [p for p in signature_of(factory).parameters.values() if _is_required(p)]
                sizes = graph.types.width if graph.types else graph.num_features, graph.num_classes
                model = factory(graph.to_data()) if len(required) == 1 else factory(*sizes[: len(required)])
    except Exception as error:
        raise InputError(f"Cannot make a model from {name}: {first_line(error)}.") from error
    if not (isinstance(model, nn.Module) or is_estimator(model)):
        raise InputError(f"{name} must return a torch.nn.Module or have predict_proba, not {type(model).__name__}.")
    return without_wrappers(model) if isinstance(model, nn.Module) else Pipeline(model)


def read_weights(path: Path) -> Mapping[str, Tensor]:
    """A state dict, from safetensors or from `torch.save`, alone or in a checkpoint. No code in the file is run."""
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        state = load_weights_only(path)
    except UnpicklingError as error:
        raise InputError(
            f"{path} holds something other than tensors, and loading that could run code. "
            "Save the weights with torch.save(model.state_dict(), path)."
        ) from error
    except Exception as error:
        raise InputError(f"Cannot read {path} as weights: {first_line(error)}.") from error
    if isinstance(state, Mapping):
        state = next((state[key] for key in CHECKPOINT_KEYS if isinstance(state.get(key), Mapping)), state)
    if not isinstance(state, Mapping) or not all(isinstance(key, str) for key in state):
        raise InputError(f"{path} holds a {type(state).__name__} that is not a state dict.")
    return state


def import_function(name: str) -> Callable[..., Any]:
    try:
        function = _resolve(name)
    except Exception as error:
        raise InputError(f"Cannot import {name}: {first_line(error)}.") from error
    if not callable(function):
        raise InputError(f"{name} is not a function.")
    return function


def _resolve(name: str) -> Any:
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    return pkgutil.resolve_name(name)


def _is_required(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
