"""Finds a data set's files: in GATECRASH_DATA, else in the user's cache, else by download."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pooch

from gatecrash.core.errors import InputError
from gatecrash.core.graph.limits import TooLargeError
from gatecrash.core.runtime.memory import is_out_of_memory
from gatecrash.core.runtime.progress import announce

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


@contextmanager
def located(source: Source) -> Iterator[Path]:
    """A folder that holds all the files. Each matches its checksum, if it has one.

    Files without one are removed again if they were fetched just now and cannot be read, as with a server's error page.
    """
    cache = Path(pooch.os_cache("gatecrash")) / source.subfolder
    new = [cache / name for name, checksum in source.checksums.items() if not (checksum or (cache / name).exists())]
    try:
        yield _locate(source, cache)
    except InputError as error:
        fetched = [path for path in new if path.exists()]
        if not fetched or isinstance(error, TooLargeError) or is_out_of_memory(error):
            raise
        for path in fetched:
            path.unlink()
        raise InputError(f"{error} What was downloaded from {source.url} was not kept.") from error


def _locate(source: Source, cache: Path) -> Path:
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

    folder = cache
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
