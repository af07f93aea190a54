"""What `flip` found."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, overload

import numpy as np
from torch import nn

from gatecrash.core.graph.selection import ids_of
from gatecrash.evaluate.audit.record import AboutGraph, GraphRecord, ModelRecord, ThreatRecord, package_versions
from gatecrash.evaluate.flip.judge import Flip, FlipJudge


@dataclass(frozen=True)
class FlipRun:
    """`seconds` leaves out the judging. `queries` are counted under query access, training included."""

    attack: str
    access: str
    settings: dict[str, Any]
    engine: str
    seconds: float
    queries: int | None


class FlipSetting(AboutGraph):
    model: ModelRecord
    threat: ThreatRecord
    seed: int
    versions: dict[str, str]


@dataclass(frozen=True, eq=False, repr=False)
class Flips(Sequence[Flip]):
    """One `Flip` for each node, in the order asked.

    Attributes:
        ids: The user's id of every node that was attacked or linked.
        history: If there is just one node, its probabilities after each edge.
        victim: A copy of the model, if it is a built-in one.
        doubts: Why the figures may mean nothing.
    """

    flips: tuple[Flip, ...]
    run: FlipRun
    setting: FlipSetting
    ids: dict[int, str]
    history: tuple[tuple[float, ...], ...] = ()
    notes: tuple[str, ...] = ()
    victim: nn.Module | None = None
    doubts: tuple[str, ...] = ()

    @classmethod
    def of(cls, judge: FlipJudge, flips: list[Flip], run: FlipRun, seed: int, notes: Sequence[str] = ()) -> "Flips":
        model, graph = judge.model, judge.graph
        setting = FlipSetting(
            graph=GraphRecord.of(graph),
            model=ModelRecord.of(model),
            threat=ThreatRecord(**vars(judge.budget.threat)),
            seed=int(seed),
            versions=package_versions(),
        )
        nodes = np.unique([node for flip in flips for node in (flip.node, *flip.partners) if node < graph.num_nodes])
        ids = dict(zip(nodes.tolist(), ids_of(graph, nodes), strict=True))
        history = tuple(judge.edge_by_edge(flips[0])) if len(flips) == 1 else ()
        return cls(tuple(flips), run, setting, ids, history, (*notes, *model.notes), model.builtin, judge.doubts())

    def __repr__(self) -> str:
        return f"Flips({sum(flip.flipped for flip in self)} of {len(self)} flipped by {self.run.attack})"

    def __len__(self) -> int:
        return len(self.flips)

    @overload
    def __getitem__(self, index: int) -> Flip: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Flip]: ...
    def __getitem__(self, index: int | slice) -> Flip | Sequence[Flip]:
        return self.flips[index]

    @property
    def success_rate(self) -> float:
        return sum(flip.flipped for flip in self) / len(self)

    @property
    def clean_success_rate(self) -> float:
        """The share whose goal is met with no injection. It is above 0 only when judged on another model."""
        return sum(flip.margin_of(flip.clean_probabilities) > 0 for flip in self) / len(self)

    def ranked(self) -> list[Flip]:
        """The most exposed first: by the fewest edges that flipped them, then by the margin reached."""
        return sorted(self, key=lambda flip: (flip.edges if flip.flipped else np.inf, -flip.margin))

    def to_dict(self) -> dict[str, Any]:
        """The content of `flips.json`."""
        from gatecrash.evaluate.flip import files as flip_files

        return flip_files.describe(self, Path()).model_dump(mode="json")

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the injections, `flips.json`, `flips.csv` and a built-in model."""
        from gatecrash.evaluate.flip import files as flip_files

        flip_files.save(self, Path(folder), overwrite)
