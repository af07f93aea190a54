"""What `inspect` prints: a graph in figures, and what was done to it while reading."""

from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from gatecrash.metrics.summary import GraphSummary
from gatecrash.report import words
from gatecrash.report.terminal import facts

MOST_LISTED = 20


def graph_summary(graph: GraphSummary) -> Group:
    lowest, highest = graph.feature_range
    sizes = _some([f"{name}: {size:,}" for name, size in graph.class_sizes.items()])
    rows = {
        "Graph": words.graph_name(graph.name),
        "Nodes": f"{graph.nodes:,} ({graph.isolated_nodes:,} isolated, {graph.unlabelled:,} unlabelled)",
        "Edges": _edges(graph),
        "Degree": f"mean {2 * graph.edges / graph.nodes:.1f}, largest {graph.max_degree:,}",
        "Features": f"{graph.features:,}, from {lowest:g} to {highest:g}; {graph.non_zero_share:.2%} non-zero",
        "Columns": _some(list(map(_column, graph.columns))),
        "Classes": f"{graph.classes:,} ({sizes})" if sizes else "none",
        "Split": ", ".join(f"{size:,} {name}" for name, size in graph.splits.items()),
    }
    figures = facts({name: _printable(value) for name, value in rows.items() if value})
    if not graph.notes:
        return Group(figures)
    notes = Table.grid(padding=(0, 1))
    notes.add_column()
    notes.add_column(overflow="fold")
    for note in graph.notes:
        notes.add_row("-", Text(_printable(note)))
    return Group(figures, Text("\nWhile reading", style="bold"), notes)


def _edges(graph: GraphSummary) -> str:
    direction = "in both directions" if graph.both_directions else "some in one direction only"
    parts = [f"{graph.edges:,}, {direction}", words.count(graph.self_loops, "self-loop")]
    if graph.repeated_edges:
        parts.append(f"{graph.repeated_edges:,} repeated")
    if graph.edge_weights:
        parts.append("weighted")
    if graph.edge_attributes:
        parts.append(words.count(graph.edge_attributes, "attribute"))
    return "; ".join(parts)


def _column(column: dict[str, Any]) -> str:
    width = column["stop"] - column["start"]
    if column["categories"]:
        return f"{column['name']} ({words.count(width, 'category', 'categories')})"
    return column["name"] if width == 1 else f"{column['name']} ({width:,} values)"


def _some(items: list[str]) -> str:
    rest = f", and {len(items) - MOST_LISTED:,} more" if len(items) > MOST_LISTED else ""
    return ", ".join(items[:MOST_LISTED]) + rest


def _printable(text: str) -> str:
    """A control character in the user's text is shown, not sent to the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
