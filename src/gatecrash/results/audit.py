"""What an audit found."""

import math
from dataclasses import dataclass
from typing import ClassVar

from torch import nn

from gatecrash.core.threat.injection import Injection
from gatecrash.metrics.detectability import Detectability
from gatecrash.results.alarms import Alarms
from gatecrash.results.details import Details
from gatecrash.results.run import Harm, Run, harm_to_class, harm_to_goal
from gatecrash.results.setting import Record, Setting
from gatecrash.results.size import Size
from gatecrash.results.trust import TrustScores
from gatecrash.results.verdict import Verdict


@dataclass(frozen=True)
class GateOutcome:
    """`worst` is the lowest accuracy, or recall of `of_class`, that any injection reached, and `by` says which."""

    of_class: int | None
    least: float
    worst: float
    by: str
    passed: bool


class CurvePoint(Record):
    """The worst figures that were reached with at most so many fake nodes and edges."""

    nodes: int
    edges: int
    accuracy: float | None
    success: float
    recall: tuple[float | None, ...]


class ColumnUse(Record):
    """With this column at its `typical` real value, the flipped targets regain that `share` of their lost margins.

    `fake` is its mean, or its commonest category, in the fake nodes. `key` names it in `Threat(fixed=...)`.
    """

    name: str
    key: str
    fake: float | str
    typical: float | str
    share: float


class Breaking(Record):
    """The smallest injection found that leaves the figure at `left`, where a gate fails or half the damage is done."""

    size: Size
    left: float
    is_gate: bool


class Finding(Record):
    """A closer look at the run that did most for the goal or, with `of_class`, most against the rare class.

    Only the last finding has the `alarms` without and with that run, its `columns`, the smallest injection that is
    `breaking`, and the place of the strongest run that went `unnoticed`.
    """

    of_class: int | None
    run: int
    curve: tuple[CurvePoint, ...]
    detectability: Detectability
    alarms: tuple[Alarms, Alarms] | None = None
    columns: tuple[ColumnUse, ...] = ()
    breaking: Breaking | None = None
    unnoticed: int | None = None


class Convergence(Record):
    """How the suite's search went for the goal or, with `aimed_at`, for the rare class or a gate.

    `restarts` has the share of those targets that each independent restart left, and `disagreement` is the range of
    the lowest three. `last_gain` is the share that the last annealing still won.
    `gradients` is what the check of the model's gradients found. `freedoms` are those that annealing searched.
    """

    COMPARED: ClassVar[int] = 3

    aimed_at: str | None
    gradients: str | None
    restarts: tuple[float, ...]
    disagreement: float
    last_gain: float
    settled: bool
    freedoms: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class AuditFigures:
    """`runs` holds every attack's injection and verdict. The headline figures are the strongest run's.

    `findings` look closer at the strongest run and, on unbalanced classes, at the worst one for the rare class.
    """

    setting: Setting
    clean: Verdict
    runs: tuple[Run, ...]
    findings: tuple[Finding, ...]
    details: Details
    gates: tuple[GateOutcome, ...] = ()
    notes: tuple[str, ...] = ()
    victim: nn.Module | None = None
    """A copy of the model, if it is a built-in one. It is saved with the result."""
    convergence: tuple[Convergence, ...] = ()
    """One for each figure that the suite attacked, the goal's first. Empty if the attacks were named."""
    doubts: tuple[str, ...] = ()
    """Why the figures may mean nothing."""
    trust: TrustScores | None = None
    """What the rule of a `Trusted` model costs honest new nodes, and what it leaves to established accounts."""
    without_edges: Verdict | None = None
    """The clean figures on a graph that keeps only its self-loops. None if the model fails there."""
    unfinished: tuple[str, ...] = ()
    """Why some figure's search is unfinished. No gate on that figure passes."""

    @property
    def strongest(self) -> Run:
        return max(self.runs, key=lambda run: harm_to_goal(self.setting.goal.to)(run.verdict))

    @property
    def rare_class(self) -> int | None:
        """The rare class, if the classes are unbalanced and the goal leaves room for a finding on it."""
        return self.findings[-1].of_class

    @property
    def target_class(self) -> int | None:
        """The labelled targets' only class, if they have one. Their accuracy is then its recall."""
        present = [number for number, recall in enumerate(self.clean.recall) if recall is not None]
        return present[0] if len(present) == 1 else None

    @property
    def recalled_class(self) -> int | None:
        """The class whose recall the report leads with, if any."""
        if self.rare_class is not None:
            return self.rare_class
        return self.target_class if self.setting.goal.to is None or len(self.clean.recall) == 2 else None

    def leading_figure(self, verdict: Verdict) -> float:
        """The rare class's recall, if there is a finding on it, or else the share of targets that still stand."""
        if self.rare_class is not None:
            return verdict.recall[self.rare_class] or 0.0
        return (
            verdict.accuracy if self.setting.goal.to is None and verdict.accuracy is not None else 1 - verdict.success
        )

    @property
    def worst_for_rare_class(self) -> Run | None:
        """The run that left the rare class with the lowest recall."""
        return None if self.rare_class is None else self.runs[self.findings[-1].run]

    @property
    def strongest_copies(self) -> Run | None:
        """The strongest run whose fake rows are all real rows, if the audit tried that narrower threat."""
        return self._worst_copies(harm_to_goal(self.setting.goal.to))

    @property
    def worst_copies_for_rare_class(self) -> Run | None:
        return None if self.rare_class is None else self._worst_copies(harm_to_class(self.rare_class))

    def _worst_copies(self, harm: Harm) -> Run | None:
        copies = (run for run in self.runs if run.features == "copies" != self.setting.threat.features)
        return max(copies, key=lambda run: harm(run.verdict), default=None)

    @property
    def disagreement(self) -> float | None:
        """The most that the best restarts against one figure differed by, as a share of its targets."""
        return max((search.disagreement for search in self.convergence), default=None)

    @property
    def settled(self) -> bool | None:
        """Whether they agreed closely for every figure. None if the attacks were named, and so not restarted."""
        if self.unfinished:
            return False
        return all(search.settled for search in self.convergence) if self.convergence else None

    @property
    def passed(self) -> bool:
        """Whether there is no doubt, and any `min_accuracy` and `min_recall` held under every injection.

        Without a gate, an unfinished search does not pass.
        """
        return not self.doubts and (all(gate.passed for gate in self.gates) if self.gates else not self.unfinished)

    @property
    def injection(self) -> Injection:
        return self.strongest.injection

    @property
    def clean_accuracy(self) -> float:
        """NaN if no target has a label."""
        return math.nan if self.clean.accuracy is None else self.clean.accuracy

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
