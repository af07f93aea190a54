"""Judging saved injections again."""

from dataclasses import replace
from os import PathLike

from torch import nn
from torch_geometric.data import Data

from gatecrash.core.errors import InputError
from gatecrash.core.graph import Graph, as_graph
from gatecrash.data.named import NAMED, load
from gatecrash.evaluate.judge import Judge
from gatecrash.evaluate.record import Setting
from gatecrash.evaluate.result import Result
from gatecrash.evaluate.result_files import load_result


def replay(
    saved: Result | str | PathLike[str], model: nn.Module | None = None, graph: Graph | Data | None = None
) -> Result:
    """Check a result's injections against its threat, and score them on its own model or on another.

    A named graph and a built-in model are found again by themselves. Any other must be passed in.
    """
    result = saved if isinstance(saved, Result) else load_result(saved)
    setting = result.setting
    graph = audited_graph(result) if graph is None else as_graph(graph)
    if graph.fingerprint != setting.graph.fingerprint:
        raise InputError("This is not the graph that was audited: its features, edges or labels differ.")
    model = result.victim if model is None else model
    if model is None:
        raise InputError(f"The audited {setting.model.name} is not a built-in model, so it was not saved. Pass it in.")

    judge = Judge(model, graph, setting.threat.to_threat().on(graph), setting.goal.to_goal().on(graph))
    now = Setting.of(judge.model, graph, judge.budget, judge.aim, setting.seed)
    runs = tuple(replace(run, verdict=judge(run.injection)) for run in result.runs)
    if now.model.fingerprint != setting.model.fingerprint:
        note = "These injections were made for another model. An audit of this one may well find stronger ones."
    elif [run.accuracy for run in runs] == [run.accuracy for run in result.runs]:
        note = "Every saved figure was reproduced."
    else:
        note = f"The figures differ from the saved ones, which had a robust accuracy of {result.robust_accuracy:.1%}."
    return Result(now, judge.clean, runs, (note,), judge.model.builtin)


def audited_graph(result: Result) -> Graph:
    if result.setting.graph.name not in NAMED:
        raise InputError("This audit ran on a graph of your own. Pass it to gatecrash.replay(..., graph=...).")
    return load(result.setting.graph.name)
