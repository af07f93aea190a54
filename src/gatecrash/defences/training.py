"""`gatecrash.train`: a built-in model by a named recipe, standard or adversarial."""

from dataclasses import replace

import torch

from gatecrash.attacks.training.pgd import training_pgd
from gatecrash.core.errors import InputError, require_choice
from gatecrash.core.graph.from_pyg import AnyGraph, as_graph
from gatecrash.core.runtime.devices import using_device
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threads import threads_for
from gatecrash.core.threat.threat import Threat
from gatecrash.defences.adversarial import checked_threat, train_adversarially
from gatecrash.defences.examples import labelled_examples
from gatecrash.models.training import kipf
from gatecrash.models.training.fitting import R_NIA, Recipe
from gatecrash.models.training.provenance import marked
from gatecrash.models.training.supervised import fit_builtin
from gatecrash.models.zoo.builtin import Architecture, BuiltinModel, Method

RECIPES = {"default": Recipe(), "kipf": Recipe(), "r-nia": R_NIA, "r-nia-no-decay": replace(R_NIA, weight_decay=0)}
ADVERSARIES = ("pgd", "coverage")


def train(
    kind: str,
    graph: AnyGraph,
    seed: int = 0,
    *,
    hidden: int | None = None,
    layers: int = Architecture.layers,
    epochs: int | None = None,
    recipe: str = "default",
    adversarial: bool | str = False,
    threat: Threat | None = None,
    inductive: bool = False,
    role: str = "victim",
    device: str | torch.device = "auto",
) -> BuiltinModel:
    """Train a built-in model on the training nodes, and keep the best epoch on the validation nodes.

    Args:
        kind: `gcn`, `gat`, `sage`, `gin`, `sgc`, `appnp`, `mlp` or `nlgcn`, or a defended one: `gcn-ln`,
            `gcn-pruned`, `gnnguard`, `robust-gcn` or `soft-median`. For a graph with types, `rgcn`.
        graph: A large one is trained on samples of its nodes and of their neighbours.
        seed: The same seed gives the same weights on the CPU.
        hidden: Hidden units. By default 64, or 16 for the recipe `kipf`.
        layers: Layers, or the hops of an `sgc`.
        epochs: By default the recipe's own number.
        recipe: `default`, `kipf`, `r-nia`, or `r-nia-no-decay` for that without weight decay.
        adversarial: `pgd` or True takes every step under a fresh ten-step PGD injection. `coverage` follows the
            recipe with `train_adversarially`.
        threat: What `coverage` may add. By default `Threat()`.
        inductive: Train without the validation and test nodes, and validate without the test nodes.
        role: Names the seed's stream, so that a surrogate is not the twin of the victim with its seed.
        device: `cpu`, `cuda`, `cuda:N`, or `auto` for a GPU if there is one. The model comes back on the CPU.
    """
    graph, rng = as_graph(graph), stream(seed, role)
    require_choice("recipe", recipe, RECIPES)
    if isinstance(adversarial, str):
        require_choice("adversary", adversarial, ADVERSARIES)
    if adversarial == "coverage":
        checked_threat(threat).on(graph)
    elif threat is not None:
        raise InputError("A threat is used only in training against coverage.")
    if hidden is None:
        hidden = kipf.HIDDEN if recipe == "kipf" else Architecture.hidden
    architecture = Architecture(kind, graph.num_features, graph.num_classes, hidden, layers)
    if recipe == "kipf" and kind != "gcn":
        raise InputError(f"The recipe kipf is for a gcn, not a {kind}.")
    settings = RECIPES[recipe] if epochs is None else replace(RECIPES[recipe], epochs=epochs)
    training, validation = labelled_examples(graph, inductive)
    adversary = training_pgd(*training) if adversarial and adversarial != "coverage" else None
    fit_model = kipf.fit_kipf if recipe == "kipf" else fit_builtin
    with using_device(device), threads_for(graph):
        model = fit_model(architecture, training, validation, settings, rng, adversary)
    model.method = Method(recipe, adversary is not None, bool(inductive))
    marked(model, graph)
    if adversarial == "coverage":
        return train_adversarially(model, graph, threat, seed, epochs=epochs, role=role, device=device)
    return model
