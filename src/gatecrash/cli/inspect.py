"""gatecrash inspect"""

from gatecrash.cli import options, output
from gatecrash.data.named import load
from gatecrash.metrics.summary import summarise
from gatecrash.report.graph_summary import graph_summary


def inspect(
    graph: options.GraphName,
    id: options.Id = None,
    label: options.Label = None,
    ignore: options.Ignore = None,
    directed: options.Directed = False,
    json: options.Json = False,
) -> None:
    """Show what was read, and what was done to it."""
    with output.progress_bars():
        summary = summarise(load(graph, id=id, label=label, ignore=ignore or (), directed=directed))
    output.show_json(vars(summary)) if json else output.show(graph_summary(summary))
