"""gatecrash convert"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gatecrash.cli import options, output
from gatecrash.data import conversion
from gatecrash.metrics.summary import summarise
from gatecrash.report.graph_summary import graph_summary


def convert(
    source: options.GraphName,
    out: Annotated[Path, Argument(metavar="OUT", help="The store's folder, which then serves as a GRAPH.")],
    id: options.Id = None,
    label: options.Label = None,
    ignore: options.Ignore = None,
    directed: options.Directed = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a store that is at OUT already.")] = False,
    json: options.Json = False,
) -> None:
    """Write a graph as a store, which is read on demand and may be larger than memory."""
    with output.progress_bars():
        graph = conversion.convert(
            source, out, overwrite=overwrite, id=id, label=label, ignore=ignore or (), directed=directed
        )
    summary = summarise(graph)
    output.show_json(vars(summary)) if json else output.show(graph_summary(summary))
