"""What an audit found."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from torch import nn

from gatecrash.core.injection import Injection
from gatecrash.evaluate.judge import Verdict
from gatecrash.evaluate.record import Setting


@dataclass(frozen=True, eq=False)
class Run:
    """One attack under one access. `engine` is the way that its outputs and gradients were computed."""

    attack: str
    access: str
    settings: dict[str, Any] = field(repr=False)
    engine: str | None
    seconds: float
    verdict: Verdict = field(repr=False)
    injection: Injection = field(repr=False)

    @property
    def accuracy(self) -> float:
        return self.verdict.accuracy


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """`runs` holds every attack's injection and verdict. The headline figures are the strongest run's."""

    setting: Setting
    clean: Verdict
    runs: tuple[Run, ...]
    notes: tuple[str, ...] = ()
    victim: nn.Module | None = None
    """A copy of the model, if it is a built-in one. It is saved with the result."""

    def __repr__(self) -> str:
        return f"Result(clean_accuracy={self.clean_accuracy:.4f}, robust_accuracy={self.robust_accuracy:.4f})"

    @property
    def strongest(self) -> Run:
        return max(self.runs, key=lambda run: (run.verdict.success, -run.accuracy))

    @property
    def injection(self) -> Injection:
        return self.strongest.injection

    @property
    def clean_accuracy(self) -> float:
        return self.clean.accuracy

    @property
    def robust_accuracy(self) -> float:
        """The accuracy under the strongest injection: an upper bound, since a stronger one may exist."""
        return self.strongest.accuracy

    @property
    def flips_per_fake_node(self) -> float:
        return len(self.strongest.verdict.flipped) / max(self.injection.num_nodes, 1)

    @property
    def exposed(self) -> tuple[int, ...]:
        """The targets that fell to any injection. No single one within the budget need flip them all."""
        return tuple(sorted({node for run in self.runs for node in run.verdict.flipped}))

    def to_dict(self) -> dict[str, Any]:
        """The content of `result.json`."""
        from gatecrash.evaluate import result_files

        return result_files.describe(self)[0].model_dump(mode="json")

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write `result.json`, every injection and, if it is a built-in one, the model."""
        from gatecrash.evaluate import result_files

        result_files.save(self, Path(folder), overwrite)
