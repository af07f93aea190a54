"""gatecrash reproduce"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gatecrash.cli import choices, options, output, study_options


def reproduce(
    paper: Annotated[str, Argument(metavar="PAPER", help=f"One of: {choices.PAPERS}.")],
    quick: Annotated[bool, Option("--quick", help="One seed, short attacks and training: a few minutes.")] = False,
    all_pairs: Annotated[bool, Option("--all-pairs", help="Poison every held-out pair, not a sample: hours.")] = False,
    out: Annotated[
        Path | None, Option(help="A folder for tables and figures. Cells in it are kept.", show_default="PAPER")
    ] = None,
    *,
    running: study_options.Running,
    json: options.Json = False,
) -> None:
    """Run a paper's experiments, and print our figures beside the paper's. Run it again to resume."""
    from rich.markdown import Markdown

    from gatecrash.studies import papers
    from gatecrash.studies.tables import summary_rows

    out = out or Path(paper + "-quick" * quick)
    with output.progress_bars():
        outcomes, page = papers.reproduce(paper, out, quick=quick, all_pairs=all_pairs, **running.arguments)
    output.show_json(summary_rows(outcomes)) if json else output.show(Markdown(page))
    output.remark(f"The tables and figures are in {out}")
