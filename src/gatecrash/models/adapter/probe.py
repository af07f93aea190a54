"""Finds out how to run a user's model, and refuses one that cannot be audited."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor, nn

from gatecrash.core.agreement import REPEATABLE, UnsupportedError, agree, attempt
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.graph.types import LinkType
from gatecrash.core.runtime.memory import tolerating
from gatecrash.core.runtime.scratch import joined
from gatecrash.core.threat.edge_values import FakeEdge
from gatecrash.core.threat.injection import Injection
from gatecrash.models.adapter import refusals as adapters
from gatecrash.models.adapter.estimator import estimators_in
from gatecrash.models.adapter.feature_names import check_order
from gatecrash.models.adapter.first_run import first_run, run_clean
from gatecrash.models.adapter.gaps import Gaps
from gatecrash.models.adapter.interception import Interception, globally_seeded
from gatecrash.models.adapter.new_nodes import closed_types, links_read_backwards
from gatecrash.models.adapter.outputs import subscripts
from gatecrash.models.adapter.readouts import (
    Readout,
    explains,
    from_logits,
    from_probabilities,
    looks_like_probabilities,
)
from gatecrash.models.adapter.runner import DRAWS, Runner
from gatecrash.models.adapter.trial import trial_injection
from gatecrash.models.chunks import is_large
from gatecrash.models.zoo.builtin import type_counts
from gatecrash.models.zoo.schema import check_class_order

FAR_OUT = 100.0


@dataclass(frozen=True)
class Findings:
    runner: Runner
    readout: Readout = from_logits
    has_gradient: bool = True
    notes: tuple[str, ...] = ()
    closed: dict[int, str] = field(default_factory=dict)
    read_backwards: Sequence[LinkType] = ()


def probe(model: nn.Module, graph: Graph, dtype: torch.dtype, fake_edge: FakeEdge) -> Findings:
    with globally_seeded(0), torch.no_grad():
        runner, output = first_run(model, graph, dtype, fake_edge)
        runner, output, gaps = _with_gaps(model, graph, runner, output)
        runner, output, randomness = _steadied(model, graph, runner, output)
        runner, readout, form = _read(model, graph, _with_floats(model, graph, runner, output), output)
        clean = readout(output := run_clean(model, graph, runner))
        if not clean.isfinite().all():
            raise InputError("The model's output holds NaN or an infinite value on the clean graph.")
        _check_transformed_order(model, graph, runner)
        check_class_order(runner.call.for_all_nodes(clean, graph.x), graph)
        closed = closed_types(model, graph, runner, output)
        open_types = [number for number in range(type_counts(graph)[0]) if number not in closed]
        backwards, trial = links_read_backwards(model, graph, runner, open_types), trial_injection(graph, open_types)
        with Interception() as seen:
            has_gradient = _has_gradient(model, graph, runner, readout, trial)
        runner = replace(runner, rounds=seen.rounds)
    gradient = [] if has_gradient else ["The model gives no gradient."]
    return Findings(
        runner,
        readout,
        has_gradient,
        (*runner.call.notes, *gaps, *randomness, *form, *gradient, *closed.values()),
        closed,
        backwards,
    )


def _with_floats(model: nn.Module, graph: Graph, runner: Runner, output: Tensor) -> Runner:
    """A model that makes floats of its integers can be given those, through which a gradient passes."""
    floats = replace(runner, call=replace(runner.call, whole=False))
    with attempt():
        if runner.call.whole and agree(run_clean(model, graph, floats), output, REPEATABLE):
            return floats
    return runner


def _with_gaps(model: nn.Module, graph: Graph, runner: Runner, output: Tensor) -> tuple[Runner, Tensor, list[str]]:
    """An estimator that takes missing values is served with them, and not with the reader's filling."""
    if estimators_in(model) and (gaps := Gaps.of(graph)) is not None:
        with attempt():
            unfilled = run_clean(model, graph, with_gaps := replace(runner, gaps=gaps))
            if unfilled.isfinite().all():
                return with_gaps, unfilled, ["The estimator takes missing values, so empty cells were given as NaN."]
    return runner, output, []


def _steadied(model: nn.Module, graph: Graph, runner: Runner, output: Tensor) -> tuple[Runner, Tensor, list[str]]:
    if agree(output, run_clean(model, graph, runner), REPEATABLE):
        return runner, output, []
    remedies = {
        "since it leaves dropout on in evaluation mode": replace(runner, skips_dropout=True),
        "in evaluation mode": replace(runner, draws=DRAWS),
    }
    for how, steady in remedies.items():
        output = run_clean(model, graph, steady)
        if agree(output, run_clean(model, graph, steady), REPEATABLE):
            return steady, output, [f"The model is random {how}. Its figures are means over {len(DRAWS)} fixed draws."]
    raise InputError("The model is random in evaluation mode even when seeded. Does it keep a generator or a state?")


def _check_transformed_order(model: nn.Module, graph: Graph, runner: Runner) -> None:
    for estimator in (each for each in estimators_in(model) if each.unplaced_names):
        with estimator.register_forward_pre_hook(lambda each, given: check_order(each.unplaced_names, given[0], graph)):
            run_clean(model, graph, runner)


def _read(model: nn.Module, graph: Graph, runner: Runner, output: Tensor) -> tuple[Runner, Readout, list[str]]:
    is_single = output[0].numel() == 1
    second = (two := graph.with_classes(2)).class_names[two.used_classes[1]]
    as_logits = runner, from_logits, [f"The model's one output was read as the logit of class {second}."] * is_single
    if not (is_single or output.min() >= 0 or _may_be_log_of_softmax(output)):
        return as_logits
    note = "The model returns probabilities. They were turned into logits, so that saturation hides no weakness."
    with Interception() as seen:
        once = run_clean(model, graph, replace(runner, skips_dropout=False, draws=()))
    is_exact_already = seen.squash == "log_softmax" and not is_single and output.min() < 0
    if explains(seen.logits, once) and not is_exact_already:
        return replace(runner, unsquashes=True), from_logits, [note] * bool(output.min() >= 0)
    if not looks_like_probabilities(output) or (is_single and _leaves_unit_range(model, graph, runner)):
        if is_single and output.min() >= 0:
            raise adapters.for_raw_score(float(output.min()), float(output.max()), subscripts(runner.call.part))
        return as_logits
    return runner, from_probabilities, ["The model's outputs were read as probabilities."]


def _may_be_log_of_softmax(output: Tensor) -> bool:
    """`softmax(z).log()` reaches minus infinity where `log_softmax` would not."""
    return looks_like_probabilities(output.exp())


def _leaves_unit_range(model: nn.Module, graph: Graph, runner: Runner) -> bool:
    """A raw score may lie between 0 and 1 on every real node, but not on features far outside the real ones."""
    with attempt():
        far = torch.cat([run_clean(model, graph, runner, factor) for factor in (FAR_OUT, -FAR_OUT)])
        return bool(((far < 0) | (far > 1)).any())
    return False


def _has_gradient(model: nn.Module, graph: Graph, runner: Runner, readout: Readout, trial: Injection) -> bool:
    # A pass with gradients is not chunked, and the new edges alone show whether there is one.
    x, numbers = graph.x, trial.edge_numbers(graph)
    if not is_large(graph.edge_index):
        edge_index = joined(graph.edge_index, trial.edge_index, dim=1)
    elif numbers is not None:
        edge_index, numbers = trial.edge_index, numbers[graph.num_listed :]
    else:
        count = trial.num_nodes
        x, links = graph.rows(trial.edges[1].numpy()), torch.stack([count + torch.arange(count), torch.arange(count)])
        edge_index = Injection(trial.features, links).edge_index
    features = trial.features.clone().requires_grad_()
    # NumPy refuses a tensor that needs a gradient, and autograd an output that has none.
    with tolerating(RuntimeError, TypeError, UnsupportedError), torch.enable_grad():
        scores = readout(runner(model, joined(x, features), edge_index, numbers))
        (gradient,) = torch.autograd.grad((scores * torch.randn_like(scores)).sum(), features)
        return bool(gradient.nan_to_num().any())
    return False
