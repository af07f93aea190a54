"""NetworkX graphs, and the GML and GraphML files that it reads. Attributes are read as a table's columns are."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import networkx as nx

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.data import file_limits
from gatecrash.data.reading import Options, reading
from gatecrash.data.tables.graph import from_tables
from gatecrash.data.tables.roles import LABEL_NAMES
from gatecrash.data.text.cells import Table

NODE_KEY = "(node)"


def read_gml(path: Path, options: Options) -> Graph:
    with reading(path):
        file_limits.check_parsed_size(path)
        # NetworkX refuses a repeated edge unless the file says that it may have them.
        text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", path.read_text(encoding="utf-8-sig"), count=1)
        network = nx.parse_gml(text, label=None)
    # NetworkX writes its own node keys as `label` and numbers the nodes afresh. Unlike others, it names no `Creator`.
    if options.id is None and text.startswith("graph") and _labels_are_keys(network):
        options = replace(options, id="label")
    # Newman's collection keeps the class in `value`.
    return from_networkx(network, options, path.name, (*LABEL_NAMES, "value"))


def _labels_are_keys(network: Any) -> bool:
    labels = {str(attributes.get("label")) for _, attributes in network.nodes(data=True)}
    return "None" not in labels and len(labels) == len(network)


def read_graphml(path: Path, options: Options) -> Graph:
    with reading(path):
        file_limits.check_parsed_size(path)
        network = nx.read_graphml(path, force_multigraph=True)
    return from_networkx(network, options, path.name, (*LABEL_NAMES, "labelv"))


def from_networkx(
    network: Any, options: Options, name: str = "the NetworkX graph", label_names: Sequence[str] = LABEL_NAMES
) -> Graph:
    options.refuse_ends(name)
    if not len(network):
        raise InputError(f"There are no nodes in {name}.")
    attributes = _columns([values for _, values in network.nodes(data=True)], network.graph.get("node_default", {}))
    nodes = Table.of(name, attributes if options.id else {NODE_KEY: [str(node) for node in network], **attributes})
    ids = nodes.fetch(nodes.find(options.id or NODE_KEY, "--id"))
    id_of = {node: ids.words[code] for node, code in zip(network, ids.codes, strict=True)}

    links = list(network.edges(data=True))
    ends: dict[str, list[str | None]] = {
        "(source)": [id_of[source] for source, _, _ in links],
        "(target)": [id_of[target] for _, target, _ in links],
    }
    edges = Table.of(
        name, {**ends, **_columns([values for *_, values in links], network.graph.get("edge_default", {}))}
    )

    notes = []
    if options.directed and not network.is_directed():
        notes.append("The graph is undirected, so it has no direction to keep.")
    options = replace(options, id=options.id or NODE_KEY, directed=options.directed and network.is_directed())
    return from_tables(nodes, edges, options, notes, ends=(0, 1), label_names=label_names)


def _columns(rows: Sequence[Mapping[Any, Any]], defaults: Mapping[Any, Any]) -> dict[str, list[str | None]]:
    """In the order of the fullest row, so that the order of the rows does not matter."""
    names = dict.fromkeys(name for row in [max(rows, key=len, default={}), *rows, defaults] for name in row)
    return {str(name): [_cell(row.get(name, defaults.get(name))) for row in rows] for name in names}


def _cell(value: Any) -> str | None:
    return None if value is None else str(value.tolist() if hasattr(value, "tolist") else value)
