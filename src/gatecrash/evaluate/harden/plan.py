"""Train candidate defences, choose one on the validation nodes, and audit them all on the test nodes."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import nn

from gatecrash.core.errors import InputError, require_count
from gatecrash.core.graph.from_pyg import AnyGraph, as_graph
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import using_device
from gatecrash.core.runtime.interruption import keeping_figures
from gatecrash.core.threads import threads_for
from gatecrash.core.threat.goal import Goal
from gatecrash.core.threat.threat import Threat
from gatecrash.defences.adversarial import checked_threat
from gatecrash.evaluate.claims import Claims
from gatecrash.evaluate.harden.candidates import Trainer
from gatecrash.evaluate.harden.hardening import Hardening
from gatecrash.evaluate.harden.names import BASELINE, REFERENCE, Name, candidate_names
from gatecrash.evaluate.harden.selection import ModelSelection, scaled
from gatecrash.evaluate.harden.trials import CandidateTrials
from gatecrash.evaluate.price.plan import check_level
from gatecrash.models.adapter.classifier import Threshold, threshold_on
from gatecrash.models.zoo.builtin import suited
from gatecrash.models.zoo.trust import Trusted
from gatecrash.results.hardening import OWN, Defences
from gatecrash.results.setting import GraphRecord, package_versions
from gatecrash.results.size import Costs

MAX_CLEAN_DROP = 0.03


def harden(
    graph: AnyGraph,
    threat: Threat | None = None,
    *,
    model: nn.Module | None = None,
    goal: Goal | None = None,
    candidates: str | Sequence[str] | None = None,
    max_clean_drop: float = MAX_CLEAN_DROP,
    established: Any = None,
    inductive: bool = False,
    below: float | None = None,
    node_cost: float = 1.0,
    edge_cost: float = 1.0,
    epochs: int | None = None,
    threshold: Threshold = None,
    graph_free: bool = False,
    seed: int = 0,
    device: str | torch.device = "auto",
) -> Hardening:
    """Compare defences and policies under a threat, and choose the most robust one that costs honest nodes little.

    Args:
        graph: It needs labelled training, validation and test nodes.
        threat: What the attacker may add against the targets. By default `Threat()`.
        model: A trained model of your own, to compare as it is, changed, and under each policy.
        goal: As for `audit`. The choice is made on the validation nodes of the same class.
        candidates: Names. By default a set of defences. `gcn`, `mlp` and your own model are always among them.
        max_clean_drop: How far the choice's clean accuracy on the validation nodes may be below the reference's, which
            is the better of `gcn` and your own model, and how far its false positives may rise. 0.03 is three points.
        established: The nodes that no policy applies to, as for `Trusted`. By default all but those being scored.
        inductive: Whether the built-in candidates are trained without the test nodes, which then arrive later.
        below: The level whose price is searched for. By default where half of today's damage is done.
        node_cost: Of one fake node.
        edge_cost: Of one edge.
        epochs: Of each training. By default 200.
        threshold: For your own model, as for `audit`.
        graph_free: The same.
        seed: The same seed gives the same accuracies and the same model on the CPU.
        device: Where steps run: `cpu`, `cuda`, `cuda:N`, or `auto` for a GPU if there is one.
    """
    graph, costs = as_graph(graph, getattr(goal, "node_type", None)), Costs.checked(node_cost, edge_cost, 0)
    names = candidate_names(candidates, model is not None, graph)
    _check(graph, max_clean_drop, below, costs, epochs, threshold, model)
    claims = Claims.of(graph, graph_free)
    validation, test = _splits(graph, checked_threat(threat), goal or Goal(), seed, established)
    trainer = Trainer(graph, test.threat, model, threshold_on(threshold, graph), seed, epochs, inductive)
    built_in = suited(REFERENCE, graph)
    incumbent = built_in if model is None else OWN
    trials = CandidateTrials(trainer, validation, test, (incumbent, built_in, BASELINE))

    with using_device(device), threads_for(graph):
        trials.enter(names)
        reference = max((built_in, incumbent), key=lambda name: trials.validated[name].overall)
        main = {name: trials.entrants[name] for name in (incumbent, reference)}
        with keeping_figures(test.doubts(main, claims), trials.so_far):
            eligible = trials.eligible(reference, incumbent, max_clean_drop)
            chosen = trials.choose(eligible)
            below = trials.audit_all(incumbent, costs, below)
        if chosen not in trials.entrants:
            chosen = trials.choose([name for name in eligible if name in trials.entrants])
        chosen = chosen or reference
        found = Defences(
            chosen=chosen,
            reference=reference,
            max_clean_drop=float(max_clean_drop),
            rare_class=test.rare_class,
            threshold=trainer.threshold,
            candidates=tuple(trials.record(name, name in eligible) for name in trials.entrants),
            graph=GraphRecord.of(graph),
            validation=validation.record,
            test=test.record,
            seed=int(seed),
            epochs=epochs,
            versions=package_versions(),
            notes=(*trials.notes, *_rare_class_notes(graph, test.rare_class)),
            doubts=test.doubts(main | {chosen: trials.entrants[chosen]}, claims),
            of_class=test.judge(main[incumbent]).recalled_class,
            priced_class=test.priced_class(main[incumbent]),
            to=(goal or Goal()).on(graph).to,
            below=below,
            costs=costs,
            inductive=bool(inductive),
        )

    def module(name: str) -> nn.Module:
        trained = trainer(Name.of(name).model).model
        return Trusted.by(trained, test.rules) if trials.entrants[name].trusts else trained

    return Hardening(found, module(chosen), None if found.best_trusted is None else module(found.best_trusted.name))


def _splits(
    graph: Graph, threat: Threat, goal: Goal, seed: int, established: Any
) -> tuple[ModelSelection, ModelSelection]:
    if not isinstance(goal, Goal):
        raise InputError(f"goal must be a gatecrash.Goal, not {type(goal).__name__}.")
    targets = graph.labelled(goal.on(graph).targets)
    if not len(targets) or not np.isin(targets, graph.test).all():
        raise InputError("Hardening learns and chooses on the other nodes, so its targets must be labelled test nodes.")
    classes = graph.y[targets].unique()
    members = graph.labelled(graph.val)
    alike = members if len(classes) > 1 else members[(graph.y[members] == classes[0]).numpy()]
    if not len(alike):
        raise InputError(f"No validation node is of class {graph.class_names[classes[0]]!r}, so nothing can be chosen.")
    goal = replace(goal, split=None)
    test = ModelSelection(
        graph, threat, replace(goal, targets=targets), graph.labelled(graph.test), seed, "test", established
    )
    # The same budget against fewer targets would be a harsher threat.
    fair = scaled(test.threat, graph, alike, len(alike) / len(targets))
    return ModelSelection(graph, fair, replace(goal, targets=alike), members, seed, "validation", established), test


def _check(
    graph: Graph,
    max_clean_drop: float,
    below: float | None,
    costs: Costs,
    epochs: int | None,
    threshold: Threshold,
    model: nn.Module | None,
) -> None:
    if not (isinstance(max_clean_drop, Real) and 0 <= max_clean_drop <= 1):
        raise InputError(f"max_clean_drop is a fraction from 0 to 1 (0.03 for 3 points), not {max_clean_drop!r}.")
    if below is not None:
        check_level(below)
    if not any(costs):
        raise InputError("Give a fake node or an edge a cost above 0.")
    if epochs is not None:
        require_count("epochs", epochs)
    if threshold is not None and model is None:
        raise InputError("A threshold is for a model of your own, and none was given.")
    if isinstance(model, Trusted):
        raise InputError("Give the model inside the Trusted one, and its rule as `established`.")
    splits = {"training": graph.train, "validation": graph.val, "test": graph.test}
    for split, nodes in splits.items():
        if not len(graph.labelled(nodes)):
            raise InputError(
                f"Hardening needs labelled training, validation and test nodes. There are no {split} ones."
            )
    if shared := int((np.bincount(np.concatenate(list(splits.values()))) > 1).sum()):
        raise InputError(f"Hardening needs separate splits, but {shared:,} nodes are in more than one.")


def _rare_class_notes(graph: Graph, rare: int | None) -> list[str]:
    splits = ("validation", graph.val, "the choice takes"), ("test", graph.test, "the reported figures take")
    return [
        f"No {split} node is of the rare class, {graph.class_names[rare]}, so {what} no account of it."
        for split, nodes, what in splits
        if rare is not None and not (graph.y[nodes] == rare).any()
    ]
