"""Writing files whole, and reading versioned tensor files."""

import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from gatecrash.core.errors import InputError, first_line

_SCALAR = np.float64().__reduce__()[0]
# A NumPy number in a pickle names these. NumPy 1 and 2 spell the first differently.
NUMPY_NUMBERS: list[Any] = [
    *((_SCALAR, f"numpy.{module}.multiarray.scalar") for module in ("core", "_core")),
    np.dtype,
    *dict.fromkeys(type(np.dtype(code)) for code in "?bBhHiIlLqQefd"),
]

_inputs: ContextVar[tuple[Path, ...]] = ContextVar("inputs", default=())


@contextmanager
def sparing(inputs: Iterable[Path]) -> Iterator[None]:
    """These files are being read, so nothing may replace or remove them."""
    token = _inputs.set(tuple(inputs))
    try:
        yield
    finally:
        _inputs.reset(token)


def is_input(path: Path) -> bool:
    """Of a folder that is read, every file counts but a model's, which may well be kept beside its graph."""
    places = [path] if path.suffix == ".safetensors" else [path, path.parent]
    read = list(filter(os.path.exists, _inputs.get()))
    return path.exists() and any(place.samefile(other) for place in places for other in read)


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old file or the new one, never a part."""
    write_together({path: content})


def write_together(contents: Mapping[Path, bytes]) -> None:
    """Replace no file until all are on the disk in full, and then replace them in order."""
    drafts: dict[Path, Path] = {}
    try:
        try:
            for path, content in contents.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                drafts[path] = path.with_name(f".{uuid.uuid4().hex}.part")
                with drafts[path].open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            for path, draft in drafts.items():
                draft.replace(path)
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def check_writable(path: Path, overwrite: bool) -> None:
    """Refuse now what would otherwise fail, or destroy a file, after the work is done."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    if is_input(path):
        raise InputError(f"{path} is read by this run, so it is never replaced. Choose another place.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already. Choose another place, or ask to overwrite it.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that can be written to.")


def relative(path: str, folder: Path) -> str:
    """An absolute path names its user's machine, so a saved one starts from a folder. Other words stay as they are."""
    if not os.path.isabs(path):
        return path
    # A way that leads through the root would spell the whole path out.
    is_near = Path(path).parts[:2] == folder.resolve().parts[:2]
    short = Path(os.path.relpath(path, folder.resolve())).as_posix() if is_near else Path(path).name
    return short if short.startswith("..") else f"./{short}"


def anchored(path: str, folder: Path) -> str:
    """The inverse of `relative`."""
    return os.path.normpath(folder.resolve() / path) if path.startswith(("./", "..")) else path


def check_format(path: Path, header: object, kind: str, version: int) -> None:
    """Earlier versions pass: each later one has only added keys, whose defaults say what the earlier files meant."""
    if not isinstance(header, dict) or header.get("format") != f"gatecrash-{kind}":
        raise InputError(f"{path} is not a gatecrash {kind} file.")
    if header.get("version") not in range(1, version + 1):
        raise InputError(
            f"{path} has {kind} format {header.get('version')}, and this release reads {version}. Upgrade gatecrash."
        )


def pack_tensors(kind: str, version: int, tensors: dict[str, Tensor], settings: dict[str, Any]) -> bytes:
    header = {"format": f"gatecrash-{kind}", "version": version, **settings}
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    # One metadata key, because safetensors writes several in an order that changes between runs.
    return safetensors.torch.save(copies, {"gatecrash": json.dumps(header, sort_keys=True)})


def load_weights_only(path: Path, classes: Iterable[Any] = ()) -> Any:
    """What `torch.save` wrote, if it holds only tensors, numbers, containers and these classes."""
    # On leaving, PyTorch forgets whatever it was given here, even what the caller had allowed before.
    known = torch.serialization.get_safe_globals()
    with torch.serialization.safe_globals([each for each in (*NUMPY_NUMBERS, *classes) if each not in known]):
        return torch.load(path, map_location="cpu", weights_only=True)


def read_tensors(path: Path, kind: str, version: int) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            header = json.loads((file.metadata() or {}).get("gatecrash", "{}"))
            check_format(path, header, kind, version)
            return {name: file.get_tensor(name).clone() for name in file.keys()}, header  # noqa: SIM118
    except (OSError, safetensors.SafetensorError, json.JSONDecodeError) as error:
        raise InputError(f"Cannot read {path} as a gatecrash {kind}: {first_line(error)}.") from error
