"""gatecrash study"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gatecrash.cli import options, output
from gatecrash.studies.runner import run_study
from gatecrash.studies.tables import TABLE_FILES, summary_rows, summary_table


def study(
    file: Annotated[Path, Argument(metavar="FILE.toml", help="The grid.")],
    out: Annotated[
        Path | None, Option(help="A folder for the results. Cells in it are kept.", show_default="FILE-results")
    ] = None,
    json: options.Json = False,
) -> None:
    """Run a grid of graphs, models, attacks, budgets and seeds. Run it again to resume."""
    out = out or file.parent / f"{file.stem}-results"
    with output.progress_bars():
        rows = summary_rows(run_study(file, out))
    output.show_json(rows) if json else output.show(summary_table(rows))
    output.remark(f"{' and '.join(TABLE_FILES)} are in {out}")
