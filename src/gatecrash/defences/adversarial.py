"""`gatecrash.train_adversarially`: more training for any model, against a quick `coverage` under a threat."""

import json
import math
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import cast

import numpy as np
import torch
from torch import nn

from gatecrash.attacks.training.coverage import TrainingCoverageAttack
from gatecrash.attacks.training.roles import in_every_role
from gatecrash.core.errors import InputError
from gatecrash.core.graph.from_pyg import AnyGraph, as_graph
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import current_device, using_device
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threads import threads_for
from gatecrash.core.threat.threat import Budget, Threat
from gatecrash.defences.examples import held_out, labelled_examples, spare_nodes, teacher, with_model_labels
from gatecrash.defences.own_passes import OwnPasses
from gatecrash.models.adapter.classifier import Classifier, Threshold, as_classifier, threshold_on
from gatecrash.models.training.balance import class_weights
from gatecrash.models.training.batches import Adversary, Batches, Examples, is_large
from gatecrash.models.training.fitting import Recipe, fit
from gatecrash.models.training.provenance import marked
from gatecrash.models.training.supervised import THIN_DECAY
from gatecrash.models.zoo.builtin import BuiltinModel
from gatecrash.models.zoo.trust import Trusted


def train_adversarially[Model: nn.Module](
    model: Model,
    graph: AnyGraph,
    threat: Threat | None = None,
    seed: int = 0,
    *,
    epochs: int | None = None,
    learning_rate: float = Recipe.learning_rate,
    threshold: Threshold = None,
    role: str = "victim",
    device: str | torch.device = "auto",
) -> Model:
    """A copy of the model that has learnt to keep its answers under the threat's fake nodes.

    It learns from the training nodes and from model-labelled nodes that are in no split, both clean and attacked.

    Args:
        model: A built-in model, or any module that `audit` takes and that gives a gradient. It is left as it was.
        graph: A built-in model is trained on samples of a large one. Any other model is refused there.
        threat: What the attacker may add. By default `Threat()`.
        seed: The same seed gives the same weights on the CPU.
        epochs: By default 200.
        learning_rate: That of Adam. It falls to zero over the last third.
        threshold: With two classes, the probability of class 1 above which a node will be taken for it.
        role: Names the seed's stream.
        device: `cpu`, `cuda`, `cuda:N`, or `auto` for a GPU if there is one. The copy comes back on the CPU.
    """
    graph, threat, rng = as_graph(graph), checked_threat(threat), stream(seed, role, "coverage")
    if not (isinstance(learning_rate, Real) and 0 < learning_rate < math.inf):
        raise InputError(f"learning_rate must be a number above 0, not {learning_rate!r}.")
    recipe = Recipe(Recipe.epochs if epochs is None else epochs, learning_rate, annealing="last-third", fused=False)
    if isinstance(model, Trusted):
        raise InputError("No fake node sends in a Trusted model, so train the model inside it, and wrap the result.")
    builtin = model if type(model) is BuiltinModel else None
    if builtin is None and is_large(graph):
        raise InputError(
            f"Your own model is trained on the whole graph at every step, and one of {graph.num_nodes:,} nodes and "
            f"{graph.num_edges:,} edges is too large for that. Use a part of it, or a built-in model."
        )
    if builtin is not None and threshold is not None:
        raise InputError("A built-in model is trained without a threshold.")
    inductive = builtin is not None and builtin.method.inductive
    training, validation = labelled_examples(graph, inductive)
    budget, resolved = _budget(threat, graph, training.graph)
    before = as_classifier(model, graph, threat.fake_edge, threshold_on(threshold, graph))
    if not before.has_gradient:
        raise InputError("The model gives no gradient, so it cannot be trained.")

    with using_device(device), threads_for(graph):
        learner = _learner(before, model)
        if len(spare := spare_nodes(training, rng)):
            teachers = [before if builtin is None else builtin, teacher(training, validation, recipe.epochs, rng)]
            training = with_model_labels(training, validation, spare, teachers)
        attack = partial(TrainingCoverageAttack, targets=len(graph.test) or len(training.nodes))
        adversary = in_every_role(budget.for_model(before.closed_types, before.read_backwards), training.nodes, attack)
        _fit_against(learner, training, adversary, recipe, rng)
    trained = learner.model.cpu().eval()
    if isinstance(trained, BuiltinModel):
        fields = json.loads(json.dumps(vars(resolved)))
        trained.method = replace(trained.method, adversarial="coverage", threat=fields)
    return cast(Model, marked(trained, graph, model))


def checked_threat(threat: Threat | None) -> Threat:
    if threat is not None and not isinstance(threat, Threat):
        raise InputError(f"threat must be a gatecrash.Threat, not {type(threat).__name__}.")
    (threat := threat or Threat()).require_only_fakes("Hardening")
    return threat


def _budget(threat: Threat, graph: Graph, seen: Graph) -> tuple[Budget, Threat]:
    """The budget on the graph that the model learns on, and the threat filled in, with the whole graph's numbers."""
    budget = threat.on(graph)
    if seen is graph:
        return budget, budget.threat
    kept = np.setdiff1d(np.arange(graph.num_nodes), held_out(graph))
    linkable = None if threat.linkable is None else np.isin(kept, budget.linkable)
    if linkable is not None and not linkable.any():
        raise InputError("Inductive training hides the validation and test nodes, and no other node is linkable.")
    within = replace(threat.without_edge_limits(), linkable=linkable).on(seen)
    return within, replace(budget.threat, nodes=within.nodes, edges=within.edges)


def _learner(frozen: Classifier, original: nn.Module) -> Classifier:
    """A copy on the device. The weights that learn are those that would in the original, or all if none would."""
    learner = frozen.copy_on(current_device())
    learning = {name for name, weight in original.named_parameters() if weight.requires_grad}
    for name, weight in learner.model.named_parameters():
        weight.requires_grad_(weight.is_floating_point() and (name in learning or not learning))
    if not any(weight.requires_grad for weight in learner.parameters()):
        raise InputError("The model has no weights to train.")
    return learner


def _fit_against(
    learner: Classifier, examples: Examples, adversary: Adversary, recipe: Recipe, rng: np.random.Generator
) -> None:
    """Each step lowers the mean of a clean loss and an attacked one. The last epoch is kept."""
    graph, nodes = examples
    weights, builtin = class_weights(graph.y[nodes], graph.num_classes), learner.builtin
    views = [
        OwnPasses(learner, examples, weights, attack)
        if builtin is None
        else Batches(builtin, examples, weights, attack)
        for attack in ([None] if builtin is not None and not builtin.hops else [None, adversary])
    ]
    recipe = replace(
        recipe,
        weight_decay=recipe.weight_decay * (THIN_DECAY if views[0].is_thin else 1),
        steps_per_epoch=views[0].steps_per_epoch,
    )
    label = f"Training {learner.name} against coverage"
    fit(
        learner, lambda: (view.loss(rng) / len(views) for view in views), recipe, label=label, advice="Try a lower one."
    )
