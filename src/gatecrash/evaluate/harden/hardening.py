"""What `harden` found, and its folder: `hardening.json`, the chosen model, and a page."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from torch import nn

from gatecrash.core.errors import InputError
from gatecrash.evaluate.folder import FolderKind, read_record
from gatecrash.models.zoo.storage import load_model, pack_weights
from gatecrash.report.hardening_views import PAGE_FILE, page
from gatecrash.results.comparison import HARDENING_FORMAT, MODEL_FILE, Candidate, Comparison

HARDENING_FILE = "hardening.json"
HARDENING_FOLDER = FolderKind(HARDENING_FILE, views=(PAGE_FILE,), data=(MODEL_FILE,))


@dataclass(frozen=True, eq=False, repr=False)
class Hardening:
    """`model` is the chosen candidate. It is None only if this was read from a folder and the model is a user's."""

    comparison: Comparison
    model: nn.Module | None

    def __repr__(self) -> str:
        return (
            f"Hardening(chosen={self.chosen.name!r}, clean_accuracy={self.clean_accuracy:.4f}, "
            f"robust_accuracy={self.robust_accuracy:.4f})"
        )

    @property
    def chosen(self) -> Candidate:
        return self.comparison[self.comparison.chosen]

    @property
    def doubts(self) -> tuple[str, ...]:
        """Why the figures of the choice, the reference or your own model may mean nothing."""
        return self.comparison.doubts

    @property
    def clean_accuracy(self) -> float:
        return self.chosen.test.clean

    @property
    def robust_accuracy(self) -> float:
        """On the test nodes. An upper bound, since a stronger injection may exist."""
        return self.chosen.test.robust or 0.0

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write `model.safetensors`, `hardening.json` and `hardening.html`."""
        folder = Path(folder)
        if self.model is None:
            raise InputError("The chosen model is one of your own, and was not read with this comparison.")
        files = {
            MODEL_FILE: pack_weights(self.model),
            HARDENING_FILE: self.comparison.written_in(folder).model_dump_json(indent=1).encode(),
            PAGE_FILE: page(self.comparison),
        }
        HARDENING_FOLDER.write(folder, files, self.comparison.graph, overwrite)


def load_hardening(folder: str | PathLike[str]) -> Hardening:
    """Read a folder that `Hardening.save` or `gatecrash harden` wrote."""
    comparison = read_record(Path(folder, HARDENING_FILE), Comparison, "hardening", HARDENING_FORMAT)
    is_builtin = comparison[comparison.chosen].is_builtin
    return Hardening(comparison.read_from(Path(folder)), load_model(Path(folder, MODEL_FILE)) if is_builtin else None)
