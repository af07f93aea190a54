"""Poisoning: what the same injections do to a model that is trained afresh on the attacked graph."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from gatecrash.core.errors import InputError, first_line, require_count
from gatecrash.core.graph.from_pyg import AnyGraph, as_graph
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import current_device
from gatecrash.core.runtime.progress import track
from gatecrash.core.runtime.seeds import stream, torch_seeded
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.validation import validate
from gatecrash.defences.training import train
from gatecrash.evaluate.audit.result import Result
from gatecrash.evaluate.flip.judge import probabilities
from gatecrash.evaluate.flip.result import Flips
from gatecrash.evaluate.judge import judged_scores
from gatecrash.evaluate.saved_graph import graph_of
from gatecrash.metrics.margins import share
from gatecrash.models.adapter.classifier import as_classifier
from gatecrash.models.zoo.builtin import BuiltinModel

Fit = Callable[[Data, int], nn.Module]
"""From a graph and a seed to a freshly trained model."""

MADE_FOR_EVASION = "The injection was made for evasion. One that was made for poisoning may well do more."


@dataclass(frozen=True)
class Poisoning:
    """One figure for each seed, from retraining without and with the injection.

    `measure` is `accuracy` for an audit and `success rate` for flips. For flips, `margins` holds each one's
    margin under poisoning, as the mean over the seeds.
    """

    measure: str
    seeds: tuple[int, ...]
    clean: tuple[float, ...]
    poisoned: tuple[float, ...]
    margins: tuple[float, ...] = ()
    note: str = MADE_FOR_EVASION


def poison(
    found: Result | Flips,
    graph: AnyGraph | None = None,
    *,
    fit: Fit | None = None,
    seeds: Sequence[int] = (0, 1, 2),
) -> Poisoning:
    """Retrain on the attacked graph, where the fake nodes are unlabelled, and on the clean one with the same seeds.

    Args:
        found: An audit, whose strongest injection is used, or flips, which each get a retraining of their own.
        graph: The attacked graph. One from `gatecrash.load` is found again by itself.
        fit: `fit(data, seed) -> model`. By default a built-in model is trained as `gatecrash.train` does.
        seeds: One retraining for each.
    """
    require_count("The number of seeds", len(seeds))
    graph = graph_of(found.setting.graph, graph)
    retrain = _Retraining(found, graph, fit or _fit_like(found.victim))
    if isinstance(found, Flips):
        return _poison_flips(found, retrain, tuple(seeds))

    targets = graph.labelled(found.setting.goal.to_goal().on(graph).targets)
    if not len(targets):
        raise InputError("Poisoning is measured by accuracy, and no target has a label.")
    validate(found.injection, graph, found.setting.threat.to_threat().on(graph, np.array(found.setting.goal.targets)))
    clean, poisoned = (
        tuple(share(retrain(injection, seed)[targets].argmax(1) == graph.y[targets]) for seed in track(seeds, label))
        for injection, label in ((Injection.empty(graph), "Retraining"), (found.injection, "Poisoning"))
    )
    return Poisoning("accuracy", tuple(seeds), clean, poisoned)


def _poison_flips(flips: Flips, retrain: _Retraining, seeds: tuple[int, ...]) -> Poisoning:
    budget = flips.setting.threat.to_threat().on(retrain.graph)
    for flip in flips:
        validate(flip.injection, retrain.graph, budget)
    clean, poisoned, margins = [], [], []
    for seed in track(seeds, "Seeds"):
        predictions = retrain(Injection.empty(retrain.graph), seed).argmax(1).tolist()
        clean.append(statistics.fmean(flip.is_goal(predictions[flip.node]) for flip in flips))
        rows = [(flip, retrain(flip.injection, seed)[flip.node]) for flip in track(flips, "Poisoning")]
        poisoned.append(statistics.fmean(flip.is_goal(int(row.argmax())) for flip, row in rows))
        margins.append([flip.margin_of(probabilities(row, flip.threshold)) for flip, row in rows])
    means = tuple(map(statistics.fmean, zip(*margins, strict=True)))
    return Poisoning("success rate", seeds, tuple(clean), tuple(poisoned), means)


@dataclass(frozen=True, eq=False)
class _Retraining:
    found: Result | Flips
    graph: Graph
    fit: Fit

    def __call__(self, injection: Injection, seed: int) -> Tensor:
        """Every node's logits on the attacked graph, from a model that was trained on it."""
        setting = self.found.setting
        attacked = injection.apply(self.graph, setting.threat.fake_edge)
        # A fit that ignores its seed still starts from the same weights with and without the injection.
        with torch_seeded(stream(seed, "retraining")), torch.enable_grad():
            try:
                model = self.fit(attacked.to_data(), seed)
            except Exception as error:
                raise InputError(f"Retraining by fit(data, seed) failed: {first_line(error)}.") from error
        classifier = as_classifier(model, attacked, threshold=setting.model.threshold)
        return judged_scores(classifier, attacked, Injection.empty(attacked), np.arange(attacked.num_nodes))


def _fit_like(model: nn.Module | None) -> Fit:
    if not isinstance(model, BuiltinModel):
        raise InputError("To retrain a model of your own, pass fit(data, seed) -> model, or name it with --fit.")
    shape = model.architecture
    settings = {"hidden": shape.hidden, "layers": shape.layers, "device": current_device(), **model.method.arguments}
    prescaled = bool(model.schema.prescaled)
    return lambda data, seed: train(shape.kind, replace(as_graph(data), prescaled=prescaled), seed, **settings)
