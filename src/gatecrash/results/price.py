"""What `price` found: the layout of `price.json`."""

from typing import Self

from pydantic import model_validator

from gatecrash.results.alarms import Alarms
from gatecrash.results.audit import ColumnUse
from gatecrash.results.setting import FileName, Record, Setting
from gatecrash.results.size import Costs, Size
from gatecrash.results.trust import TrustScores

PRICE_FORMAT = 2


class Offer(Record):
    """One judged injection: what it takes, and the figure that it leaves."""

    cost: float
    size: Size
    left: float

    @classmethod
    def of(cls, size: Size, costs: Costs, left: float) -> Offer:
        return cls(cost=costs.of(size), size=size, left=left)


class Quote(Record):
    """The setting's threat is the ceiling. `of_class` is set if the figure is a recall.

    Attributes:
        cheapest: The cheapest injection found that leaves the figure under `below`. None if none did.
        curve: The injections that no cheaper one matched, from none at all to the most harmful.
        alarms: Without an attack, and under the cheapest injection or else the most harmful.
        columns: Those that that injection relies on.
        partner_ids: The user's ids of the real nodes that it links to.
    """

    format: str = "gatecrash-price"
    version: int = PRICE_FORMAT
    cheapest: Offer | None
    below: float
    costs: Costs
    ceiling: Size
    min_cost: float | None
    passed: bool
    doubts: tuple[str, ...]
    notes: tuple[str, ...]
    of_class: int | None
    has_labels: bool
    curve: tuple[Offer, ...]
    alarms: tuple[Alarms, Alarms] | None
    columns: tuple[ColumnUse, ...]
    trust: TrustScores | None
    attacks: int
    setting: Setting
    partner_ids: dict[int, str]
    fake_prefix: str
    injection_file: FileName | None = None

    @model_validator(mode="after")
    def _has_a_curve(self) -> Self:
        if not self.curve:
            raise ValueError("it has no curve")
        return self
