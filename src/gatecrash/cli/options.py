"""Arguments and options that several commands share."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated

from torch import nn
from typer import Argument, Context, Option

from gatecrash.core.devices import current_device
from gatecrash.core.errors import InputError
from gatecrash.core.files import check_apart
from gatecrash.core.graph import Graph
from gatecrash.core.progress import announce
from gatecrash.data.named import NAMED
from gatecrash.defences.training import train
from gatecrash.models.builtin import LAYERS
from gatecrash.models.classifier import with_model_classes
from gatecrash.models.factory import from_factory, names_factory
from gatecrash.models.storage import load_model

OUTPUT_OPTIONS = ("out", "overwrite", "json")

GraphName = Annotated[str, Argument(metavar="GRAPH", help=f"A file, a folder, or one of: {', '.join(NAMED)}.")]
Id = Annotated[str | None, Option("--id", help="The node table's column of ids.")]
Label = Annotated[str | None, Option(help="The node table's column of classes.")]
Ignore = Annotated[list[str] | None, Option(help="A column that is not a feature. May be repeated.")]
Directed = Annotated[bool, Option("--directed", help="Keep each edge in the direction that the file gives.")]
Weights = Annotated[Path | None, Option(help="Weights for --model package.module:factory.")]
Model = Annotated[
    str,
    Option(help=f"A built-in model to train ({', '.join(LAYERS)}), a saved model's file, or package.module:factory."),
]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Device = Annotated[str, Option(help="Where steps run: cpu, cuda, cuda:N, or auto for a GPU if there is one.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of tables.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is at --out already.")]
FEATURES_HELP = "What a fake node's row may hold: copies, realistic, box or zero."
Features = Annotated[str, Option(help=FEATURES_HELP)]
MaxDegree = Annotated[int | None, Option(help="Edges that one fake node may have.")]
OneWay = Annotated[
    bool | None,
    Option(
        "--one-way/--both-ways",
        help="Links lead out of fake nodes only, or both ways.",
        show_default="both ways; an audit of a graph with one-way edges tries each",
    ),
]


def obtain_model(name: str, graph: Graph, seed: int, weights: Path | None = None) -> nn.Module:
    if names_factory(name):
        return from_factory(name, graph, seed, weights)
    if weights is not None:
        raise InputError(f"--weights goes with --model package.module:factory, not with {name!r}.")
    if name in LAYERS:
        announce(f"Training {name} on {graph.name}")
        inductive = graph.origin is not None and graph.origin.protocol is not None
        return train(name, graph, seed, inductive=inductive, device=current_device())
    if not Path(name).is_file():
        raise InputError(
            f"Unknown model {name!r}. Give a saved model's file, package.module:factory, "
            f"or one of: {', '.join(LAYERS)}."
        )
    return load_model(name)


def graph_and_model(
    graph: Graph, out: Path | None, name: str, seed: int, weights: Path | None
) -> tuple[Graph, Callable[[], nn.Module]]:
    """The model comes on demand, so that bad input is refused before any training."""
    if out is not None and graph.origin is not None:
        check_apart(out, graph.origin.source)
    model = cache(lambda: obtain_model(name, graph, seed, weights))
    return graph if graph.num_classes > 1 else with_model_classes(graph, model()), model


def split_names(values: list[str] | None) -> list[str] | None:
    """An option may be repeated, or hold several names with commas between."""
    return [name.strip() for value in values for name in value.split(",")] if values else None


def command_line(context: Context) -> tuple[str, ...]:
    """The words that run this command again, without those that only say where its result goes."""
    words = ["gatecrash", context.info_name or "", context.params["graph"]]
    for option in context.command.params:
        given = context.params.get(option.name or "")
        if option.name in ("graph", *OUTPUT_OPTIONS) or given is None or given == option.default:
            continue
        for value in given if isinstance(given, list | tuple) else [given]:
            words += [option.opts[0]] if value is True else [option.opts[0], str(value)]
    return tuple(words)
