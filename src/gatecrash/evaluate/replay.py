"""Judging saved injections again."""

from dataclasses import replace
from os import PathLike

from torch import nn
from torch_geometric.data import Data

from gatecrash.core.errors import InputError
from gatecrash.core.graph import Graph, as_graph
from gatecrash.data.named import load
from gatecrash.evaluate.conclude import conclude
from gatecrash.evaluate.gates import MinRecall, gates_on
from gatecrash.evaluate.judge import Judge
from gatecrash.evaluate.record import Setting
from gatecrash.evaluate.result import Result
from gatecrash.evaluate.result_files import load_result


def replay(
    saved: Result | str | PathLike[str],
    model: nn.Module | None = None,
    graph: Graph | Data | None = None,
    *,
    threshold: float | None = None,
    min_accuracy: float | None = None,
    min_recall: MinRecall | None = None,
) -> Result:
    """Check a result's injections against its threat, and score them on its own model or on another.

    A graph from `gatecrash.load` and a built-in model are found again by themselves. Any other must be passed
    in: no code that a result names is ever imported. The threshold is the audit's unless one is given.
    """
    result = saved if isinstance(saved, Result) else load_result(saved)
    setting = result.setting
    graph = audited_graph(result) if graph is None else as_graph(graph)
    check_same_graph(result, graph)
    model = result.victim if model is None else model
    if model is None:
        raise InputError(
            f"The audited {setting.model.name} is not a built-in model, so it was not saved. "
            "Pass it in, or name it with --model and --weights."
        )

    # A Data has none of the names that the threat's limits may use.
    graph = replace(graph, columns=setting.graph.columns, class_names=setting.graph.class_names)
    aim = setting.goal.to_goal().on(graph)
    gates = gates_on(graph, aim, min_accuracy, min_recall)
    budget = setting.threat.to_threat().on(graph, aim.targets)
    judge = Judge(model, graph, budget, aim, setting.model.threshold if threshold is None else threshold)
    now = Setting.of(judge, setting.seed)
    runs = [replace(run, verdict=judge(run.injection)) for run in result.runs]
    if (now.model.fingerprint, now.model.threshold) != (setting.model.fingerprint, setting.model.threshold):
        note = "These injections were made for another model. An audit of this one may well find stronger ones."
    elif _figures(replace(result, runs=tuple(runs))) == _figures(result):
        note = "Every saved figure was reproduced."
    else:
        note = "The figures differ from the saved ones."
    return conclude(judge, now, runs, gates, [note])


def audited_graph(result: Result) -> Graph:
    origin = result.setting.graph.origin
    if origin is None:
        raise InputError("This audit ran on a graph of your own. Pass it to gatecrash.replay(..., graph=...).")
    return load(origin.source, id=origin.id, label=origin.label, ignore=origin.ignore, directed=origin.directed)


def check_same_graph(result: Result, graph: Graph) -> None:
    if graph.fingerprint != result.setting.graph.fingerprint:
        raise InputError("This is not the graph that was audited: its features, edges or labels differ.")


def _figures(result: Result) -> list[object]:
    return [(run.verdict.accuracy, run.verdict.success, run.verdict.recall) for run in result.runs]
