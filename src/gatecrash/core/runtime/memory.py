"""Running out of memory: one message for it, and probes that do not mistake it for an answer."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import torch

from gatecrash.core.errors import GatecrashError, first_line

# Some of PyTorch's failed allocations are plain RuntimeErrors.
HOST_WORDS = ("DefaultCPUAllocator", "std::bad_alloc")
GPU_WORDS = ("CUDA out of memory", "CUDA error: out of memory", "_STATUS_ALLOC_FAILED")
ASK_FOR_LESS = "ask for fewer fake nodes, edges or targets"


class OutOfMemoryError(GatecrashError, MemoryError):
    """The work does not fit in the memory of the machine or of its GPU."""


def _fills_gpu(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or _says(error, GPU_WORDS)


def _says(error: BaseException, phrases: tuple[str, ...]) -> bool:
    return isinstance(error, RuntimeError) and any(words in str(error) for words in phrases)


def is_out_of_memory(error: BaseException | None) -> bool:
    """Also if that caused the error."""
    if error is None:
        return False
    if isinstance(error, duckdb.OutOfMemoryException):
        # DuckDB has the same error for a full disk.
        return "temp_directory_size" not in str(error)
    is_own = isinstance(error, MemoryError) or _says(error, HOST_WORDS) or _fills_gpu(error)
    return is_own or is_out_of_memory(error.__cause__)


@contextmanager
def tolerating(*kinds: type[Exception]) -> Iterator[None]:
    """As `suppress`, but for a lack of memory: whatever would be tried next needs more."""
    try:
        yield
    except kinds as error:
        if is_out_of_memory(error):
            raise


@contextmanager
def explaining_memory() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, OutOfMemoryError) or not is_out_of_memory(error):
            raise
        if _fills_gpu(error.__cause__ or error) or _fills_gpu(error):
            message = f'The GPU ran out of memory. Use --device cpu (in Python, device="cpu"), or {ASK_FOR_LESS}.'
        else:
            message = (
                f"Out of memory ({first_line(error)}). Make the graph a store with `gatecrash convert`, "
                f"set TMPDIR to a folder on a disk, or {ASK_FOR_LESS}."
            )
        raise OutOfMemoryError(message) from error
