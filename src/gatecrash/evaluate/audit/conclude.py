"""From judged runs to a result: the findings, their curves and details, and the gates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.goal import Aim
from gatecrash.core.threat.injection import Injection
from gatecrash.engine import Engine
from gatecrash.evaluate.audit.breaking import breaking
from gatecrash.evaluate.audit.curve import Judged, rungs
from gatecrash.evaluate.audit.details import details_of
from gatecrash.evaluate.audit.gates import Gate
from gatecrash.evaluate.audit.reliance import columns_used
from gatecrash.evaluate.audit.result import Result
from gatecrash.evaluate.audit.subjects import Subject, subjects_of
from gatecrash.evaluate.judge import Judge
from gatecrash.metrics.classes import imbalance
from gatecrash.results.alarms import Alarms
from gatecrash.results.audit import Finding
from gatecrash.results.run import NO_ATTACK, UNNOTICED, Harm, Run, harm_to_class, harm_to_goal
from gatecrash.results.setting import Setting
from gatecrash.results.size import Size


def rare_class_aim(graph: Graph, aim: Aim) -> Aim | None:
    """Passing the rare class's targets off as the common class, unless the goal names a class already."""
    unbalanced = imbalance(graph)
    if unbalanced is None or aim.to is not None:
        return None
    rare = aim.targets[graph.y.numpy()[aim.targets] == unbalanced.rare]
    return Aim(rare, unbalanced.common, aim.barred) if 0 < len(rare) < len(aim.targets) else None


def with_parts(judged: Judged, runs: Sequence[Run]) -> tuple[list[Run], list[Run]]:
    """The runs, and every injection that was judged, starting with none at all.

    Adding nothing, or only part of an injection, is within the budget too. Where that beats every run, it becomes one.
    """
    judge, subjects = judged.judge, _subjects(judged.judge)
    runs, every = list(runs), [judged.nothing(runs[0].access), *runs]
    while True:
        for (subject, harm), size in product(subjects, rungs(Size.allowed_by(judge.budget))):
            if not judged.size(best := _strongest(runs, harm)).fits(size):
                every.append(judged.part(best, size, subject.aim.targets))
        leaders = dict.fromkeys(_strongest([*runs, *every], harm) for _, harm in subjects)
        if all(leader in runs for leader in leaders):
            return runs, every
        runs += [leader for leader in leaders if leader not in runs]


def _subjects(judge: Judge) -> list[tuple[Subject, Harm]]:
    subjects = subjects_of(judge.graph, judge.aim, rare_class_aim(judge.graph, judge.aim), ())
    return [(s, harm_to_goal(s.aim.to) if s.of_class is None else harm_to_class(s.of_class)) for s in subjects]


def conclude(
    judged: Judged,
    setting: Setting,
    runs: Sequence[Run],
    gates: Sequence[Gate],
    notes: Sequence[str],
    engine: Engine | None = None,
    unfinished: Mapping[Subject, str] | None = None,
) -> Result:
    """`engine` is the victim's, if one is at hand. `unfinished` says why of each subject whose search is."""
    judge, subjects = judged.judge, _subjects(judged.judge)
    runs, every = with_parts(judged, runs)
    leaders = [_strongest(runs, harm) for _, harm in subjects]
    findings = [
        Finding(
            of_class=subject.of_class,
            run=runs.index(leader),
            curve=judged.points(every, harm),
            detectability=judge.detector(leader.injection),
        )
        for (subject, harm), leader in zip(subjects, leaders, strict=True)
    ]
    last, leader = subjects[-1][0], leaders[-1]
    closer = {
        "alarms": alarms_under(judge, leader, judge.sought_class if last.of_class is None else last.of_class),
        "columns": columns_used(judge, leader, last.aim.targets, engine),
        "breaking": breaking(judged, every, last, gates),
        "unnoticed": next((place for place, run in enumerate(runs) if run.attack == UNNOTICED), None),
    }
    findings[-1] = findings[-1].model_copy(update=closer)
    featured = [(leader, subject.aim.targets) for (subject, _), leader in zip(subjects, leaders, strict=True)]
    reasons = tuple(dict.fromkeys((unfinished or {}).values()))
    is_unattacked = reasons and all(run.attack == NO_ATTACK for run in runs)
    doubts = judge.doubts if is_unattacked else judge.doubts_after_attack()
    barred = gates if doubts else [gate for subject in unfinished or () for gate in subject.gates]
    return Result(
        setting,
        judge.clean,
        tuple(runs),
        tuple(findings),
        details_of(judge, featured),
        tuple(replace(gate.check(every), passed=False) if gate in barred else gate.check(every) for gate in gates),
        tuple(notes),
        judge.model.storable,
        doubts=doubts,
        without_edges=judge.without_edges,
        unfinished=reasons,
    )


def _strongest(runs: Sequence[Run], harm: Harm) -> Run:
    return max(runs, key=lambda run: harm(run.verdict))


def alarms_under(judge: Judge, run: Run, of_class: int | None) -> tuple[Alarms, Alarms] | None:
    if of_class is None or (clean := judge.alarms(Injection.empty(judge.graph), of_class)) is None:
        return None
    return clean, judge.alarms(run.injection, of_class) or clean
