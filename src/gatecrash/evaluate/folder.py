"""The one way in which an evaluation's folder is checked, written and read.

No file is replaced until all are on the disk. The data then come into place, the index that names them after those,
and the views for people last. So a save that is cut short leaves no index without its data, and no view that is newer
than its index.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from gatecrash.core.errors import InputError, first_line
from gatecrash.core.runtime.files import check_format, check_writable, is_input, write_together
from gatecrash.results.setting import GraphRecord


@dataclass(frozen=True)
class FolderKind:
    """The files of one kind of folder whose names are fixed. `index` is the one that a reader starts from."""

    index: str
    views: tuple[str, ...]
    data: tuple[str, ...] = ()

    def check(self, folder: Path, overwrite: bool) -> None:
        """Commands call this before the work, which a refusal afterwards would waste."""
        for name in (self.index, *self.data, *self.views):
            check_writable(folder / name, overwrite)

    def write(
        self,
        folder: Path,
        files: Mapping[str, bytes],
        graph: GraphRecord,
        overwrite: bool,
        older_data: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        """Then remove what is left of an earlier save. `older_data` reads the names that its index holds."""
        self.check(folder, overwrite)
        check_apart(folder, graph.source)
        older: set[str] = set()
        # Without an index that can be read, nothing says that the files are ours.
        with suppress(InputError):
            if (folder / self.index).exists():
                older = {*older_data(), *self.data, *self.views}
        in_order = sorted(files, key=lambda name: (name in self.views, name == self.index))
        write_together({folder / name: files[name] for name in in_order})
        for name in older - set(files):
            if not is_input(folder / name):
                (folder / name).unlink(missing_ok=True)


class DigestNamed(dict[str, bytes]):
    """Files whose names hold a digest of their content, so that none replaces a file that an older index needs."""

    def add(self, stem: str, content: bytes, suffix: str = "safetensors") -> str:
        name = f"{re.sub('[^A-Za-z0-9-]+', '-', stem)[:80]}-{hashlib.sha256(content).hexdigest()[:8]}.{suffix}"
        self[name] = content
        return name


def index_json(record: BaseModel) -> bytes:
    """Each list of whole numbers is on one line, since a line for every target would bury the rest."""
    indented = record.model_dump_json(indent=1).encode()
    return re.sub(rb"\[\n[\s\d,]+\]", lambda numbers: numbers[0].translate(None, b" \n"), indented)


def _read_json(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else first_line(error)
        raise InputError(f"Cannot read {path}: {why}.") from error


def format_of(path: Path) -> object:
    return content.get("format") if isinstance(content := _read_json(path), dict) else None


def read_record[Layout: BaseModel](path: Path, layout: type[Layout], kind: str, version: int) -> Layout:
    content = _read_json(path)
    check_format(path, content, kind, version)
    try:
        return layout.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            f"{path} is damaged at {'.'.join(map(str, fault['loc'])) or 'the top'}: {fault['msg']}."
        ) from error


def check_apart(folder: Path, source: str | None) -> None:
    """A result's CSV files would make a folder of tables ambiguous, and so unreadable."""
    if source is not None and Path(source).is_absolute() and folder.resolve() == Path(source).resolve():
        raise InputError(f"{folder} holds the graph. Save the result in a folder of its own.")
