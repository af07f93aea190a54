"""Judging saved injections again."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from torch import nn

from gatecrash.core.errors import InputError
from gatecrash.core.graph.from_pyg import AnyGraph
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.progress import track
from gatecrash.core.threat.goal import Goal
from gatecrash.core.threat.threat import Threat
from gatecrash.evaluate.audit.conclude import conclude, rare_class_aim
from gatecrash.evaluate.audit.curve import Judged
from gatecrash.evaluate.audit.gates import MinRecall, gates_on
from gatecrash.evaluate.audit.result import RESULT_FILE, Result, load_result
from gatecrash.evaluate.audit.subjects import Subject, subjects_of
from gatecrash.evaluate.audit.trust import trust_scores
from gatecrash.evaluate.claims import Claims
from gatecrash.evaluate.flip.judge import FlipJudge
from gatecrash.evaluate.flip.result import FLIPS_FILE, Flips, load_flips
from gatecrash.evaluate.judge import Judge
from gatecrash.evaluate.saved_graph import graph_of
from gatecrash.models.adapter.classifier import Classifier, Threshold, as_classifier, threshold_on
from gatecrash.models.adapter.function import PredictFunction, as_module

OTHER_MODEL = "These injections were made for another model. An attack on this one may well find stronger ones."


def replay(
    saved: Result | Flips | str | PathLike[str],
    model: nn.Module | PredictFunction | None = None,
    graph: AnyGraph | None = None,
    *,
    threshold: Threshold = None,
    static: Sequence[str | int] = (),
    min_accuracy: float | None = None,
    min_recall: MinRecall | None = None,
    graph_free: bool = False,
    expected: Any = None,
) -> Any:
    """Check the injections of an audit or of flips against their threat, and score them on their model or another.

    A graph from `gatecrash.load` and a built-in model are found again by themselves. Any other must be passed
    in: no code that a result names is ever imported. The threshold is the saved one unless another is given, and
    `static` adds to the threat's. A saved `graph_free` holds for the same weights. Gives a `Result` for an audit, and
    `Flips` for flips.
    """
    found = saved if isinstance(saved, Result | Flips) else load_saved(saved)
    graph, model = graph_of(found.setting.graph, graph), found.victim if model is None else model
    if model is None:
        raise InputError(
            f"The attacked {found.setting.model.name} is not a built-in model, so it was not saved. "
            "Pass it in, or name it with --model and --weights."
        )
    model = as_module(model, graph.num_classes)
    second = found.setting.model.threshold if threshold is None else threshold_on(threshold, graph)
    threat = found.setting.threat.to_threat()
    threat = replace(threat, static=(*threat.static, *Threat(static=static).static))
    classifier, claims = as_classifier(model, graph, threat.fake_edge, second), Claims.of(graph, graph_free, expected)
    if found.setting.model.graph_free and classifier.fingerprint == found.setting.model.fingerprint:
        claims = replace(claims, graph_free=True)
    if isinstance(found, Result):
        return _replay_audit(found, classifier, graph, threat, claims, min_accuracy, min_recall)
    if min_accuracy is not None or min_recall is not None:
        raise InputError("Gates on accuracy and recall apply to an audit, not to flips.")
    return _replay_flips(found, FlipJudge(classifier, graph, threat.on(graph), claims))


def load_saved(folder: str | PathLike[str]) -> Result | Flips:
    if Path(folder).name == FLIPS_FILE:
        return load_flips(Path(folder).parent)
    holds_flips = (Path(folder) / FLIPS_FILE).exists() and not (Path(folder) / RESULT_FILE).exists()
    return load_flips(folder) if holds_flips else load_result(folder)


def _replay_audit(
    result: Result,
    model: Classifier,
    graph: Graph,
    threat: Threat,
    claims: Claims,
    min_accuracy: float | None,
    min_recall: MinRecall | None,
) -> Result:
    setting = result.setting
    aim = replace(Goal(setting.goal.targets).on(graph), to=setting.goal.to)
    gates = gates_on(graph, aim, min_accuracy, min_recall)
    judge = Judge(model, graph, threat.on(graph, aim.targets), aim, claims=claims)
    runs = [replace(run, verdict=judge(run.injection)) for run in result.runs]
    now, then = ([(r.verdict.accuracy, r.verdict.success, r.verdict.recall) for r in rs] for rs in (runs, result.runs))
    notes = [_note(result, judge.model, now == then)]
    unfinished = {Subject(aim, gates=gates): reason for reason in result.unfinished}
    again = conclude(Judged(judge), judge.setting(setting.seed), runs, gates, notes, unfinished=unfinished)
    if judge.model.senders is None:
        return again
    subject = subjects_of(graph, aim, rare_class_aim(graph, aim), ())[-1]
    return replace(again, trust=trust_scores(judge, subject, setting.seed, attacks=False))


def _replay_flips(flips: Flips, judge: FlipJudge) -> Flips:
    again = [judge(flip.node, flip.before, flip.to, flip.injection) for flip in track(flips, "Judging")]
    note = _note(flips, judge.model, [flip.after for flip in again] == [flip.after for flip in flips])
    return Flips.of(judge, again, flips.run, flips.setting.seed, [note])


def _note(found: Result | Flips, model: Classifier, is_unchanged: bool) -> str:
    if model.fingerprint != found.setting.model.fingerprint:
        return OTHER_MODEL
    if model.threshold != found.setting.model.threshold:
        return OTHER_MODEL.replace("another model", "another threshold")
    return "Every saved figure was reproduced." if is_unchanged else "The figures differ from the saved ones."
