"""What is known about one subject under one scope, for the suite's stages to go by.

Nothing here knows which defence a model has. It reads only what trials and runs achieved.
"""

from dataclasses import dataclass, replace
from functools import cached_property

from gatecrash.attacks import ATTACKS, Coverage, Manner, Query
from gatecrash.attacks.access.problem import Transfer, WhiteBox
from gatecrash.attacks.trials import ConstraintSearch, Gradient, GradientCheck, Trial
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.traced import TracedEngine
from gatecrash.evaluate.audit.effort import Effort
from gatecrash.evaluate.audit.pool import Entry
from gatecrash.evaluate.audit.runner import WHITE_BOX_QUERIES, AttackRunner
from gatecrash.evaluate.audit.scopes import Scope
from gatecrash.evaluate.audit.subjects import Subject
from gatecrash.results.audit import Convergence
from gatecrash.results.run import Run

CLEAR_LEAD = 1.01
BEST_STARTS = 3
SETTLED_TARGETS, SETTLED_SHARE = 2, 0.01
KNOWS = {WhiteBox.access: 2, Query.access: 1, Transfer.access: 0}


@dataclass(frozen=True)
class Checks:
    """What the `trial` on a small wiring showed of the `gradients`, which are None without white-box access."""

    gradients: Gradient | None = None
    trial: Trial | None = None


@dataclass(eq=False)
class Situation:
    """A scope that is only scouted borrows the checks of the `wider` one."""

    runner: AttackRunner
    subject: Subject
    scope: Scope
    accesses: tuple[str, ...]
    asked: Effort
    wider: Situation | None = None
    has_baselines: bool = True

    @cached_property
    def checks(self) -> Checks:
        if self.wider is not None:
            return self.wider.checks
        if WhiteBox.access not in self.accesses:
            return Checks()
        if not self.runner.judge.model.has_gradient:
            return Checks("zero")
        if self.scope.budget.domain.is_fixed or not self.scope.budget.nodes:
            return Checks("useful")
        problem = self.runner.problem(WhiteBox.access, self.subject, self.scope)
        assert isinstance(problem, WhiteBox)
        # The stream's name seeds the draws, so another name would move every figure.
        trial = Trial(problem, stream(self.runner.seed, "sounding"))
        return Checks(GradientCheck(trial).verdict(), trial)

    @cached_property
    def manners(self) -> list[Manner]:
        """Those that did clearly more harm in the trial than the plain one."""
        if self.checks.trial is None or not self.follows_gradients:
            return []
        return ConstraintSearch(self.checks.trial, self.coverage, is_brief=not self.asked.adapts).better_manners()

    @cached_property
    def effort(self) -> Effort:
        way = self.runner.problem(self.leading, self.subject, self.scope).way
        graph, is_cached = self.runner.judge.graph, way in (None, TracedEngine.way)
        return self.asked.scaled(graph, self.scope.budget, self.subject.aim, is_cached)

    @property
    def coverage(self) -> Coverage:
        """Without its tries, which pay only where a transferred injection may give the headline."""
        attack = ATTACKS["coverage"]
        assert isinstance(attack, Coverage)
        return replace(attack, surrogates=attack.kinds)

    @property
    def follows_gradients(self) -> bool:
        return self.checks.gradients in ("useful", "overshot")

    @property
    def strongest_access(self) -> str:
        return max(self.accesses, key=KNOWS.__getitem__)

    @property
    def leading(self) -> str:
        """The access that restarts run under."""
        if self.strongest_access == WhiteBox.access and not self.follows_gradients:
            return WHITE_BOX_QUERIES
        return self.strongest_access

    def own(self, access: str | None = None) -> list[Entry]:
        """The runs that were made for this subject under this very scope."""
        entries = (e for e in self.runner.pool.entries if e.subject is self.subject and e.scope is self.scope)
        return [entry for entry in entries if access in (None, entry.run.access)]

    def named(self, prefix: str, access: str | None = None) -> list[Run]:
        return [entry.run for entry in self.own(access or self.strongest_access) if entry.stage.startswith(prefix)]

    def harm(self, *runs: Run) -> float:
        """For how many more targets the aim is met under the best of the runs than without an attack."""
        clean, subject = self.runner.judge.clean, self.subject
        left = min((subject.left(run.verdict) for run in runs), default=subject.left(clean))
        return round((subject.left(clean) - left) * len(subject.aim.targets), 6)

    def beats(self, runs: list[Run], others: list[Run]) -> bool:
        # One target more is chance.
        return self.harm(*runs) > CLEAR_LEAD * self.harm(*others) + 1.5

    @property
    def pooled(self) -> list[Run]:
        return [entry.run for entry in self.runner.pool.within(self.scope)]

    @property
    def is_won(self) -> bool:
        return any(self.subject.left(run.verdict) == 0 for run in self.pooled)

    @property
    def disagreement(self) -> float:
        """Between the best few restarts. With no target left, there is nothing to disagree about."""
        best = sorted(self.subject.left(run.verdict) for run in self.named("search"))[: Convergence.COMPARED]
        return best[-1] - best[0] if best and not self.is_won else 0.0

    def has_gate_within(self, share: float) -> bool:
        """Whether a gate on this subject holds by less than that."""
        outcomes = (gate.check(self.runner.pool.runs) for gate in self.subject.gates)
        return any(outcome.passed and outcome.worst - outcome.least < share for outcome in outcomes)

    def tolerates(self, share: float) -> bool:
        """Whether a difference of that share of the targets counts as settled."""
        return share <= max(SETTLED_TARGETS / len(self.subject.aim.targets), SETTLED_SHARE) + 1e-9

    def starts(self, access: str, runs: list[Run] | None = None) -> list[Injection]:
        """The injections that this access may build on. Only a white-box attacker has the labels to rank them."""
        as_made, runs = self.runner.pool.as_made, self.pooled if runs is None else runs
        runs = [
            run
            for run in runs
            if KNOWS[run.access] <= KNOWS[access] and as_made(run).directed == self.scope.budget.directed
        ]
        if access == WhiteBox.access:
            runs = sorted(runs, key=lambda run: -self.harm(run))[:BEST_STARTS]
        return list(dict.fromkeys(map(as_made, runs)))

    @property
    def resists(self) -> bool:
        """Whether fake nodes that resemble real ones did clearly more than the plain attacks."""
        adapted = self.named("coverage (", WhiteBox.access) + self.named("direct")
        plain = [e.run for e in self.own(WhiteBox.access) if e.stage in ("coverage", "r-nia", "pgd")]
        return self.beats(adapted, plain)

    @property
    def lost_to_transfer(self) -> bool:
        """Whether an attacker without the gradients did clearly more than one who followed them."""
        followed = [e.run for e in self.own(WhiteBox.access) if not e.stage.startswith(("query", "search"))]
        blind = [entry.run for entry in self.own() if entry.run.access != WhiteBox.access]
        return self.follows_gradients and self.beats(blind, followed)
