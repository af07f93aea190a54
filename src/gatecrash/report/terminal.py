"""Tables for the terminal. Users' text goes in as `Text`, so it is never read as markup."""

from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from gatecrash.evaluate.result import Result
from gatecrash.metrics.summary import GraphSummary
from gatecrash.report import words


def facts(rows: Mapping[str, str]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in rows.items():
        grid.add_row(Text(name), Text(value))
    return grid


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1, bold: int | None = None) -> Table:
    """The first `left` columns hold words, and the others figures."""
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for position, header in enumerate(headers):
        grid.add_column(Text(header), justify="left" if position < left else "right", overflow="fold")
    for position, row in enumerate(rows):
        grid.add_row(*map(Text, row), style="bold" if position == bold else None)
    return grid


def audit_summary(result: Result) -> Group:
    setting = result.setting
    rows = [
        [
            run.attack,
            run.access,
            run.engine or "",
            f"{run.accuracy:.1%}",
            f"{len(run.verdict.flipped):,}",
            f"{run.verdict.reached:,}",
            f"{run.seconds:.1f}",
        ]
        for run in result.runs
    ]
    headers = ["Attack", "Access", "Engine", "Accuracy", "Flipped", "Reached", "Seconds"]
    return Group(
        facts(
            {
                "Graph": words.graph_in_words(setting.graph),
                "Model": setting.model.name,
                "Threat": words.threat_in_words(setting.threat),
                "Goal": words.goal_in_words(result),
            }
        ),
        table(headers, rows, left=3, bold=result.runs.index(result.strongest)),
        Text(words.headline(result), style="bold"),
        *map(Text, words.details(result)),
    )


def graph_summary(graph: GraphSummary) -> Table:
    direction = "in both directions" if graph.both_directions else "some in one direction only"
    lowest, highest = graph.feature_range
    sizes = ", ".join(f"{name}: {size:,}" for name, size in graph.class_sizes.items())
    return facts(
        {
            "Graph": words.graph_name(graph.name),
            "Nodes": f"{graph.nodes:,} ({graph.isolated_nodes:,} isolated, {graph.unlabelled:,} unlabelled)",
            "Edges": f"{graph.edges:,}, {direction}; {words.count(graph.self_loops, 'self-loop')}",
            "Degree": f"mean {2 * graph.edges / graph.nodes:.1f}, largest {graph.max_degree:,}",
            "Features": f"{graph.features:,}, from {lowest:g} to {highest:g}; {graph.non_zero_share:.2%} non-zero",
            "Classes": f"{graph.classes:,} ({sizes})",
            "Split": ", ".join(f"{size:,} {name}" for name, size in graph.splits.items()),
        }
    )
