"""gatecrash inspect"""

from gatecrash.cli import options, output
from gatecrash.data.named import load
from gatecrash.metrics.summary import summarise
from gatecrash.report.terminal import graph_summary


def inspect(graph: options.GraphName, json: options.Json = False) -> None:
    """Show what was read."""
    with output.progress_bars():
        summary = summarise(load(graph))
    output.show_json(vars(summary)) if json else output.show(graph_summary(summary))
