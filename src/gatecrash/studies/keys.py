"""The names of a study's files: digests of all that their content depends on."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from gatecrash.attacks.manner import PLAIN
from gatecrash.core.graph.graph import SPLITS, Graph
from gatecrash.results.run import settings_of
from gatecrash.studies.spec import Cell, Spec

# Keys that the first release lacked, each with the value that does what it did. Leaving those out finds its files.
LATER_KEYS = {
    "adversarial": False,
    "inductive": False,
    "surrogate": None,
    "true_labels": False,
    "rho": None,
    "stealth": False,
    "retrainings": 1,
    "feature_range": None,
}
LATER_ATTACK_SETTINGS = {"cosine": "outputs", "wiring_steps": 1, "homophily": 0.0, "manner": asdict(PLAIN)}


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]


def graph_key(graph: Graph) -> list[str]:
    return [graph.fingerprint, digest([getattr(graph, split).tolist() for split in SPLITS])]


def spec_key(spec: Spec, include: set[str] | None = None) -> dict[str, Any]:
    return _without(spec.model_dump(mode="json", include=include), LATER_KEYS)


def cell_key(cell: Cell, graph: list[str]) -> dict[str, Any]:
    """The cell's settings, with its attack's defaults and its graph's content in place of their names."""
    if cell.attack is None:
        return spec_key(cell) | {"graph": graph}
    attack = cell.build_attack()
    # The name seeds an attack, except under a given surrogate. There `mta` with rho = 0 is the same cell as `maa`.
    name = cell.attack_name if cell.surrogate is None else type(attack).__name__
    return spec_key(cell) | {"graph": graph, "attack": [name, _without(settings_of(attack), LATER_ATTACK_SETTINGS)]}


def _without(content: dict[str, Any], entries: Mapping[str, object]) -> dict[str, Any]:
    return {
        key: _without(value, entries) if isinstance(value, dict) else value
        for key, value in content.items()
        if (key, value) not in entries.items()
    }
