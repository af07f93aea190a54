"""Whether a shortcut gives what the model itself gives and, if it is refused, why."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from gatecrash.core.errors import GatecrashError, first_line
from gatecrash.core.runtime.memory import is_out_of_memory

TOLERANCE = 1e-4
REPEATABLE = 1e-5
"""The tolerance between two runs of the very same pass."""
LIBRARIES = ("torch", "torch_geometric", "numpy", "contextlib")
MODEL_CODE = ("gatecrash.models.adapter", "gatecrash.models.zoo", "gatecrash.models.chunks.chunked_layers")
"""Modules through which only the model's own errors pass."""


class UnsupportedError(Exception):
    """A shortcut does not hold for this model. The message says why, in words that can follow a colon."""


class OperatorError(UnsupportedError):
    """One of the model's own operators failed when it was replayed."""


def agree(ours: Tensor, theirs: Tensor, tolerance: float = TOLERANCE, share: float = 1) -> bool:
    """That share of the rows must be right, to within the tolerance of their own size or of the typical entry's."""
    if ours.shape != theirs.shape or not (theirs.numel() and theirs.is_floating_point()):
        return ours.shape == theirs.shape and ours.equal(theirs)
    ours, theirs = (each.reshape(len(each) if each.dim() else 1, -1) for each in (ours, theirs))
    size = theirs.nan_to_num(0, 0, 0).abs()
    is_near = (ours - theirs).abs() <= tolerance * torch.maximum(size.amax(1, keepdim=True), size.mean())
    is_right = (is_near | (ours == theirs) | (ours.isnan() & theirs.isnan())).all(1)
    return int(is_right.sum()) >= share * len(is_right)


@contextmanager
def attempt(refusals: list[str] | None = None) -> Iterator[None]:
    """Tries a shortcut, which runs the model on inputs that it was not written for.

    A refusal, or an error in the model's code, ends the attempt and is added to `refusals`. An error in gatecrash's own
    code is a fault, and passes through, as does a lack of memory: whatever would be tried next needs more.
    """
    refusals = [] if refusals is None else refusals
    try:
        yield
    except UnsupportedError as error:
        refusals.append(str(error))
    except Exception as error:
        if is_out_of_memory(error) or not is_the_models(error):
            raise
        refusals.append(f"the model fails there: {first_line(error)}")


@contextmanager
def falling_back() -> Iterator[None]:
    """Tries a shortcut of the judge. Whatever fails in it, the plain pass follows and says whether the model works.

    Only a lack of memory or of disk passes through, since the plain pass needs more.
    """
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error) or (isinstance(error, GatecrashError) and isinstance(error.__cause__, OSError)):
            raise


def is_the_models(error: Exception) -> bool:
    """Whether the error arose in the model's code, by the last frame that is not a library's."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    last = next(name for name in reversed(modules) if name.partition(".")[0] not in LIBRARIES)
    return last.partition(".")[0] != "gatecrash" or last.startswith(MODEL_CODE)
