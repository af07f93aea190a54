"""Finds out how to run a user's model, and refuses one that cannot be audited."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from gatecrash.core.agreement import REPEATABLE, agree, attempt
from gatecrash.core.errors import InputError, first_line
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.memory import is_out_of_memory, tolerating
from gatecrash.core.runtime.scratch import joined
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.injection import FakeEdge, Injection
from gatecrash.models.adapter import refusals as adapters
from gatecrash.models.adapter.calling import possible_calls
from gatecrash.models.adapter.interception import Interception, globally_seeded
from gatecrash.models.adapter.pipeline import Pipeline
from gatecrash.models.adapter.readouts import (
    Readout,
    explains,
    from_logits,
    from_probabilities,
    looks_like_probabilities,
)
from gatecrash.models.adapter.runner import Runner
from gatecrash.models.chunks import is_large
from gatecrash.models.zoo.schema import check_class_order

DRAWS = 8
TRIAL_LINKS = 16
FAR_OUT = 100.0
PER_NODE_TABLE = (
    "The model keeps a table of embeddings with a row for each node ({}), so a new node has no row in it. "
    "Only a model that computes from features and edges can be audited."
)


@dataclass(frozen=True)
class Findings:
    runner: Runner
    readout: Readout = from_logits
    has_gradient: bool = True
    notes: tuple[str, ...] = ()


def probe(model: nn.Module, graph: Graph, dtype: torch.dtype, fake_edge: FakeEdge) -> Findings:
    with globally_seeded(0), torch.no_grad():
        runner, output = _first_run(model, graph, dtype, fake_edge)
        runner, output, randomness = _steadied(model, graph, runner, output)
        runner, readout, form = _read(model, graph, runner, output)
        clean = readout(_run(model, graph, runner))
        if not clean.isfinite().all():
            raise InputError("The model's output holds NaN or an infinite value on the clean graph.")
        check_class_order(clean, graph)
        trial = _trial_injection(graph)
        _check_takes_new_nodes(model, graph, runner, trial)
        with Interception() as seen:
            has_gradient = _has_gradient(model, graph, runner, readout, trial)
        runner = replace(runner, rounds=seen.rounds)
    gradient = [] if has_gradient else ["The model gives no gradient."]
    return Findings(runner, readout, has_gradient, (*runner.call.notes, *randomness, *form, *gradient))


def check_width(width: int, graph: Graph) -> None:
    # A class that no labelled node has may still be among the unlabelled ones.
    may_hide_classes = width > graph.num_classes and bool((graph.y < 0).any())
    if max(width, 2) not in (max(graph.num_classes, 2), len(graph.used_classes)) and not may_hide_classes:
        raise InputError(f"The model gives {width:,} scores for a node, but the graph has {graph.num_classes} classes.")


def _run(model: nn.Module, graph: Graph, runner: Runner, factor: float = 1.0) -> Tensor:
    return runner(model, joined(graph.x).mul_(factor), joined(graph.edge_index))


def _first_run(model: nn.Module, graph: Graph, dtype: torch.dtype, fake_edge: FakeEdge) -> tuple[Runner, Tensor]:
    errors = []
    for call in possible_calls(model, graph, fake_edge):
        runner = Runner(call, dtype, graph.structure)
        try:
            output = _run(model, graph, runner)
        except Exception as error:
            if is_out_of_memory(error) or (isinstance(error, InputError) and isinstance(model, Pipeline)):
                raise
            errors.append((call, error))
        else:
            _check_output(output, graph)
            _check_reads_nothing_else(model, graph, runner)
            return runner, output
    call, failure = errors[0]
    for name in graph.other_inputs if call.takes == "data" else ():
        if repr(name) in str(failure):
            raise adapters.for_input(name, is_held=True, takes_data=True) from failure
    given = "".join(f", when given `{name}`" for name in call.edge_values)
    raise InputError(
        f"The model failed on this graph, whose nodes have {graph.num_features:,} features{given}: "
        f"{first_line(failure)}."
    ) from failure


def _check_reads_nothing_else(model: nn.Module, graph: Graph, runner: Runner) -> None:
    """A model that takes a `Data` may look for a field, and carry on differently without it."""

    def reads(*names: str) -> bool:
        with attempt():
            _run(model, graph, replace(runner, call=replace(runner.call, decoys=names)))
            return False
        return True

    if runner.call.takes == "data" and graph.other_inputs and reads(*graph.other_inputs):
        for name in filter(reads, graph.other_inputs):
            raise adapters.for_input(name, is_held=True, takes_data=True)


def _check_output(output: object, graph: Graph) -> None:
    if not isinstance(output, Tensor) or output.dim() not in (1, 2) or len(output) != graph.num_nodes:
        given = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise InputError(f"The model must return one row for each of {graph.num_nodes:,} nodes, not {given}.")
    if not output.is_floating_point():
        raise InputError(f"The model must return a score for each class, not {output.dtype} values.")
    check_width(output[0].numel(), graph)


def _steadied(model: nn.Module, graph: Graph, runner: Runner, output: Tensor) -> tuple[Runner, Tensor, list[str]]:
    if agree(output, _run(model, graph, runner), REPEATABLE):
        return runner, output, []
    remedies = {
        "Its dropout, which ignores evaluation mode, was switched off": replace(runner, skips_dropout=True),
        f"The mean of {DRAWS} fixed draws, without dropout, was audited": replace(runner, draws=DRAWS),
    }
    for remedy, steady in remedies.items():
        output = _run(model, graph, steady)
        if agree(output, _run(model, graph, steady), REPEATABLE):
            return steady, output, [f"The model is random in evaluation mode. {remedy}."]
    raise InputError("The model is random in evaluation mode even when seeded. Does it keep a generator or a state?")


def _read(model: nn.Module, graph: Graph, runner: Runner, output: Tensor) -> tuple[Runner, Readout, list[str]]:
    is_single = output[0].numel() == 1
    second = (two := graph.with_classes(2)).class_names[two.used_classes[1]]
    as_logits = runner, from_logits, [f"The model's one output was read as the logit of class {second}."] * is_single
    if not (is_single or output.min() >= 0 or _may_be_log_of_softmax(output)):
        return as_logits
    note = "The model returns probabilities. They were turned into logits, so that saturation hides no weakness."
    with Interception() as seen:
        once = _run(model, graph, Runner(runner.call, runner.dtype, graph.structure))
    is_exact_already = seen.squash == "log_softmax" and not is_single and output.min() < 0
    if explains(seen.logits, once) and not is_exact_already:
        return replace(runner, unsquashes=True), from_logits, [note] * bool(output.min() >= 0)
    if not looks_like_probabilities(output) or (is_single and _leaves_unit_range(model, graph, runner)):
        return as_logits
    return runner, from_probabilities, ["The model's outputs were read as probabilities."]


def _may_be_log_of_softmax(output: Tensor) -> bool:
    """`softmax(z).log()` reaches minus infinity where `log_softmax` would not."""
    return looks_like_probabilities(output.exp())


def _leaves_unit_range(model: nn.Module, graph: Graph, runner: Runner) -> bool:
    """A logit may lie between 0 and 1 on every real node, but not on features far outside the real ones."""
    with attempt():
        far = torch.cat([_run(model, graph, runner, factor) for factor in (FAR_OUT, -FAR_OUT)])
        return bool(((far < 0) | (far > 1)).any())
    return False


def _trial_injection(graph: Graph) -> Injection:
    rng = stream(0, "model probe")
    partners = torch.from_numpy(rng.permutation(graph.num_nodes)[:TRIAL_LINKS])
    fakes = graph.num_nodes + torch.arange(len(partners))
    return Injection(graph.rows(rng.integers(graph.num_nodes, size=len(partners))), torch.stack([fakes, partners]))


def _run_with(model: nn.Module, graph: Graph, runner: Runner, trial: Injection, features: Tensor) -> Tensor:
    return runner(model, joined(graph.x, features), joined(graph.edge_index, trial.edge_index, dim=1))


def _check_takes_new_nodes(model: nn.Module, graph: Graph, runner: Runner, trial: Injection) -> None:
    nodes, looked_up = torch.arange(graph.num_nodes + trial.num_nodes), []
    tables: dict[nn.Module, str] = {
        module: name for name, module in model.named_modules() if type(module) is nn.Embedding
    }

    def watch(table: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if inputs and inputs[0].flatten().long().equal(nodes):
            looked_up.append(tables[table])

    hooks = [table.register_forward_pre_hook(watch) for table in tables]
    try:
        output = _run_with(model, graph, runner, trial, trial.features)
        if len(output) != len(nodes):
            raise ValueError(f"it returns {len(output):,} rows for {len(nodes):,} nodes")
    except Exception as error:
        per_node = [name for name, weight in model.named_parameters() if weight.shape[:1] == (graph.num_nodes,)]
        if per_node:
            raise InputError(PER_NODE_TABLE.format(per_node[0])) from error
        raise InputError(f"The model fails once a node is added to the graph: {first_line(error)}.") from error
    for hook in hooks:
        hook.remove()
    if looked_up:
        raise InputError(PER_NODE_TABLE.format(looked_up[0]))
    if graph.num_edges and any(isinstance(module, MessagePassing) for module in model.modules()):
        _check_reads_edges(model, graph, runner, trial, output)


def _check_reads_edges(model: nn.Module, graph: Graph, runner: Runner, trial: Injection, output: Tensor) -> None:
    """A model that passes messages over a stored copy of the clean edges would look immune."""
    x, scrambled = joined(graph.x, trial.features), joined(graph.edge_index, trial.edge_index, dim=1)
    scrambled[0].add_(1).remainder_(len(x))
    if (output != output[0]).any() and runner(model, x, scrambled).equal(output):
        raise InputError("The model ignores the edges that it is given. Does it keep its own copy of the graph?")


def _has_gradient(model: nn.Module, graph: Graph, runner: Runner, readout: Readout, trial: Injection) -> bool:
    if is_large(graph.edge_index):
        # A pass with gradients is not chunked, and the linked nodes alone show whether there is one.
        count = trial.num_nodes
        graph = Graph(graph.rows(trial.edges[1].numpy()), trial.edges[:, :0], torch.zeros(count, dtype=torch.long))
        trial = Injection(trial.features, torch.stack([count + torch.arange(count), torch.arange(count)]))
    features = trial.features.clone().requires_grad_()
    # NumPy refuses a tensor that needs a gradient, and autograd an output that has none.
    with tolerating(RuntimeError, TypeError), torch.enable_grad():
        scores = readout(_run_with(model, graph, runner, trial, features))
        (gradient,) = torch.autograd.grad((scores * torch.randn_like(scores)).sum(), features)
        return bool(gradient.nan_to_num().any())
    return False
