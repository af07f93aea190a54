"""The options that name a model."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from gatecrash.cli import choices
from gatecrash.cli.trust_options import Trust
from gatecrash.core.errors import InputError

if TYPE_CHECKING:
    from torch import nn

    from gatecrash.core.graph.graph import Graph

AUTO, DEFAULT_MODEL = "auto", "gcn, or rgcn on a graph with types"
Weights = Annotated[Path | None, Option(help="Weights for --model package.module:factory.")]
Transform = Annotated[
    str | None,
    Option(
        metavar="MODULE:FUNCTION", help="What prepares the graph for the model. It runs again after each injection."
    ),
]
Model = Annotated[
    str,
    Option(
        help=f"A built-in model to train ({choices.MODELS}), a saved model's file, or package.module:factory.",
        show_default=DEFAULT_MODEL,
    ),
]


def kind_or_name(name: str, graph: Graph) -> str:
    from gatecrash.models.zoo.builtin import suited

    return suited("gcn", graph) if name == AUTO else name


def obtain_model(
    name: str,
    graph: Graph,
    seed: int,
    weights: Path | None = None,
    transform: str | None = None,
    trust: Trust | None = None,
) -> nn.Module:
    """A rule for established nodes takes the place of one that the model has."""
    from gatecrash.models.adapter.classifier import SOURCE
    from gatecrash.models.adapter.factory import names_factory
    from gatecrash.models.zoo.builtin import LAYERS
    from gatecrash.models.zoo.trust import Trusted

    rule, name = trust and trust.rule(graph), kind_or_name(name, graph)
    model = _prepared(name, graph, seed, weights, transform)
    if rule is not None:
        model = Trusted(model.model if isinstance(model, Trusted) else model, rule, graph)
    elif type(model) is Trusted:
        model.rules = model.on(graph).rules
    if name not in LAYERS:
        vars(model)[SOURCE] = (
            Path(name).name if not names_factory(name) else f"{weights.name} ({name})" if weights else name
        )
    return model


def _prepared(name: str, graph: Graph, seed: int, weights: Path | None, transform: str | None) -> nn.Module:
    """With a transform, a built-in model is trained, and a factory is told the sizes, on the transformed graph."""
    from gatecrash.models.adapter.factory import import_function, names_factory
    from gatecrash.models.adapter.pipeline import Pipeline, transformed_graph
    from gatecrash.models.zoo.trust import Trusted

    if transform is None:
        return _named_model(name, graph, seed, weights)
    prepare = import_function(transform)
    prepare = prepare() if isinstance(prepare, type) else prepare
    is_as_given = graph.types is not None and names_factory(name)
    seen = graph if is_as_given else transformed_graph(graph, prepare, only_features=names_factory(name))
    given = _named_model(name, seen, seed, weights, is_transformed=True)
    model = given.model if isinstance(given, Trusted) else given
    pipeline = Pipeline(model.model if isinstance(model, Pipeline) and model.transform is None else model, prepare)
    # The rule comes first, or new nodes would still speak through what the transform computes.
    return Trusted.by(pipeline, given.rules) if isinstance(given, Trusted) else pipeline


def _named_model(name: str, graph: Graph, seed: int, weights: Path | None, is_transformed: bool = False) -> nn.Module:
    from gatecrash.core.runtime.devices import current_device
    from gatecrash.core.runtime.progress import announce
    from gatecrash.defences.training import train
    from gatecrash.evaluate.journal import graph_digest, recalled_model
    from gatecrash.models.adapter.factory import from_factory, names_factory
    from gatecrash.models.zoo.builtin import LAYERS
    from gatecrash.models.zoo.storage import load_model

    def trained() -> nn.Module:
        announce(f"Training {name} on {graph.name}")
        inductive = graph.origin is not None and graph.origin.protocol is not None
        return train(name, graph, seed, inductive=inductive, device=current_device())

    if names_factory(name):
        return from_factory(name, graph, seed, weights, is_transformed)
    if weights is not None:
        raise InputError(f"--weights goes with --model package.module:factory, not with {name!r}.")
    if name in LAYERS:
        return recalled_model(lambda: (graph_digest(graph), name, seed), trained)
    if not Path(name).is_file():
        raise InputError(
            f"Unknown model {name!r}. Give a saved model's file, package.module:factory, or one of: {choices.MODELS}."
        )
    return load_model(name)


def graph_and_model(
    graph: Graph, name: str, seed: int, weights: Path | None, transform: str | None = None, trust: Trust | None = None
) -> tuple[Graph, Callable[[], nn.Module]]:
    """The model comes on demand, so that bad input is refused before any training."""
    from gatecrash.models.adapter.classifier import with_model_classes

    model = cache(lambda: obtain_model(name, graph, seed, weights, transform, trust))
    return graph if graph.num_classes > 1 else with_model_classes(graph, model()), model
