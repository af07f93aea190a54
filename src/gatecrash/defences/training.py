"""`gatecrash.train`: a built-in model by a named recipe, standard or adversarial."""

from dataclasses import replace

import numpy as np
import torch
from torch_geometric.data import Data

from gatecrash.attacks.sparring import SparringPGD
from gatecrash.core.devices import using_device
from gatecrash.core.errors import InputError, require_choice
from gatecrash.core.graph import Graph, as_graph
from gatecrash.core.seeds import stream
from gatecrash.models import kipf
from gatecrash.models.batches import Examples
from gatecrash.models.builtin import Architecture, BuiltinModel, Method
from gatecrash.models.inductive import without
from gatecrash.models.training import R_NIA, Recipe, fit

RECIPES = {"default": Recipe(), "kipf": Recipe(), "r-nia": R_NIA}


def train(
    kind: str,
    graph: Graph | Data,
    seed: int = 0,
    *,
    hidden: int | None = None,
    layers: int = Architecture.layers,
    epochs: int | None = None,
    recipe: str = "default",
    adversarial: bool = False,
    inductive: bool = False,
    role: str = "victim",
    device: str | torch.device = "auto",
) -> BuiltinModel:
    """Train a built-in model on the training nodes, and keep the best epoch on the validation nodes.

    Args:
        kind: `gcn`, `gat`, `sage`, `gin`, `sgc`, `appnp`, `mlp` or `nlgcn`, or a defended one: `gcn-ln`,
            `gcn-pruned`, `gnnguard`, `robust-gcn` or `soft-median`.
        graph: A large one is trained on samples of its nodes and of their neighbours.
        seed: The same seed gives the same weights on the CPU.
        hidden: Hidden units. By default 64, or 16 for the recipe `kipf`.
        layers: Layers, or the hops of an `sgc`.
        epochs: By default the recipe's own number.
        recipe: `default`, `kipf` or `r-nia`.
        adversarial: Take every step under a fresh ten-step PGD injection.
        inductive: Train without the validation and test nodes, and validate without the test nodes.
        role: Names the seed's stream, so that a surrogate is not the twin of the victim with its seed.
        device: `cpu`, `cuda`, `cuda:N`, or `auto` for a GPU if there is one. The model comes back on the CPU.
    """
    graph, rng = as_graph(graph), stream(seed, role)
    require_choice("recipe", recipe, RECIPES)
    training, validation = (Examples(graph, graph.labelled(nodes)) for nodes in (graph.train, graph.val))
    if not len(training.nodes):
        raise InputError("The graph has no labelled training nodes. Give it `y` and a `train_mask`.")
    if hidden is None:
        hidden = kipf.HIDDEN if recipe == "kipf" else Architecture.hidden
    architecture = Architecture(kind, graph.num_features, graph.num_classes, hidden, layers)
    if recipe == "kipf" and kind != "gcn":
        raise InputError(f"The recipe kipf is for a gcn, not a {kind}.")
    settings = RECIPES[recipe] if epochs is None else replace(RECIPES[recipe], epochs=epochs)
    if inductive:
        splits = np.concatenate([graph.train, graph.val, graph.test])
        if shared := int((np.bincount(splits) > 1).sum()):
            raise InputError(f"Inductive training needs separate splits, but {shared:,} nodes are in more than one.")
        training, validation = without(training, np.union1d(graph.val, graph.test)), without(validation, graph.test)
    adversary = SparringPGD.on(training.graph) if adversarial else None
    loop = kipf.fit_kipf if recipe == "kipf" else fit
    with using_device(device):
        model = loop(architecture, training, validation if len(validation.nodes) else None, settings, rng, adversary)
    model.method = Method(recipe, bool(adversarial), bool(inductive))
    return model
