"""gatecrash study"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gatecrash.cli import options, output, study_options


def study(
    file: Annotated[Path, Argument(metavar="FILE.toml", help="The grid.")],
    out: Annotated[
        Path | None, Option(help="A folder for the results. Cells in it are kept.", show_default="FILE-results")
    ] = None,
    *,
    running: study_options.Running,
    json: options.Json = False,
) -> None:
    """Run a grid of graphs, models, attacks, budgets and seeds. Run it again to resume."""
    from gatecrash.studies.runner import run_study
    from gatecrash.studies.tables import TABLE_FILES, summary_rows, summary_table

    out = out or file.parent / f"{file.stem}-results"
    with output.progress_bars():
        outcomes = run_study(file, out, **running.arguments)
    rows = summary_rows(outcomes)
    output.show_json(rows) if json else output.show(summary_table(rows))
    output.remark(f"{' and '.join(TABLE_FILES)} are in {out}")
