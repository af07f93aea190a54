"""The packaged studies: for each paper, its grids as TOML and the page that sets our figures beside its own."""

from collections.abc import Callable, Sequence
from pathlib import Path

from gatecrash.core.errors import InputError, require_choice
from gatecrash.core.files import write_atomically
from gatecrash.studies.papers import fake_nodes
from gatecrash.studies.runner import run_study
from gatecrash.studies.spec import Study, read_study
from gatecrash.studies.tables import Outcome

Page = Callable[[Sequence[Outcome]], tuple[str, dict[str, bytes]]]
"""From the outcomes to tables in Markdown, and figures by file name."""

PAPERS: dict[str, Page] = {"fake-nodes": fake_nodes.page}
TABLES_FILE = "tables.md"


def packaged_study(paper: str, *, quick: bool = False, all_pairs: bool = False) -> Study:
    require_choice("paper", paper, PAPERS)
    if quick and all_pairs:
        raise InputError("Choose between a quick run and all pairs.")
    study = read_study(Path(__file__).with_name(f"{paper}{'-quick' * quick}.toml"))
    return Study(grid=[grid.model_copy(update={"pairs": None}) for grid in study.grid]) if all_pairs else study


def reproduce(paper: str, out: Path, *, quick: bool = False, all_pairs: bool = False) -> tuple[list[Outcome], str]:
    outcomes = run_study(packaged_study(paper, quick=quick, all_pairs=all_pairs), out)
    tables, figures = PAPERS[paper](outcomes)
    for name, content in {TABLES_FILE: tables.encode(), **figures}.items():
        write_atomically(out / name, content)
    return outcomes, tables
