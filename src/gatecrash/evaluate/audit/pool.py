"""Every injection that an audit has judged."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gatecrash.core.threat.injection import Injection
from gatecrash.evaluate.audit.curve import Judged
from gatecrash.evaluate.audit.scopes import Scope
from gatecrash.evaluate.audit.subjects import Subject
from gatecrash.evaluate.judge import Judge
from gatecrash.results.run import Run
from gatecrash.results.verdict import Verdict


class Entry(NamedTuple):
    """`stage` is the run's name without its scope. `made` is what the attack returned, before a role completed it."""

    run: Run
    stage: str
    subject: Subject
    scope: Scope
    made: Injection


@dataclass(eq=False)
class Pool:
    """`judged` also takes the parts of injections that the curves are drawn from, so that nothing is judged twice."""

    judge: Judge
    entries: list[Entry] = field(default_factory=list)
    judged: Judged = field(default_factory=dict)

    @property
    def runs(self) -> list[Run]:
        return [entry.run for entry in self.entries]

    def verdict(self, injection: Injection) -> tuple[Injection, Verdict]:
        if (key := injection.pack()) not in self.judged:
            self.judged[key] = injection, self.judge(injection)
        return self.judged[key]

    def as_made(self, run: Run) -> Injection:
        """What a later attack under the same role can start from."""
        return next(entry.made for entry in self.entries if entry.run is run)

    def within(self, scope: Scope) -> list[Entry]:
        """Those that were made under this scope or a narrower one, whatever they aimed at."""
        return [entry for entry in self.entries if scope.holds(entry.scope)]
