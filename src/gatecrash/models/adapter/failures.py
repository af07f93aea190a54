"""An error inside a user's model, told in one line with the input that caused it."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gatecrash.core.agreement import OperatorError, is_the_models
from gatecrash.core.errors import GatecrashError, InputError, first_line
from gatecrash.core.runtime.memory import is_out_of_memory
from gatecrash.models.adapter.call import Call

LIBRARIES = ("torch", "torch_geometric", "gatecrash")


@contextmanager
def blaming_model(during: str = "") -> Iterator[None]:
    """The input is read from the traceback, so that a call which succeeds pays nothing."""
    try:
        yield
    except Exception as error:
        frames = list(traceback.walk_tb(error.__traceback__))
        calls = [place for place, (frame, _) in enumerate(frames) if frame.f_code is Call.__call__.__code__]
        failed = f"The model failed{f' under {during}' if during else ''}"
        if isinstance(error, OperatorError):
            raise InputError(f"{failed}: {error}.") from error
        if not calls or isinstance(error, GatecrashError) or is_out_of_memory(error) or not is_the_models(error):
            raise
        x, edge_index = (frames[calls[0]][0].f_locals[name].detach() for name in ("x", "edge_index"))
        values = f" with features from {known.min():g} to {known.max():g}" if len(known := x[~x.isnan()]) else ""
        places = [
            f" ({Path(frame.f_code.co_filename).name}, line {line})"
            for frame, line in frames[calls[0] :]
            if frame.f_globals.get("__name__", "").partition(".")[0] not in LIBRARIES
        ]
        raise InputError(
            f"{failed}, on an input of {len(x):,} nodes{values} and "
            f"{edge_index.shape[1]:,} edges: {type(error).__name__}: {first_line(error)}{''.join(places[:1])}."
        ) from error
