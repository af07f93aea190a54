"""The order of an audit's searches, and what a stop leaves of them. Gated figures come first."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from gatecrash.core.runtime.deadline import Stopped
from gatecrash.evaluate.audit import schedule
from gatecrash.evaluate.audit.ladder import Ladder
from gatecrash.evaluate.audit.runner import AttackRunner
from gatecrash.evaluate.audit.situation import Situation
from gatecrash.evaluate.audit.subjects import Subject
from gatecrash.results.audit import Convergence
from gatecrash.results.run import QUICK

WENT_ON = "A gate held under the quick search, so its figure got the standard one too."
STILL_GAINING = "The search was still gaining close to a gate's minimum when its effort ran out."


class Outcome(NamedTuple):
    """There is a ladder for each subject that the suite finished. `unfinished` says why of the others."""

    convergence: tuple[Convergence, ...]
    notes: list[str]
    ladders: list[Ladder]
    unfinished: dict[Subject, str]


class Step(NamedTuple):
    subject: Subject
    run: Callable[[], object]


def gated_first(steps: Sequence[Step], runner: AttackRunner) -> dict[Subject, str]:
    """Runs the steps. Gives the subjects that a stop left unfinished, each with the reason."""
    steps = sorted(steps, key=lambda step: not step.subject.gates)
    for place, step in enumerate(steps):
        try:
            runner.stop_if_due()
            step.run()
        except Stopped as stop:
            reason = f"The audit stopped {stop}, and the attacks that it lacks may do more harm."
            return dict.fromkeys((step.subject for step in steps[place:]), reason)
    return {}


def run_suite(situations: Sequence[Situation], in_full: Callable[[Subject], Situation] | None) -> Outcome:
    """If the situations are for a quick search, a gate that holds under it gets the one `in_full` before it passes."""
    runner, notes, found = situations[0].runner, [], dict[Subject, schedule.Searched]()

    def search(s: Situation) -> None:
        found[s.subject] = schedule.attack(s)

    def go_on(subject: Subject) -> None:
        holds = any(gate.check(runner.pool.runs).passed for gate in subject.gates)
        if in_full is None or runner.judge.doubts or not holds:
            return
        # The two searches give their runs the same names.
        runner.pool.entries[:] = [
            entry._replace(run=replace(entry.run, attack=QUICK + entry.run.attack))
            if entry.subject is subject
            else entry
            for entry in runner.pool.entries
        ]
        search(in_full(subject))
        notes.append(WENT_ON)

    steps = [Step(s.subject, partial(search, s)) for s in situations]
    steps += [Step(s.subject, partial(go_on, s.subject)) for s in situations if s.subject.gates and in_full]
    unfinished = gated_first(steps, runner)
    done = {s.subject: found[s.subject] for s in situations if s.subject not in unfinished}
    return Outcome(
        tuple(each.convergence for each in done.values()),
        [*notes, *(note for each in done.values() for note in each.notes)],
        [each.ladder for each in done.values()],
        unfinished | {subject: STILL_GAINING for subject, each in done.items() if each.is_nearing_a_gate},
    )
