"""Where in the model's own Python code a step is taken."""

import dis
import sys
import traceback
from collections.abc import Iterator
from types import FrameType

LIBRARIES = ("torch", "torch_geometric", "gatecrash")
WATCHING = ("torch.", f"{__package__}.", "gatecrash.models.adapter.interception")


def place() -> str:
    """The line of the model that is running, in brackets. Empty if none is."""
    lines = (f" (in `{frame.f_code.co_name}`, line {frame.f_lineno} of {module})" for frame, module in _frames())
    return next(lines, "")


def is_in_try_block() -> bool:
    """The libraries' own only raise their errors again."""
    return any(_catches(frame) for frame, module in _frames() if module.partition(".")[0] not in LIBRARIES)


def _frames() -> Iterator[tuple[FrameType, str]]:
    """From the innermost to the call of the model, each with its module's name."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if (module := frame.f_globals.get("__name__") or "a script") == f"{__package__}.check":
            return
        if not module.startswith(WATCHING):
            yield frame, module


def _catches(frame: FrameType) -> bool:
    """An error goes from handler to handler. Those of a `with` block, and those that clean up, pass it on."""
    code, offset = dis.Bytecode(frame.f_code), frame.f_lasti
    entries = code.exception_entries  # type: ignore[attr-defined]
    for _ in entries:
        if (offset := next((each.target for each in entries if each.start <= offset < each.end), -1)) < 0:
            break
        first, second, *_ = (*(each.opname for each in code if each.offset >= offset), "")
        if first == "PUSH_EXC_INFO" and second != "WITH_EXCEPT_START":
            return True
    return False
