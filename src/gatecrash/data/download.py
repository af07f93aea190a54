"""Finds a data set's files: in GATECRASH_DATA, else in the user's cache, else by download."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pooch

from gatecrash.core.errors import InputError
from gatecrash.core.progress import announce

DATA_VARIABLE = "GATECRASH_DATA"


@dataclass(frozen=True)
class Source:
    url: str
    subfolder: str
    checksums: Mapping[str, str | None]
    """A file's SHA-256, or None if it is not known."""
    remote_names: Mapping[str, str] = field(default_factory=dict)
    """What follows `url` in a file's address, if not its name."""

    def address(self, name: str) -> str:
        return self.url + self.remote_names.get(name, name)

    @property
    def is_verified(self) -> bool:
        return all(self.checksums.values())


def locate(source: Source) -> Path:
    """A folder that holds all the files. Each matches its checksum, if it has one."""
    if os.environ.get(DATA_VARIABLE):
        folder = Path(os.environ[DATA_VARIABLE]).expanduser() / source.subfolder
        if all((folder / name).is_file() for name in source.checksums):
            for name, checksum in source.checksums.items():
                if checksum and pooch.file_hash(str(folder / name)) != checksum:
                    raise InputError(
                        f"{folder / name} is not the published file: its checksum differs. "
                        f"Replace it with {source.address(name)}."
                    )
            return folder

    folder = Path(pooch.os_cache("gatecrash")) / source.subfolder
    for name, checksum in source.checksums.items():
        if not (folder / name).exists():
            announce(f"Fetching {source.address(name)}")
        try:
            pooch.create(folder, source.url, registry={name: checksum}, urls={name: source.address(name)}).fetch(name)
        except (OSError, ValueError) as error:
            why = "its checksum differs" if type(error) is ValueError else type(error).__name__
            addresses = ", ".join(map(source.address, source.remote_names)) or source.url
            raise InputError(
                f"Could not download {name} ({why}). Put {', '.join(source.checksums)} from {addresses} "
                f"in {folder} or in {Path('$' + DATA_VARIABLE, source.subfolder)}."
            ) from error
    return folder
