"""gatecrash inspect"""

from gatecrash.cli import graph_options, options, output


def inspect(
    graph: graph_options.GraphName,
    *,
    reading: graph_options.Reading,
    json: options.Json = False,
) -> None:
    """Show what was read, and what was done to it."""
    from gatecrash.data.named import load
    from gatecrash.metrics.summary import summarise
    from gatecrash.report.graph_summary import graph_summary

    with output.progress_bars():
        summary = summarise(load(graph, **reading.arguments))
    output.show_json(vars(summary)) if json else output.show(graph_summary(summary))
