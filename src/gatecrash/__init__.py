"""Measure how far fake nodes can fool a graph neural network."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gatecrash.api import *  # noqa: F403
    from gatecrash.api import __version__ as __version__
else:
    # PyTorch takes seconds to import, which the command's help should not wait for.

    def __getattr__(name: str) -> object:
        api = import_module("gatecrash.api")
        globals().update({key: getattr(api, key) for key in (*api.__all__, "__all__", "__version__")})
        if name not in globals():
            raise AttributeError(f"module 'gatecrash' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*__getattr__("__all__"), *globals()})
