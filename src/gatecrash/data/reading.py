"""What every reader shares: the user's options, and one-line errors for damaged files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gatecrash.core.errors import InputError, first_line
from gatecrash.data.wording import listing


@dataclass(frozen=True)
class Options:
    """`columns`, if any, are the only ones of a node table that become features.

    `ends` holds a source's column and then a target's, for one edge table or for each of several.
    """

    id: str | None = None
    label: str | None = None
    ignore: tuple[str, ...] = ()
    directed: bool = False
    allow_unknown_ids: bool = False
    keep_repeats: bool = False
    columns: tuple[str, ...] = ()
    ends: tuple[str, ...] = ()

    @property
    def given(self) -> str:
        """Those that are set and that only a reader can honour, as a command line spells them."""
        return self._spelt(name for name in vars(self) if name != "columns")

    def refuse(self, what: str, *names: str) -> None:
        if given := self._spelt(names):
            raise InputError(f"{what[0].upper()}{what[1:]} takes no {given}.")

    def _spelt(self, names: Iterable[str]) -> str:
        changed = (name for name in names if getattr(self, name) != getattr(Options, name))
        return " or ".join(f"--{name.replace('_', '-')}" for name in changed)

    def refuse_columns(self, what: str) -> None:
        if self.id is not None or self.label is not None or self.ignore:
            raise InputError(f"--id, --label and --ignore name columns of a node table, and {what} has none.")
        self.refuse_ends(what)

    def refuse_ends(self, what: str) -> None:
        if self.ends:
            raise InputError(f"--ends names columns of an edge table, and {what} has none.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Parsers meet a damaged file with errors of every kind, and each means the same to the user."""
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not UTF-8 text. Save it again as UTF-8.") from error
    except KeyError as error:
        raise InputError(f"Cannot read {path.name}: an entry is missing ({first_line(error)}).") from error
    except Exception as error:
        raise InputError(f"Cannot read {path.name}: {first_line(error)}.") from error


def visible_entries(folder: Path) -> list[Path]:
    """What a folder holds, without the files that macOS and spreadsheets leave behind."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$", "__MACOSX")))


def unread_files(folder: Path, read: Iterable[Path]) -> list[str]:
    """A note on the rest of the folder, if there is a rest."""
    rest = sorted(path.name for path in set(visible_entries(folder)) - set(read))
    return [f"Not read: {listing(rest)}."] if rest else []
