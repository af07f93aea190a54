"""Finds a data set's files: in GATECRASH_DATA, else in the user's cache, else by download."""

import os
from dataclasses import dataclass
from pathlib import Path

import pooch

from gatecrash.core.errors import InputError
from gatecrash.core.progress import announce

DATA_VARIABLE = "GATECRASH_DATA"


@dataclass(frozen=True)
class Source:
    url: str
    subfolder: str
    checksums: dict[str, str]


def locate(source: Source) -> Path:
    """A folder that holds all the files. Their checksums match, so they are safe to unpickle."""
    if os.environ.get(DATA_VARIABLE):
        folder = Path(os.environ[DATA_VARIABLE]).expanduser() / source.subfolder
        if all((folder / name).is_file() for name in source.checksums):
            for name, checksum in source.checksums.items():
                if pooch.file_hash(str(folder / name)) != checksum:
                    raise InputError(
                        f"{folder / name} is not the published file: its checksum differs. "
                        f"Replace it with {source.url}{name}."
                    )
            return folder

    folder = Path(pooch.os_cache("gatecrash")) / source.subfolder
    for name, checksum in source.checksums.items():
        if not (folder / name).exists():
            announce(f"Fetching {source.url}{name}")
        try:
            pooch.create(folder, source.url, registry={name: checksum}).fetch(name)
        except (OSError, ValueError) as error:
            why = "its checksum differs" if type(error) is ValueError else type(error).__name__
            raise InputError(
                f"Could not download {name} ({why}). Put {', '.join(source.checksums)} from {source.url} "
                f"in {folder} or in {Path('$' + DATA_VARIABLE, source.subfolder)}."
            ) from error
    return folder
