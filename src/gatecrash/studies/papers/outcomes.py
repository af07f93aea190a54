"""Picking outcomes by their cells' settings."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gatecrash.defences.training import RECIPES
from gatecrash.studies.spec import Cell, ModelSpec
from gatecrash.studies.tables import Outcome, named

PAIRED_BY = ("graph", "preparation", "victim", "surrogate", "nodes", "edges", "true_labels")


class Protocol(NamedTuple):
    """What a paper may leave open about its graph and its models, in words."""

    features: str
    split: str
    model: str

    @classmethod
    def of(cls, cell: Cell) -> Protocol:
        graph, model, ends = cell.graph, cell.model, cell.budget.feature_range
        return cls(
            ("signed" if graph.components else "words") + (f", fakes in [{ends[0]:g}, {ends[1]:g}]" if ends else ""),
            ("GRB's" if graph.split_by_degree or graph.grb else "public") + ", inductive" * model.inductive,
            f"{model.layers} x {model.hidden}" + ("" if RECIPES[model.recipe].weight_decay else ", no decay"),
        )


@dataclass(frozen=True)
class Outcomes:
    items: Sequence[Outcome]

    def __bool__(self) -> bool:
        return bool(self.items)

    def where(self, **wanted: object) -> Outcomes:
        return Outcomes([item for item in self.items if all(_KEYS[key](item) == wanted[key] for key in wanted)])

    def under(self, *prefixes: str) -> Outcomes:
        """Those of the grids whose names start so."""
        return Outcomes([item for item in self.items if item.grid.startswith(prefixes)])

    def values(self, key: str) -> list[Any]:
        """The distinct values of one setting, in the study's order."""
        return list(dict.fromkeys(map(_KEYS[key], self.items)))

    def figures(self, name: str) -> list[float]:
        return [item.figures[name] for item in self.items]

    def by_seed(self, name: str) -> list[float]:
        """One mean for each seed."""
        return [statistics.fmean(self.where(seed=seed).figures(name)) for seed in self.values("seed")]

    def pooled(self, name: str) -> np.ndarray:
        """One detail of every pair, over all the outcomes."""
        return np.concatenate([item.details[name] for item in self.items])

    def gains(self, contrasts: Sequence[tuple[str, str]]) -> list[float]:
        """For each seed, how much lower the accuracy is under the first attack of a contrast than under the second.

        Cells of one seed share models and random draws, so they are not independent, and each seed gives one mean
        over its matched cells. Empty unless every contrast has some.
        """
        found: defaultdict[int, list[float]] = defaultdict(list)
        for contrast in contrasts:
            first, second = (self.where(attack=attack)._by_setting() for attack in contrast)
            if not first.keys() & second.keys():
                return []
            for key in filter(second.__contains__, first):
                found[key[0]].append(second[key] - first[key])
        return list(map(statistics.fmean, found.values()))

    def _by_setting(self) -> dict[tuple[Any, ...], float]:
        return {
            tuple(_KEYS[key](item) for key in ("seed", *PAIRED_BY)): item.figures["accuracy"] for item in self.items
        }


def _model(spec: ModelSpec | None) -> str | None:
    return None if spec is None else "adversarial " * spec.adversarial + spec.kind


_KEYS: dict[str, Any] = {
    "grid": lambda o: o.grid,
    "graph": lambda o: o.cell.graph.source,
    "preparation": lambda o: named(o.cell.graph, "source"),
    "protocol": lambda o: Protocol.of(o.cell),
    "recipe": lambda o: f"{o.cell.model.recipe}, {o.cell.model.epochs} epochs",
    "victim": lambda o: _model(o.cell.model),
    "surrogate": lambda o: _model(o.cell.surrogate),
    "attack": lambda o: (o.cell.attack and o.cell.attack.name) or o.cell.attack_name,
    "nodes": lambda o: o.cell.budget.nodes,
    "edges": lambda o: o.cell.budget.edges,
    "judged_on": lambda o: (o.cell.judged_on or o.cell.model).kind,
    "poison": lambda o: o.cell.poison,
    "true_labels": lambda o: o.cell.true_labels,
    "rho": lambda o: o.cell.rho,
    "seed": lambda o: o.cell.seed,
}
