"""The options that say how a graph is read."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gatecrash.cli import choices
from gatecrash.cli.options import split_names

if TYPE_CHECKING:
    from gatecrash.core.graph.graph import Graph

GraphName = Annotated[str, Argument(metavar="GRAPH", help=f"A file, a folder, or one of: {choices.GRAPHS}.")]


@dataclass(frozen=True)
class Reading:
    id: Annotated[str | None, Option("--id", help="The node table's column of ids.")] = None
    label: Annotated[str | None, Option(help="The node table's column of classes. With types: TYPE.COLUMN.")] = None
    ignore: Annotated[list[str] | None, Option(help="A column that is not a feature. May be repeated.")] = None
    columns: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="The model's columns in its order, or an earlier result's folder that has them."),
    ] = None
    ends: Annotated[
        list[str] | None,
        Option(metavar="SOURCE,TARGET", help="The edge table's columns of ends. May be repeated for several tables."),
    ] = None
    directed: Annotated[bool, Option("--directed", help="Keep each edge in the direction that the file gives.")] = False
    keep_repeats: Annotated[bool, Option("--keep-repeats", help="Keep repeated edges and self-loops.")] = False
    allow_unknown_ids: Annotated[
        bool, Option("--allow-unknown-ids", help="Drop any number of edges to ids that no node has.")
    ] = False

    @property
    def arguments(self) -> dict[str, Any]:
        """Those of `gatecrash.load` that were given."""
        columns: list[str] | Path | None = self.columns
        if self.columns and len(self.columns) == 1:
            (word,) = self.columns
            columns = Path(word) if os.path.exists(word) else split_names(self.columns)
        given = vars(self) | {"columns": columns, "ends": split_names(self.ends)}
        return {name: value for name, value in given.items() if value is not None and value is not False}

    def load(self, source: str, protocol: str | None = None) -> Graph:
        from gatecrash.data.named import announce_losses, load

        graph = load(source, **self.arguments, protocol=protocol)
        announce_losses(graph)
        return graph
