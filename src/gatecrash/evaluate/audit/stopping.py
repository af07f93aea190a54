"""When an audit ends before its attacks are done."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Real

from gatecrash.core.errors import InputError
from gatecrash.core.runtime.deadline import until
from gatecrash.evaluate.audit.gates import Gate
from gatecrash.evaluate.audit.runner import AttackRunner

SHARE_FOR_CONCLUDING, JUDGES_FOR_CONCLUDING = 0.05, 2
"""The time that is kept for the findings: a share of the limit, and a multiple of what the judge's checks took."""


@dataclass(frozen=True)
class Stop:
    """`time_limit` is in seconds from when it `started`."""

    fail_fast: bool = False
    time_limit: float | None = None
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        limit = self.time_limit
        if limit is not None and (isinstance(limit, bool) or not isinstance(limit, Real) or not 0 < limit < math.inf):
            raise InputError(f"time_limit must be a number of seconds above 0, not {limit!r}.")

    def check(self, gates: Sequence[Gate]) -> None:
        if self.fail_fast and not gates:
            raise InputError("fail_fast stops at a failed gate, so it needs min_accuracy or min_recall.")

    @contextmanager
    def watching(self, runner: AttackRunner, gates: Sequence[Gate], judge_seconds: float) -> Iterator[None]:
        runner.stopping_gates, deadline = gates if self.fail_fast else (), None
        if self.time_limit is not None:
            kept = SHARE_FOR_CONCLUDING * self.time_limit + JUDGES_FOR_CONCLUDING * judge_seconds
            deadline = self.started + self.time_limit - kept
        with until(deadline):
            yield
