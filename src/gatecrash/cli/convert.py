"""gatecrash convert"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from gatecrash.cli import graph_options, invocation, options, output


def convert(
    context: Context,
    source: graph_options.GraphName,
    out: Annotated[Path, Argument(metavar="OUT", help="The store's folder, which then serves as a GRAPH.")],
    *,
    reading: graph_options.Reading,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a store that is at OUT already.")] = False,
    json: options.Json = False,
) -> None:
    """Write a graph as a store, which is read on demand and may be larger than memory."""
    from gatecrash.data import conversion
    from gatecrash.metrics.summary import summarise
    from gatecrash.report.graph_summary import graph_summary

    invocation.spare_inputs(context)
    with output.progress_bars():
        graph = conversion.convert(source, out, overwrite=overwrite, **reading.arguments)
    summary = summarise(graph)
    output.show_json(vars(summary)) if json else output.show(graph_summary(summary))
