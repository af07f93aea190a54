"""Sizes past which a file is refused, before memory is spent on it."""

import gzip
import shutil
import zipfile
from pathlib import Path

from gatecrash.core.errors import InputError
from gatecrash.core.graph import limits
from gatecrash.data.spill import spill_folder

MAX_COLUMNS = 20_000
MEGABYTE = 2**20
MAX_LINE_BYTES = 2_000_000
MAX_PARSED_BYTES = 1024 * MEGABYTE
MAX_EXPANDED_BYTES = 16 * 1024 * MEGABYTE
# Sparse features written out in full shrink about a hundredfold, and a run of one byte a thousandfold.
MAX_EXPANSION = 300
HARMLESS_BYTES = 256 * MEGABYTE
FLOAT_BYTES = 4

USE_CONVERT = "Make a store of it with `gatecrash convert`."


def require_in_memory(size: int, limit: int, what: str) -> None:
    """A limit that `convert` does not have, since it keeps these on the disk."""
    if size > limit and spill_folder() is None:
        raise limits.TooLargeError(f"Too many {what} to load: {size:,}, and the limit is {limit:,}. {USE_CONVERT}")


def check_streamed_features(rows: int, width: int) -> None:
    """For a matrix that is built a few rows at a time."""
    limits.require_at_most(int(width), limits.MAX_FEATURES, "features")
    values, what = int(rows) * int(width), f"feature values ({rows:,} rows of {width:,})"
    require_in_memory(values, limits.MAX_FEATURE_VALUES, what)
    if values > limits.MAX_FEATURE_VALUES and (folder := spill_folder()):
        limits.require_at_most(values, shutil.disk_usage(folder).total // FLOAT_BYTES, f"{what} for this disk")


def check_parsed_size(path: Path) -> None:
    """For formats that become Python objects, many times the size of the file."""
    limits.require_at_most(path.stat().st_size, MAX_PARSED_BYTES, f"bytes in {path.name}")


def check_zip(path: Path) -> None:
    """The declared sizes are enough, because no more than that is ever unpacked."""
    with zipfile.ZipFile(path) as archive:
        _check_expansion(path, path.stat().st_size, sum(member.file_size for member in archive.infolist()))


def check_gzip(path: Path) -> None:
    """Gzip declares no size that can be trusted, so what is unpacked is compared with what was read so far."""
    with path.open("rb") as packed, gzip.open(packed) as file:
        while file.read(16 * MEGABYTE):
            _check_expansion(path, packed.tell(), file.tell())


def _check_expansion(path: Path, packed: int, size: int) -> None:
    limit = max(MAX_EXPANSION * packed, HARMLESS_BYTES)
    if size > limit:
        raise InputError(
            f"{path.name} expands to more than {limit // MEGABYTE:,} MB from {packed:,} bytes, past the limit. "
            "If you trust it, unpack it first."
        )
    require_in_memory(size, MAX_EXPANDED_BYTES, f"bytes in {path.name}")
