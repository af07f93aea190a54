"""One attack's injection and verdict, and the orders in which verdicts are ranked."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from gatecrash.core.threat.injection import Injection
from gatecrash.results.verdict import Verdict

QUICK = "quick "
"""Starts the names of a quick search's runs, once the standard search has followed."""
NO_ATTACK = "none"
UNKNOWN_ACCESS = "unknown"
"""Of an injection that another tool made."""
PART = " (part)"
"""Ends the name of a run that holds only some of another's fake nodes."""
SMALLER_BUDGET = "budget "
"""Starts the name of a run under less than the whole budget."""
UNNOTICED = "unnoticed"
"""Names the strongest injection that the outlier detector missed."""

Harm = Callable[[Verdict], tuple[float, ...]]
"""A sort key: the larger, the worse for the model."""


@dataclass(frozen=True, eq=False)
class Run:
    """One attack under one access.

    `engine` is the way that its outputs and gradients were computed, and `queries` how often it asked the model,
    where that is counted. `at_rare_class` says that it aimed at the rare class alone, and `aimed_at` names that or
    a gate's figure. Whatever it aimed at, its verdict is over all the targets. Under a narrower threat than the audited
    one, `features` is that threat's domain.
    """

    attack: str
    access: str
    settings: dict[str, Any] = field(repr=False)
    engine: str | None
    seconds: float
    verdict: Verdict = field(repr=False)
    injection: Injection = field(repr=False)
    queries: int | None = None
    at_rare_class: bool = False
    aimed_at: str | None = None
    features: str | None = None

    @property
    def accuracy(self) -> float:
        """NaN if no target has a label."""
        return math.nan if self.verdict.accuracy is None else self.verdict.accuracy

    @property
    def is_for_the_curve(self) -> bool:
        return self.attack.startswith(SMALLER_BUDGET)

    @property
    def title(self) -> str:
        aim = "the rare class" if self.at_rare_class else self.aimed_at
        return f"{self.attack}, {self.access}" + (f", aimed at {aim}" if aim else "")


def harm_to_goal(to: int | None) -> Harm:
    """With no wanted class, accuracy decides. Success counts unlabelled targets too, so the two can disagree."""
    if to is None:
        return lambda verdict: (-(verdict.accuracy or 0), verdict.success)
    return lambda verdict: (verdict.success, -(verdict.accuracy or 0))


def harm_to_class(number: int) -> Harm:
    return lambda verdict: (-(verdict.recall[number] or 0),)


def settings_of(attack: object) -> dict[str, Any]:
    settings = {field.name: getattr(attack, field.name) for field in fields(attack)} if is_dataclass(attack) else {}
    return to_jsonable_python(settings, fallback=repr)
