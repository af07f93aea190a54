"""What `inspect` prints: a graph in figures, and what was done to it while reading."""

from typing import Any

from rich.console import Group
from rich.table import Table
from rich.text import Text

from gatecrash.metrics.summary import GraphSummary
from gatecrash.report import words
from gatecrash.report.terminal import facts, table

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
        "Edge columns": _some(list(map(_column, graph.edge_columns)) + _of_relations(graph)),
        "Classes": f"{graph.classes:,} ({sizes})" if sizes else "none",
        "Split": ", ".join(f"{size:,} {name}" for name, size in graph.splits.items()),
    }
    if graph.node_types:
        rows["Features"] = (
            f"from {lowest:g} to {highest:g}; {graph.non_zero_share:.2%} non-zero" if graph.features else "none"
        )
        rows["Columns"] = ""
    figures = [facts({name: _printable(value) for name, value in rows.items() if value}), *_schema(graph)]
    if not graph.notes:
        return Group(*figures)
    notes = Table.grid(padding=(0, 1))
    notes.add_column()
    notes.add_column(overflow="fold")
    for note in graph.notes:
        notes.add_row("-", Text(_printable(note)))
    return Group(*figures, Text("While reading" if graph.node_types else "\nWhile reading", style="bold"), notes)


def _of_relations(graph: GraphSummary) -> list[str]:
    return [f"{each['name']}.{_column(column)}" for each in graph.relations for column in each["columns"]]


def _schema(graph: GraphSummary) -> list[Table]:
    if not graph.node_types:
        return []
    nodes = (list(map(_printable, _node_type(each))) for each in graph.node_types)
    relations = (list(map(_printable, _relation(each))) for each in graph.relations)
    return [
        table(["Node type", "Columns", "Nodes", "Features", "Labelled"], nodes, left=2),
        table(["Relation", "Reverse", "Links", "Per source", "Per target"], relations, left=2),
    ]


def _node_type(each: dict[str, Any]) -> list[str]:
    columns, labelled = _some(list(map(_column, each["columns"]))), each["labelled"]
    return [each["name"], columns, f"{each['nodes']:,}", f"{each['features']:,}", f"{labelled:,}" if labelled else "no"]


def _relation(each: dict[str, Any]) -> list[str]:
    ranges = (each["source_links"], each["target_links"])
    return [
        f"{each['source']} -{each['name']}-> {each['target']}",
        "itself" if each["symmetric"] else each["reverse"] or "none",
        f"{each['links']:,}",
        *(f"{least:,}" if least == most else f"{least:,} to {most:,}" for least, most in ranges),
    ]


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
