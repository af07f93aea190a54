"""Tables for the terminal. Users' text goes in as `Text`, so it is never read as markup."""

from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from gatecrash.core.runtime.interruption import Interrupted
from gatecrash.core.runtime.text import printable
from gatecrash.report import plain_words, summary, tables, words
from gatecrash.results.audit import AuditFigures


def facts(rows: Mapping[str, str]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in rows.items():
        grid.add_row(_text(name), _text(value))
    return grid


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1, bold: int | None = None) -> Table:
    """The first `left` columns hold words, and the others figures."""
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for position, header in enumerate(headers):
        grid.add_column(_text(header), justify="left" if position < left else "right", overflow="fold")
    for position, row in enumerate(rows):
        grid.add_row(*map(_text, row), style="bold" if position == bold else None)
    return grid


def paragraphs(styled: Iterable[tuple[str | None, str]]) -> Group:
    """Sentences, each with its style. Those that are None are left out."""
    return Group(*(_text(sentence, style) for sentence, style in styled if sentence))


def warnings(doubts: Sequence[str]) -> Group:
    """They stand before any figure."""
    return paragraphs([(words.DOUBTS, "bold red"), *((f"{doubt}\n", "red") for doubt in doubts)] if doubts else [])


def audit_summary(result: AuditFigures, verbose: bool = False) -> Group:
    """The verdict comes first. Named attacks are there to be compared, so their table is always shown."""
    setting, meaning = result.setting, summary.meaning(result)
    if (alarms := result.findings[-1].alarms) is not None:
        meaning = {"False alarms": plain_words.alarms_in_words(alarms, setting)} | meaning
    gates = [(words.gate_in_words(gate, result), "green" if gate.passed else "bold red") for gate in result.gates]
    asked = {
        "Graph": words.graph_in_words(setting.graph),
        "Model": meaning.pop("Model"),
        "Threat": words.threat_in_words(setting.threat, setting.graph),
        "Goal": words.goal_in_words(result),
    }
    sheets, remarks = [], words.caveats(result)
    if verbose or setting.suite is None:
        sheets.append(tables.runs(result, brief=True))
        if setting.positive_class is not None and result.clean.accuracy is not None:
            sheets.append(tables.before_and_after(result))
        remarks = words.details(result) + ([] if "Unnoticed" in meaning else words.outliers_in_words(result))
    return Group(
        warnings(result.doubts),
        paragraphs([*gates, *((sentence, "bold") for sentence in words.findings(result))]),
        "",
        facts(asked | meaning),
        *(table(sheet.headers, sheet.rows, sheet.left, sheet.bold) for sheet in sheets),
        *[""] * bool(remarks and not sheets),
        *map(_text, remarks),
    )


def incomplete_summary(found: Interrupted) -> Group:
    columns = list(dict.fromkeys(column for row in found.figures.values() for column in row))
    rows = [[name, *(words.percent(row.get(column)) for column in columns)] for name, row in found.figures.items()]
    sentence = "Incomplete: the run was interrupted, and the attacks that it lacks may do more harm. No gate passes."
    return Group(warnings(found.doubts), _text(sentence, "bold red"), table(["", *columns], rows))


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)
