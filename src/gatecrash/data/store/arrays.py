"""A store's `.npy` files."""

import os
import zlib
from pathlib import Path

import numpy as np

from gatecrash.core.arrays import row_blocks
from gatecrash.data.mapping import mapping_modes


def write_array(path: Path, array: np.ndarray) -> int:
    """Returns the checksum. These are plain writes, since a full disk kills a process that writes through a mapping."""
    array = np.ascontiguousarray(array)
    with path.open("xb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        for block in row_blocks(array.size):
            file.write(array.reshape(-1)[block].data)
        file.flush()
        os.fsync(file.fileno())
    return checksum(array)


def map_array(path: Path) -> np.ndarray:
    """Mapping checks the header's shape against the file's size, and refuses pickled objects."""
    if not path.is_file():
        raise ValueError("it is missing")
    first, *others = mapping_modes()
    try:
        array = np.lib.format.open_memmap(path, mode=first)
    except OSError:
        # The system refuses a copy-on-write mapping that is larger than its memory.
        if not others:
            raise
        array = np.lib.format.open_memmap(path, mode=others[0])
    if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative and array.dtype.kind in "biuf"):
        raise ValueError("it is not a plain array of numbers")
    return np.asarray(array)


def checksum(array: np.ndarray) -> int:
    return zlib.crc32(array.reshape(-1).data)
