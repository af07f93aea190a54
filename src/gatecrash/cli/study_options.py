"""The options that `study` and `reproduce` share."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option


@dataclass(frozen=True)
class Running:
    only: Annotated[
        list[str] | None, Option(metavar="GRID", help="Run this grid alone; * stands for any text. May be repeated.")
    ] = None
    workers: Annotated[int | None, Option(metavar="N", help="Run the cells in N processes on this machine.")] = None
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run the cells on this Dask cluster.")] = None
    threads: Annotated[int, Option(metavar="N", help="The threads of each cell.")] = 1

    @property
    def arguments(self) -> dict[str, Any]:
        """Those of `run_study`."""
        return vars(self) | {"only": self.only or ()}
