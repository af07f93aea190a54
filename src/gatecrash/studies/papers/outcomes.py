"""Picking outcomes by their cells' settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gatecrash.studies.tables import Outcome


@dataclass(frozen=True)
class Outcomes:
    items: Sequence[Outcome]

    def where(self, **wanted: object) -> "Outcomes":
        return Outcomes([item for item in self.items if wanted.items() <= _keys(item).items()])

    def values(self, key: str) -> list[Any]:
        """The distinct values of one setting, in the study's order."""
        return list(dict.fromkeys(_keys(item)[key] for item in self.items))

    def figures(self, name: str) -> list[float]:
        return [item.figures[name] for item in self.items]

    def pooled(self, name: str) -> np.ndarray:
        """One detail of every pair, over all the outcomes."""
        return np.concatenate([item.details[name] for item in self.items])


def _keys(outcome: Outcome) -> dict[str, Any]:
    cell = outcome.cell
    return {
        "grid": outcome.grid,
        "graph": cell.graph.source,
        "recipe": f"{cell.model.recipe}, {cell.model.epochs} epochs",
        "attack": cell.attack.name or cell.attack.attack,
        "nodes": cell.budget.nodes,
        "judged_on": (cell.judged_on or cell.model).kind,
        "poison": cell.poison,
        "seed": cell.seed,
    }
