"""Train candidate defences, choose one on the validation nodes, and audit them all on the test nodes."""

import time
from collections.abc import Sequence
from numbers import Real

import numpy as np
import torch
from torch import nn

from gatecrash.core.errors import InputError, require_count
from gatecrash.core.graph.graph import AnyGraph, Graph, as_graph
from gatecrash.core.runtime.devices import using_device
from gatecrash.core.runtime.interruption import Partial, keeping_figures
from gatecrash.core.runtime.progress import track
from gatecrash.core.threads import threads_for
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.threat import Threat
from gatecrash.defences.adversarial import checked_threat
from gatecrash.engine.real_pass import real_scores
from gatecrash.evaluate.harden.candidates import BASELINE, REFERENCE, Trainer, candidate_names
from gatecrash.evaluate.harden.hardening import Hardening
from gatecrash.evaluate.harden.selection import ModelSelection, ignores_graph, scaled
from gatecrash.models.adapter.classifier import Classifier, as_classifier, check_threshold
from gatecrash.models.zoo.builtin import suited
from gatecrash.results.comparison import OWN, Candidate, Comparison, Figures
from gatecrash.results.setting import GraphRecord, package_versions

MAX_CLEAN_DROP = 0.03
TIMED_PASSES = 3
ROUNDING = 1e-9


def harden(
    graph: AnyGraph,
    threat: Threat | None = None,
    *,
    model: nn.Module | None = None,
    candidates: str | Sequence[str] | None = None,
    max_clean_drop: float = MAX_CLEAN_DROP,
    epochs: int | None = None,
    threshold: float | None = None,
    seed: int = 0,
    device: str | torch.device = "auto",
) -> Hardening:
    """Compare defences under a threat, and choose the most robust one that costs little clean accuracy.

    Args:
        graph: It needs labelled training, validation and test nodes.
        threat: What the attacker may add against the test nodes. By default `Threat()`.
        model: A trained model of your own, to compare as it is, trained against the threat, and pruned.
        candidates: Names. By default a set of defences. `gcn`, `mlp` and your own model are always among them.
        max_clean_drop: How far the choice's clean accuracy on the validation nodes may be below the reference's, which
            is the better of `gcn` and your own model. 0.03 is three points.
        epochs: Of each training. By default 200.
        threshold: For your own model, with two classes: the probability of class 1 above which a node is taken for it.
        seed: The same seed gives the same accuracies and the same model on the CPU.
        device: Where steps run: `cpu`, `cuda`, `cuda:N`, or `auto` for a GPU if there is one.
    """
    names = candidate_names(candidates, model is not None, graph := as_graph(graph))
    _check(graph, max_clean_drop, epochs, threshold, model is not None)
    val_nodes, test_nodes = graph.labelled(graph.val), graph.labelled(graph.test)
    test = ModelSelection(graph, checked_threat(threat), test_nodes, seed, "test")
    # The same budget against fewer targets would be a harsher threat.
    fair = scaled(test.threat, graph, val_nodes, len(val_nodes) / len(test_nodes))
    validation = ModelSelection(graph, fair, val_nodes, seed, "validation")
    trainer = Trainer(graph, test.threat, model, threshold, seed, epochs)

    with using_device(device), threads_for(graph):
        models, notes = _classifiers(trainer, names, are_required=candidates is not None)
        clean = {name: validation.clean(classifier) for name, classifier in models.items()}
        reference = max((name for name in (suited(REFERENCE, graph), OWN) if name in models), key=clean.__getitem__)
        least = clean[reference] - max_clean_drop - ROUNDING
        eligible = {name: classifier for name, classifier in models.items() if clean[name] >= least}
        tested: dict[str, Figures] = {}
        main = {name: models[name] for name in (OWN, reference) if name in models}
        doubts = test.doubts(main)
        with keeping_figures(doubts, lambda: _so_far(clean, tested)):
            chosen, audited = validation.choose(eligible)
            for name in track(list(models), "Auditing candidates"):
                tested[name] = test.audit(name, models[name])
        if chosen not in main:
            doubts = test.doubts(main | {chosen: models[chosen]})
        rows = tuple(
            Candidate(
                name=name,
                fingerprint=classifier.fingerprint,
                is_builtin=classifier.builtin is not None,
                ignores_graph=ignores_graph(classifier),
                eligible=name in eligible,
                training_seconds=round(trainer(name).seconds, 3),
                inference_seconds=_inference_seconds(classifier, graph),
                validation=audited.get(name)
                or Figures(clean=clean[name], robust=clean[name] if ignores_graph(classifier) else None),
                test=tested[name],
            )
            for name, classifier in models.items()
        )
    comparison = Comparison(
        chosen=chosen,
        reference=reference,
        max_clean_drop=float(max_clean_drop),
        rare_class=test.rare_class,
        threshold=threshold,
        candidates=rows,
        graph=GraphRecord.of(graph),
        validation=validation.record,
        test=test.record,
        seed=int(seed),
        epochs=epochs,
        versions=package_versions(),
        notes=(*notes, *_rare_class_notes(graph, test.rare_class)),
        doubts=doubts,
    )
    return Hardening(comparison, trainer(chosen).model)


def _check(graph: Graph, max_clean_drop: float, epochs: int | None, threshold: float | None, has_own: bool) -> None:
    if not (isinstance(max_clean_drop, Real) and 0 <= max_clean_drop <= 1):
        raise InputError(f"max_clean_drop is a fraction from 0 to 1 (0.03 for 3 points), not {max_clean_drop!r}.")
    if epochs is not None:
        require_count("epochs", epochs)
    if threshold is not None and not has_own:
        raise InputError("A threshold is for a model of your own, and none was given.")
    check_threshold(threshold, graph)
    splits = {"training": graph.train, "validation": graph.val, "test": graph.test}
    for split, nodes in splits.items():
        if not len(graph.labelled(nodes)):
            raise InputError(
                f"Hardening needs labelled training, validation and test nodes. There are no {split} ones."
            )
    if shared := int((np.bincount(np.concatenate(list(splits.values()))) > 1).sum()):
        raise InputError(f"Hardening needs separate splits, but {shared:,} nodes are in more than one.")


def _classifiers(trainer: Trainer, names: Sequence[str], are_required: bool) -> tuple[dict[str, Classifier], list[str]]:
    """The trained candidates, and notes on default ones that could not be made."""
    models, notes = {}, []
    for name in track(names, "Training candidates"):
        try:
            model = trainer(name).model
            models[name] = as_classifier(model, trainer.graph, trainer.threat.fake_edge, trainer.threshold_of(name))
        except InputError as error:
            if are_required or name in (OWN, suited(REFERENCE, trainer.graph), BASELINE):
                raise
            notes.append(f"{name} was left out. {error}")
    return models, notes


def _so_far(clean: dict[str, float], tested: dict[str, Figures]) -> Partial:
    rows: Partial = {name: {"Validation, clean": accuracy} for name, accuracy in clean.items()}
    for name, figures in tested.items():
        rows[name] |= {"Test, clean": figures.clean, "Test, attacked": figures.robust}
    return rows


def _rare_class_notes(graph: Graph, rare: int | None) -> list[str]:
    splits = ("validation", graph.val, "the choice takes"), ("test", graph.test, "the reported figures take")
    return [
        f"No {split} node is of the rare class, {graph.class_names[rare]}, so {what} no account of it."
        for split, nodes, what in splits
        if rare is not None and not (graph.y[nodes] == rare).any()
    ]


@torch.no_grad()
def _inference_seconds(model: Classifier, graph: Graph) -> float:
    """The quickest of a few passes over the whole graph, on the CPU."""
    seconds = []
    for _ in range(TIMED_PASSES):
        started = time.perf_counter()
        real_scores(model, graph, Injection.empty(graph))
        seconds.append(time.perf_counter() - started)
    return round(min(seconds), 6)
