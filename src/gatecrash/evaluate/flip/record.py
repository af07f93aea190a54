"""The layout of `flips.json`, which is also the header of `flips.safetensors`."""

from dataclasses import dataclass
from typing import Any

from gatecrash.results.setting import AboutModel, Record, ThreatRecord

FLIPS_FORMAT = 5


@dataclass(frozen=True)
class FlipRun:
    """`seconds` leaves out the judging. `queries` are counted under query access, training included."""

    attack: str
    access: str
    settings: dict[str, Any]
    engine: str
    seconds: float
    queries: int | None


class FlipSetting(AboutModel):
    threat: ThreatRecord
    seed: int
    versions: dict[str, str]


class FlipRecord(Record):
    node: int
    before: int
    to: int | None
    after: int
    flipped: bool
    fake_nodes: int
    edges: tuple[tuple[int, int], ...]
    clean_probabilities: tuple[float, ...]
    probabilities: tuple[float, ...]
    degree_test: float
    threshold: float | None = None
    relations: tuple[tuple[int, int], ...] | None = None


class FlipsRecord(Record):
    success_rate: float
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...]
    run: FlipRun
    setting: FlipSetting
    has_model: bool
    history: tuple[tuple[float, ...], ...]
    ids: dict[int, str]
    flips: tuple[FlipRecord, ...]
