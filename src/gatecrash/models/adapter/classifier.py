"""A private, frozen copy of a model that always answers in logits."""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real

import torch
from torch import Tensor, nn

from gatecrash.core.arrays import fingerprint
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import CPU
from gatecrash.core.runtime.scratch import joined
from gatecrash.core.threat.edge_values import EdgeEntries, FakeEdge
from gatecrash.core.threat.goal import class_number
from gatecrash.models.adapter.calling import possible_calls
from gatecrash.models.adapter.estimator import estimators_in, is_estimator
from gatecrash.models.adapter.outputs import check_width
from gatecrash.models.adapter.pipeline import Pipeline
from gatecrash.models.adapter.probe import Findings, probe
from gatecrash.models.adapter.runner import DRAWS, Runner
from gatecrash.models.copies import frozen_copy, private_copy
from gatecrash.models.hooks import has_hooks
from gatecrash.models.wrappers import without_wrappers
from gatecrash.models.zoo.builtin import BuiltinModel, type_counts
from gatecrash.models.zoo.pruning import Pruned, unwrapped
from gatecrash.models.zoo.senders import Rules, Senders
from gatecrash.models.zoo.trust import Trusted

__all__ = ["Classifier", "as_classifier", "private_copy"]

SOURCE = "_gatecrash_source"
"""An attribute with the names of the files that the command read a model from."""
Threshold = float | Mapping[str, float] | Mapping[int, float] | None
"""The probability above which a node is taken for a class. A bare number is for the second class."""


class Classifier(nn.Module):
    """Called as `classifier(x, edge_index)`; returns one logit for each node and class.

    It holds the weights and attributes of its graph's edges, which come first in `edge_index`. Any later edge is
    a fake one. `notes` tell the user what the probe found. For a `Trusted` model, `model` is the one inside, and
    `senders` apply its `rules` to the whole graph, which it must then always be given.
    """

    def __init__(
        self,
        model: nn.Module,
        findings: Findings,
        notes: tuple[str, ...],
        fake_edge: FakeEdge,
        threshold: float | None,
        graph: Graph,
    ) -> None:
        super().__init__()
        self._used, self._unused = graph.used_classes, graph.unused_classes
        self.model = model
        self._is_builtin = _is_builtin(model, graph)
        self.runner, self.readout = findings.runner, findings.readout
        self.has_gradient, self.closed_types = findings.has_gradient, findings.closed
        self.open_types = [number for number in range(type_counts(graph)[0]) if number not in findings.closed]
        self.read_backwards, self.notes = findings.read_backwards, notes
        self.fake_edge = fake_edge
        self.threshold = threshold
        self.rules: Rules | None = None
        self.senders: Senders | None = None
        self.source: str | None = None

    def forward(
        self, x: Tensor, edge_index: Tensor, edges: Tensor | None = None, new_values: EdgeEntries | None = None
    ) -> Tensor:
        """For part of the graph, `edges` gives each edge's number there. Numbers past the last are fake edges.

        `new_values` have an entry for each of those, in their order here. By default they are typical, or `fake_edge`.
        """
        runner = self.runner
        if new_values is not None and self.edge_fields:
            numbers = torch.arange(edge_index.shape[1], device=edge_index.device) if edges is None else edges
            call = runner.call.on_edges(numbers, numbers >= runner.structure.edge_index.shape[1], new_values)
            runner, edges = replace(runner, call=call), None
        return self.run_by(runner, x, edge_index, edges)

    def run_by(self, runner: Runner, x: Tensor, edge_index: Tensor, edges: Tensor | None = None) -> Tensor:
        if self.senders is not None:
            kept = self._sent(self.senders.with_further(x[len(self.senders.real) :]), edge_index)
            edge_index, edges = edge_index[:, kept], kept.nonzero()[:, 0] if edges is None else edges[kept]
        return runner.call.for_all_nodes(self.logits(runner(self.model, x, edge_index, edges)), x)

    def with_senders(self, senders: Senders | None) -> Classifier:
        other = copy.copy(self)
        other.senders, other.rules = senders, None if senders is None else self.rules
        return other

    def each_draw(self) -> list[Classifier]:
        """A random model as it is served, one draw at a time. Any other model is its only draw."""
        drawn = [copy.copy(self) for _ in DRAWS] * self.runner.is_random
        for classifier, seed in zip(drawn, DRAWS, strict=False):
            classifier.runner = replace(self.runner, draws=(seed,), drops=True)
        return drawn or [self]

    def behind_rule(self) -> tuple[Classifier, Graph]:
        """The model inside a `Trusted` one, and the graph of the edges that it is given."""
        assert self.senders is not None
        graph, inner, call = self.senders.graph, self.with_senders(None), self.runner.call
        kept = self._sent(self.senders.real, graph.edge_index)
        values = {name: torch.cat([v[: len(kept)][kept], v[len(kept) :]]) for name, v in call.edge_values.items()}
        graph = graph.with_edges(kept)
        inner.runner = replace(self.runner, call=replace(call, edge_values=values), structure=graph.structure)
        return inner, graph

    @staticmethod
    def _sent(is_established: Tensor, edge_index: Tensor) -> Tensor:
        return is_established[edge_index[0]] | (edge_index[0] == edge_index[1])

    def logits(self, output: Tensor) -> Tensor:
        """From what the model itself returns."""
        scores = self.readout(output if output.dtype == torch.float64 else output.float())
        if self.threshold is not None:
            if scores.shape[1] != 2:
                raise InputError(f"A threshold needs two classes, but the model has {scores.shape[1]}.")
            is_second = torch.arange(2, dtype=scores.dtype, device=scores.device)
            scores = scores - is_second * math.log(self.threshold / (1 - self.threshold))
        if not self._unused or scores.shape[1] != len(self._used):
            return scores
        # A class that the model has no output for stays below all the others.
        columns, lowest = list(scores.unbind(1)), 2 * scores.amin(1) - scores.amax(1) - 1
        for number in self._unused:
            columns.insert(number, lowest)
        return torch.stack(columns, dim=1)

    def copy_on(self, device: torch.device) -> Classifier:
        """A private copy with its weights and edge values on the device."""
        moved, call = private_copy(self), self.runner.call
        if device != CPU:
            values = {name: value.to(device) for name, value in call.edge_values.items()}
            moved.to(device).runner = replace(self.runner, call=replace(call, edge_values=values))
        return moved

    @property
    def second_class(self) -> int:
        """The class that `threshold` is about."""
        return self._used[1] if self._unused else 1

    @property
    def reads_edge_values(self) -> bool:
        return bool(self.runner.call.edge_values)

    @property
    def edge_fields(self) -> set[str]:
        """Those of the graph's `edge_values` that the model is given."""
        call = self.runner.call
        return {field for name in call.edge_values if (field := call.field_of(name)) is not None}

    @property
    def builtin(self) -> BuiltinModel | None:
        """The model, if it is a built-in one and nothing stands between it and the graph."""
        is_bare = self._is_builtin and self.senders is None
        return self.model if is_bare and isinstance(self.model, BuiltinModel) else None

    @property
    def whole(self) -> nn.Module:
        """The copy of what the user gave."""
        return self.model if self.rules is None else Trusted.by(self.model, self.rules)

    @property
    def storable(self) -> nn.Module | None:
        """That, if a file can hold all of it."""
        return self.whole if self._is_builtin else None

    @property
    def is_plain_chain(self) -> bool:
        """Known, without a probe, to be a chain of known layers that works row by row between them."""
        return self.builtin is not None and self.builtin.is_plain_chain

    @property
    def prunes(self) -> bool:
        """Known to drop edges by their ends' features, which a probe may miss where it happens to drop none."""
        return any(isinstance(m, Pruned) or (isinstance(m, BuiltinModel) and m.prunes) for m in self.model.modules())

    @property
    def name(self) -> str:
        if self.senders is not None:
            return f"Trusted {self.with_senders(None).name}"
        if isinstance(self.model, Pipeline):
            return self.model.name
        return type(self.model).__name__ if self.builtin is None else self.builtin.architecture.kind

    @property
    def fingerprint(self) -> str:
        """A digest of the weights and buffers."""
        weights = (value.to_dense() for value in self.model.state_dict().values() if isinstance(value, Tensor))
        return fingerprint([*weights, *([] if self.senders is None else [self.senders.real])])


def as_classifier(
    model: nn.Module, graph: Graph, fake_edge: FakeEdge = None, threshold: float | None = None
) -> Classifier:
    """Copy the model, and find out how to get repeatable logits from it on this graph.

    Args:
        model: A module, or a `Classifier` of this graph, which keeps the settings that are not given anew.
        graph: The clean graph.
        fake_edge: The weight or attributes of fake edges. By default typical real ones.
        threshold: For two classes, the probability of class 1 above which it is predicted.
    """
    if isinstance(model, Classifier):
        fake_edge = model.fake_edge if fake_edge is None else fake_edge
        threshold = model.threshold if threshold is None else threshold
        if (fake_edge, threshold) == (model.fake_edge, model.threshold):
            return model
        model = model.whole
    source = vars(model).get(SOURCE) if isinstance(model, nn.Module) else None
    if isinstance(model := without_wrappers(model), Trusted):
        if type(model) is not Trusted or "forward" in vars(model) or model._forward_hooks or model._forward_pre_hooks:
            raise InputError("A subclass of Trusted, or a hook on one, would go unseen. Put it on the model inside.")
        classifier = as_classifier(model.model, graph, fake_edge, threshold)
        classifier.rules, classifier.senders = model.rules, Senders.of(model.rules, graph)
        classifier.source = source or classifier.source
        return classifier
    if not isinstance(model, nn.Module):
        advice = " Give it as Pipeline(model, transform)." * is_estimator(model)
        raise InputError(f"The model must be a torch.nn.Module, not {type(model).__name__}.{advice}")
    check_threshold(threshold, graph)

    has_no_weights = [name for name, weight in model.named_parameters() if nn.parameter.is_lazy(weight)]
    model, notes = frozen_copy(model)
    is_transformed = any(isinstance(each, Pipeline) and each.transform is not None for each in model.modules())
    for estimator in estimators_in(model):
        notes += estimator.match(graph, is_transformed)
    dtype = next((p.dtype for p in model.parameters() if p.is_floating_point()), graph.x.dtype)
    if type(inner := unwrapped(model)) is BuiltinModel:
        _check_fits(inner, graph)
    if _is_builtin(model, graph):
        call = possible_calls(model, graph, fake_edge)[0]
        findings = Findings(Runner(call, dtype, graph.structure), notes=call.notes)
    else:
        try:
            findings = probe(model, graph, dtype, fake_edge)
        except InputError as error:
            if not (has_no_weights and error.__cause__):
                raise
            raise InputError(
                f"{error} Its lazy `{has_no_weights[0]}` has no values. Were its weights loaded?"
            ) from error
    classifier = Classifier(model, findings, (*notes, *findings.notes), fake_edge, threshold, graph).eval()
    classifier.source = vars(model).pop(SOURCE, source)
    return classifier


def with_model_classes(graph: Graph, model: nn.Module) -> Graph:
    """A graph without labels names no classes. The model says how many there are."""
    if graph.num_classes > 1:
        return graph
    classifier = as_classifier(model, graph)
    x, edges = (graph.x[:1], graph.edge_index[:, :0]) if classifier.is_plain_chain else (graph.x, graph.edge_index)
    with torch.no_grad():
        return graph.with_classes(classifier(joined(x), joined(edges)).shape[1])


def threshold_on(threshold: Threshold, graph: Graph) -> float | None:
    """That of the second class."""
    if not isinstance(threshold, Mapping):
        check_threshold(threshold, graph)
        return threshold
    if len(threshold) != 1:
        raise InputError("A threshold names one of the two classes.")
    ((name, value),) = threshold.items()
    check_threshold(value, graph)
    if (number := class_number(graph.with_classes(2), name)) in graph.unused_classes:
        raise InputError(f"Class {name!r} is in no split, so the model has no probability for it.")
    return value if number == graph.with_classes(2).used_classes[1] else round(1 - value, 12)


def check_threshold(threshold: float | None, graph: Graph) -> None:
    if threshold is None:
        return
    if not (isinstance(threshold, Real) and 0 < threshold < 1):
        raise InputError(f"threshold must be a probability above 0 and under 1, not {threshold!r}.")
    if len(graph.used_classes) > 2:
        raise InputError(f"A threshold needs two classes, but the graph has {graph.num_classes}.")


def _is_builtin(model: nn.Module, graph: Graph) -> bool:
    """With a hook it may compute anything, and so counts as a user's. So does one that does not know of the types."""
    return type(model) is BuiltinModel and model.architecture.features == graph.num_features and not has_hooks(model)


def _check_fits(model: BuiltinModel, graph: Graph) -> None:
    architecture, types = model.architecture, graph.types
    if architecture.features not in (graph.num_features, types.width if types and not model.encoder else None):
        raise InputError(
            f"The model takes {model.architecture.features:,} features, but the graph has {graph.num_features:,}."
        )
    if model.encoder and (architecture.types, architecture.relations) != (counts := type_counts(graph)):
        raise InputError(
            f"The model knows {architecture.types} node types and {architecture.relations} relations, but the graph "
            f"has {counts[0]} and {counts[1]}."
        )
    model.schema.check(graph)
    check_width(model.architecture.classes, graph)
    if not all(weight.isfinite().all() for weight in model.state_dict().values()):
        raise InputError("The model's weights hold NaN or an infinite value.")
