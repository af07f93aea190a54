"""The first call that a user's model takes on the clean graph, or the reason why it takes none."""

from dataclasses import replace
from functools import reduce
from operator import getitem

import torch
from torch import Tensor, nn

from gatecrash.core.agreement import attempt
from gatecrash.core.errors import InputError, first_line
from gatecrash.core.graph.checks import needs_double
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.memory import is_out_of_memory
from gatecrash.core.runtime.scratch import joined
from gatecrash.core.threat.edge_values import FakeEdge
from gatecrash.models.adapter import labels
from gatecrash.models.adapter import refusals as adapters
from gatecrash.models.adapter.call import Call
from gatecrash.models.adapter.calling import possible_calls
from gatecrash.models.adapter.outputs import find_scores
from gatecrash.models.adapter.pipeline import Pipeline
from gatecrash.models.adapter.runner import Runner

ROUNDED = "The model takes no float64 edge values, so large ones, such as Unix times, were rounded for it."


def run_clean(model: nn.Module, graph: Graph, runner: Runner, factor: float = 1.0) -> Tensor:
    return runner(model, joined(graph.x).mul_(factor), joined(graph.edge_index))


def first_run(model: nn.Module, graph: Graph, dtype: torch.dtype, fake_edge: FakeEdge) -> tuple[Runner, Tensor]:
    errors = []
    calls = possible_calls(model, graph, fake_edge)
    if _has_integers(graph):
        # Its owner may have made floats of them before the call.
        calls = [replace(call, whole=whole) for call in calls for whole in (True, False)[call.splits_types :]]
    for call in (each for given in calls for each in _by_precision(given, dtype)):
        runner = Runner(call, dtype, graph.structure)
        try:
            output = run_clean(model, graph, runner)
        except Exception as error:
            if is_out_of_memory(error) or (isinstance(error, InputError) and isinstance(model, Pipeline)):
                raise
            errors += [(call, error)] * (not call.exact)
        else:
            part, notes = find_scores(output, call, graph)
            runner = replace(runner, call=replace(call, part=part, notes=(*call.notes, *notes)))
            _check_reads_nothing_else(model, graph, runner)
            return runner, reduce(getitem, part, output)
    # Of a call with integers and its twin with floats, the failure that is about something else says more.
    call, failure = errors[1] if calls[0].whole and "Long" in str(errors[0][1]) else errors[0]
    for name in (*graph.other_inputs, "train_mask", "y") if call.takes in ("data", "hetero") else ():
        if repr(name) in str(failure) or (name == "y" and _misses_y(model, graph, call, dtype, failure)):
            raise _for_held(name, call, graph) from failure
    if isinstance(failure, InputError):
        raise failure
    given = "".join(f", when given `{name}`" for name in call.edge_values)
    given = f"whose nodes have {graph.types.width if graph.types else graph.num_features:,} features{given}"
    if call.splits_types:
        given = f"when given {'dicts of features and edges' if call.takes == 'dicts' else 'it as a HeteroData'}"
    raise InputError(f"The model failed on this graph, {given}: {first_line(failure)}.") from failure


def _by_precision(call: Call, dtype: torch.dtype) -> list[Call]:
    """Edge values that float32 would round, such as Unix times, are given as they are to a model that takes them so."""
    large = (name for name, values in call.edge_values.items() if values.is_floating_point() and needs_double(values))
    if dtype == torch.float64 or not (exact := tuple(large)):
        return [call]
    return [replace(call, exact=exact), replace(call, notes=(*call.notes, ROUNDED))]


def _misses_y(model: nn.Module, graph: Graph, call: Call, dtype: torch.dtype, failure: Exception) -> bool:
    """A `Data` without labels answers None for `y`, so the error does not name it. It changes with `y`, though."""
    if "None" not in str(failure):
        return False
    try:
        run_clean(model, graph, Runner(replace(call, decoys=("y",)), dtype, graph.structure))
    except Exception as error:
        return not is_out_of_memory(error) and "None" not in str(error)
    return True


def _has_integers(graph: Graph) -> bool:
    """Whether all rows in one tensor are integers, which takes every type's."""
    types = graph.types.nodes if graph.types and graph.types.is_hetero else ()
    return graph.integer_features and all(each.is_whole for each in types if each.width)


def _for_held(name: str, call: Call, graph: Graph) -> InputError:
    if labels.is_named(name, is_needed=True):
        return labels.for_field(name, graph)
    return adapters.for_typed_input(name) if call.splits_types else adapters.for_input(name, True, takes_data=True)


def _check_reads_nothing_else(model: nn.Module, graph: Graph, runner: Runner) -> None:
    """A model that takes a `Data` may look for a field, and carry on differently without it."""

    def reads(*names: str) -> bool:
        with attempt():
            run_clean(model, graph, replace(runner, call=replace(runner.call, decoys=names)))
            return False
        return True

    if runner.call.takes in ("data", "hetero") and graph.other_inputs and reads(*graph.other_inputs):
        for name in filter(reads, graph.other_inputs):
            raise _for_held(name, runner.call, graph)
