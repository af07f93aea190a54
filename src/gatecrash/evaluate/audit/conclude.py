"""From judged runs to a result: the findings, their curves and details, and the gates."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.goal import Aim
from gatecrash.core.threat.injection import Injection
from gatecrash.evaluate.audit.curve import Judged, stages
from gatecrash.evaluate.audit.details import details_of
from gatecrash.evaluate.audit.gates import Gate
from gatecrash.evaluate.audit.result import Result
from gatecrash.evaluate.judge import Judge
from gatecrash.metrics.classes import imbalance
from gatecrash.metrics.detectability import Detector
from gatecrash.results.audit import CurvePoint, Finding
from gatecrash.results.run import NO_ATTACK, Harm, Run, harm_to_class, harm_to_goal
from gatecrash.results.setting import Setting


def rare_class_aim(graph: Graph, aim: Aim) -> Aim | None:
    """Passing the rare class's targets off as the common class, unless the goal names a class already."""
    unbalanced = imbalance(graph)
    if unbalanced is None or aim.to is not None:
        return None
    rare = aim.targets[graph.y.numpy()[aim.targets] == unbalanced.rare]
    return Aim(rare, unbalanced.common, aim.barred) if 0 < len(rare) < len(aim.targets) else None


def conclude(
    judge: Judge,
    setting: Setting,
    runs: Sequence[Run],
    gates: Sequence[Gate],
    notes: Sequence[str],
    seen: Judged | None = None,
) -> Result:
    subjects: list[tuple[int | None, Harm, Ints]] = [(None, harm_to_goal(judge.aim.to), judge.aim.targets)]
    if rare := rare_class_aim(judge.graph, judge.aim):
        number = int(judge.graph.y[rare.targets[0]])
        subjects.append((number, harm_to_class(number), rare.targets))

    nothing = Run(NO_ATTACK, runs[0].access, {}, None, 0.0, judge.clean, Injection.empty(judge.graph))
    runs, judged = list(runs), [nothing, *runs]
    seen = seen or {}
    # Adding nothing, or only part of an injection, is within the budget too. Where that beats every run, it
    # becomes one.
    while True:
        curves = [[nothing, *stages(_strongest(runs, harm), judge, wanted, seen)] for _, harm, wanted in subjects]
        judged += [stage for curve in curves for stage in curve]
        leaders = dict.fromkeys(_strongest([*runs, *judged], harm) for _, harm, _ in subjects)
        if all(leader in runs for leader in leaders):
            break
        runs += [leader for leader in leaders if leader not in runs]

    detector = Detector(judge.graph, judge.budget.stealth)
    findings = tuple(
        Finding(
            of_class=of_class,
            run=runs.index(curve[-1]),
            curve=_points(curve, harm),
            detectability=detector(curve[-1].injection),
        )
        for (of_class, harm, _), curve in zip(subjects, curves, strict=True)
    )
    featured = [(curve[-1], wanted) for (_, _, wanted), curve in zip(subjects, curves, strict=True)]
    outcomes = [gate.check(judged) for gate in gates]
    return Result(
        setting,
        judge.clean,
        tuple(runs),
        findings,
        details_of(judge, featured),
        tuple(replace(outcome, passed=False) if judge.doubts else outcome for outcome in outcomes),
        tuple(notes),
        judge.model.builtin,
        doubts=judge.doubts,
    )


def _strongest(runs: Sequence[Run], harm: Harm) -> Run:
    return max(runs, key=lambda run: harm(run.verdict))


def _points(curve: Sequence[Run], harm: Harm) -> tuple[CurvePoint, ...]:
    """A budget allows every smaller stage too, so each point has the worst figures so far."""
    worst_so_far = accumulate(curve, lambda worst, stage: _strongest([stage, worst], harm))
    points = {
        (stage.injection.num_nodes, stage.injection.num_edges): CurvePoint(
            nodes=stage.injection.num_nodes,
            edges=stage.injection.num_edges,
            accuracy=worst.verdict.accuracy,
            success=worst.verdict.success,
            recall=worst.verdict.recall,
        )
        for stage, worst in zip(curve, worst_so_far, strict=True)
    }
    return tuple(points.values())
