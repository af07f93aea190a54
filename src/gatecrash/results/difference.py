"""What `compare` found: the layout of `comparison.json`."""

from typing import Literal

from pydantic import Field

from gatecrash.results.alarms import Alarms
from gatecrash.results.setting import FileName, Record, Setting
from gatecrash.results.trust import TrustScores

COMPARISON_FORMAT = 2


class Paired(Record):
    """A figure of both models. `low` and `high` bound the new one less the old one, with 95% confidence."""

    old: float
    new: float
    low: float
    high: float

    @property
    def difference(self) -> float:
        return self.new - self.old

    @property
    def verdict(self) -> Literal["worse", "better", "no difference"]:
        return "worse" if self.high < 0 else "better" if self.low > 0 else "no difference"


class Difference(Record):
    """About the goal's figure or, with `of_class`, a recall.

    `own` has each model's figure under the attacks that were made for it, and `replayed` under the other's.
    `attacked` takes the worst of both, and of a search from there.
    """

    of_class: int | None
    targets: int
    clean: Paired
    attacked: Paired
    own: tuple[float, float]
    replayed: tuple[float | None, float | None]


class Exposed(Record):
    """`margins` are its clean ones, in the old model and in the new."""

    id: str
    label: int
    degree: int
    margins: tuple[float, float]


class Side(Record):
    """`alarms` are those without an attack."""

    setting: Setting
    alarms: Alarms | None
    trust: TrustScores | None
    injection_file: FileName | None = None


class Differences(Record):
    """`figures` has the one that matters most first.

    `newly_exposed` fell to some injection in the new model, and stood under all in the old. `no_longer_exposed`
    counts the reverse.
    """

    format: str = "gatecrash-comparison"
    version: int = COMPARISON_FORMAT
    figures: tuple[Difference, ...] = Field(min_length=1)
    max_drop: float | None
    passed: bool
    doubts: tuple[str, ...]
    notes: tuple[str, ...]
    has_labels: bool
    newly_exposed: tuple[Exposed, ...]
    no_longer_exposed: int
    old: Side
    new: Side
