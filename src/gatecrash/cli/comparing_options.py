"""The options for comparing with other work: a benchmark's protocol, and another tool's injection."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from gatecrash.cli import choices
from gatecrash.core.errors import InputError, require_choice

if TYPE_CHECKING:
    from gatecrash.core.graph.graph import Graph
    from gatecrash.core.threat.threat import Threat

Protocol = Annotated[
    str | None,
    Option(help=f"GRB's scaling, split, inductive training and threat. One of: {choices.PROTOCOLS}."),
]
InjectionFile = Annotated[
    Path | None,
    Option("--injection", help="Attack nothing, but judge the edges or adjacency matrix in this .npy or .npz file."),
]
InjectionFeatures = Annotated[
    Path | None, Option(help="The file of that injection's features.", show_default="the same .npz")
]


def check_protocol(protocol: str | None, *, poison: bool, edges: int | None = None) -> None:
    from gatecrash.data import grb

    if protocol is None:
        return
    require_choice("protocol", protocol, grb.PROTOCOLS)
    if edges is not None:
        raise InputError("GRB's protocol counts the edges of each fake node. Give --max-degree in place of --edges.")
    if poison:
        raise InputError("--poison does not go with GRB's protocol, whose training never sees a fake node.")


def under_protocol(threat: Threat, graph: Graph, features: str | None) -> Threat:
    """The stated threat, with what was left open filled in as GRB has it."""
    from gatecrash.data import grb

    threat.require_only_fakes("GRB's protocol")
    assert not isinstance(threat.nodes, Mapping)
    preset = grb.threat(graph, threat.nodes, threat.max_degree)
    features = features or preset.features
    threat = threat.with_direction()
    return replace(threat, nodes=preset.nodes, edges=preset.edges, max_degree=preset.max_degree, features=features)


def check_injection(edges: Path | None, features: Path | None, *, names_attack: bool) -> None:
    if edges is None and features is not None:
        raise InputError("--injection-features goes with --injection, which names the edges.")
    if edges is not None and names_attack:
        raise InputError("With --injection no attack runs, so it takes no --attack or --access.")
