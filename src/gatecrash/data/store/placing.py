"""Puts a store in its place whole, or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

import duckdb

from gatecrash.core.errors import InputError, first_line
from gatecrash.core.runtime.files import check_writable, is_input
from gatecrash.core.runtime.memory import OutOfMemoryError
from gatecrash.data.store.manifest import MANIFEST, ArrayName
from gatecrash.data.wording import listing

REPLACEABLE = {MANIFEST, ".DS_Store", *(f"{name}.npy" for name in get_args(ArrayName))}
# DuckDB passes on only the words of the system's error.
OUT_OF_SPACE = ("No space left on device", "Disk quota exceeded", "File too large", "max_temp_directory_size")


@contextmanager
def drafting(out: Path, overwrite: bool) -> Iterator[Path]:
    """An empty folder that becomes `out` if all goes well. Its parent is hidden, and is room for scratch files."""
    _check_free(out, overwrite)
    work = out.with_name(f".{out.name[:100]}.{uuid.uuid4().hex[:8]}.part")
    try:
        (work / "new").mkdir(parents=True)
        yield work / "new"
        _check_free(out, overwrite)
        _swap(work / "new", out, work / "old")
    except Exception as error:
        causes = list(_with_causes(error))
        if any(words in str(cause) for cause in causes for words in OUT_OF_SPACE):
            raise InputError(
                f"The disk that holds {out.parent} is full, so nothing was written. A conversion needs room for "
                "about four times the store. Free some space, or choose another place."
            ) from error
        if isinstance(causes[-1], MemoryError | duckdb.OutOfMemoryException):
            raise OutOfMemoryError(
                f"Out of memory, so nothing was written ({first_line(causes[-1])}). A conversion holds about 100 bytes "
                "for each node. Allow more memory, or pass the edge table's columns of text or dates to --ignore."
            ) from error
        if isinstance(error, OSError):
            raise InputError(f"Cannot write {out}: {error.strerror or first_line(error)}.") from error
        raise
    finally:
        shutil.rmtree(work, ignore_errors=True)


def _check_free(out: Path, overwrite: bool) -> None:
    if not out.exists():
        return check_writable(out, overwrite)
    if out.is_dir() and not any(out.iterdir()):
        return None
    manifest = out / MANIFEST
    if not manifest.is_file() or not _starts_as_ours(manifest):
        raise InputError(f"{out} exists already and is not a store, so it is never replaced. Choose another place.")
    if others := sorted(path for path in out.iterdir() if path.is_dir() or path.name not in REPLACEABLE):
        raise InputError(f"{out} holds {listing(path.name for path in others)} besides a store. Move that away first.")
    if is_input(manifest):
        raise InputError(f"The store {out} is read by this run, so it is never replaced. Choose another place.")
    if not overwrite:
        raise InputError(f"The store {out} exists already. Choose another place, or ask to overwrite it.")
    return None


def _starts_as_ours(manifest: Path) -> bool:
    """The manifest is not parsed, so that a damaged store can be replaced too."""
    with manifest.open("rb") as file:
        return b'"gatecrash-store"' in file.read(100)


def _swap(new: Path, out: Path, old: Path) -> None:
    """Whoever has the old store open keeps its files, since none is written to."""
    try:
        if out.exists():
            os.rename(out, old)
        os.rename(new, out)
    finally:
        if old.exists() and not out.exists():
            os.rename(old, out)


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    """A reader reports whatever went wrong as its own failure."""
    while error is not None:
        yield error
        error = error.__cause__
