"""What a model holds between two calls. A fake node that changed it would reach real ones in the next."""

import sys
from collections import deque
from types import SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor, nn

from gatecrash.defences.proof.counts import Count
from gatecrash.defences.proof.frames import LIBRARIES
from gatecrash.defences.proof.labels import MOST_DIGESTED, Labels, digest

KEEPS_STATE = "it keeps state from one call to the next"
NOT_THE_USERS = {*LIBRARIES, *sys.stdlib_module_names}


def state_of(holder: Any, labels: Labels, seen: set[int] | None = None) -> Any:
    """A value that differs if the state does. What came from the graph is left out, since its label tells on it."""
    seen = set() if seen is None else seen
    if type(holder) is Count or (isinstance(holder, Tensor) and labels[holder] is not None):
        return Count
    if isinstance(holder, Tensor):
        return digest(holder)
    if isinstance(holder, np.ndarray):
        return holder.flat[:MOST_DIGESTED].tobytes()
    if isinstance(holder, str | bytes | int | float | np.generic | None):
        return repr(holder)
    if id(holder) in seen:
        return None
    seen.add(id(holder))
    if isinstance(holder, dict):
        return [(state_of(key, labels, seen), state_of(each, labels, seen)) for key, each in holder.items()]
    if isinstance(holder, list | tuple | set | deque):
        return [state_of(each, labels, seen) for each in holder]
    is_users = type(holder).__module__.partition(".")[0] not in NOT_THE_USERS and not isinstance(holder, type)
    if (isinstance(holder, nn.Module | SimpleNamespace) or is_users) and type(
        held := getattr(holder, "__dict__", None)
    ) is dict:
        return state_of(held, labels, seen)
    return None
