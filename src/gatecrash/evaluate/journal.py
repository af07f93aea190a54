"""Finished parts of unfinished work, kept on disk under a digest of all that they depend on.

Nothing is kept unless a caller, such as the command, is `journalling`. Work that runs again makes the same choices,
finds its finished parts, and so ends as an unbroken run would.
"""

import hashlib
import shutil
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from torch import nn

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import SPLITS, Graph
from gatecrash.core.runtime.deadline import is_late
from gatecrash.core.runtime.devices import current_device
from gatecrash.core.runtime.files import write_atomically
from gatecrash.models.adapter.factory import read_weights
from gatecrash.models.adapter.pipeline import Pipeline
from gatecrash.models.copies import frozen_copy
from gatecrash.models.zoo.builtin import BuiltinModel
from gatecrash.models.zoo.storage import load_model, pack_weights
from gatecrash.results.setting import PACKAGES, package_versions

LOCK = "lock"
SUFFIX = ".safetensors"
INSTALLED = {"site-packages", "dist-packages"}
VERSIONED = {name.replace("-", "_") for name in PACKAGES}

_folder: ContextVar[Path | None] = ContextVar("journal", default=None)


@contextmanager
def journalling(folder: Path) -> Iterator[bool]:
    """Claims the folder, and says whether it holds parts. It stays only if it does and the work ends badly."""
    made = [each for each in folder.parents if not each.exists()]
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is writing to {folder.parent}. Wait for it, or choose another place.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder.parent}: {error.strerror}.") from error
    token, is_done = _folder.set(folder), False
    try:
        yield any(folder.glob(f"*{SUFFIX}"))
        is_done = True
    finally:
        _folder.reset(token)
        lock.release()
        if is_done or not any(folder.glob(f"*{SUFFIX}")):
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):
                for each in made:
                    each.rmdir()


def recalled[T](
    key: Callable[[], object], make: Callable[[], T], pack: Callable[[T], bytes], read: Callable[[Path], T]
) -> T:
    """The `repr` of the key must hold all that the part depends on, but for the versions and the device."""
    if (folder := _folder.get()) is None:
        return make()
    path = folder / (digest(package_versions(), current_device(), key()) + SUFFIX)
    with suppress(InputError):
        if path.exists():
            return read(path)
    part = make()
    # A deadline may have cut it short.
    if not is_late():
        write_atomically(path, pack(part))
    return part


def recalled_model(
    key: Callable[[], object], make: Callable[[], nn.Module], like: nn.Module | None = None
) -> nn.Module:
    """`like` has the shape of the model, unless that is built in."""

    def read(path: Path) -> nn.Module:
        if like is None or type(like) is BuiltinModel:
            return load_model(path)
        model = frozen_copy(like)[0]
        model.load_state_dict(read_weights(path), strict=False)
        return model

    return recalled(key, make, pack_weights, read)


def digest(*parts: object) -> str:
    content = hashlib.sha256()
    for part in parts:
        content.update(hashlib.sha256(part if isinstance(part, bytes) else repr(part).encode()).digest())
    return content.hexdigest()[:32]


def graph_digest(graph: Graph) -> str:
    splits = (getattr(graph, split).tobytes() for split in SPLITS)
    return digest(graph.fingerprint, graph.columns, graph.class_names, graph.prescaled, *splits)


def model_digest(model: nn.Module) -> str:
    """With the user's code, since a change there calls for new attacks even if the weights stay."""
    transforms = [module.transform for module in model.modules() if isinstance(module, Pipeline)]
    parts: list[Any] = [
        *map(type, model.modules()),
        *(each if hasattr(each, "__name__") else type(each) for each in transforms),
    ]
    names = [(getattr(part, "__module__", None) or "", part.__name__) for part in dict.fromkeys(parts)]
    return digest(pack_weights(model), model, names, *_sources({module.partition(".")[0] for module, _ in names}))


def _sources(packages: set[str]) -> list[bytes]:
    """Of the imported modules that are in those packages or are not installed, since a transform may call any."""
    sources, standard = [], sysconfig.get_path("stdlib")
    for name, module in sorted(sys.modules.copy().items()):
        package, file = name.partition(".")[0], getattr(module, "__dict__", {}).get("__file__") or ""
        is_installed = file.startswith(standard) or not INSTALLED.isdisjoint(Path(file).parts)
        if file.endswith(".py") and package not in VERSIONED and (package in packages or not is_installed):
            with suppress(OSError):
                sources.append(Path(file).read_bytes())
    return sources
