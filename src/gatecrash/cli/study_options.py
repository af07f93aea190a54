"""The options that `study` and `reproduce` share."""

from typing import Annotated

from typer import Option

Only = Annotated[
    list[str] | None, Option(metavar="GRID", help="Run this grid alone; * stands for any text. May be repeated.")
]
Workers = Annotated[int | None, Option(metavar="N", help="Run the cells in N processes on this machine.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run the cells on this Dask cluster.")]
Threads = Annotated[int, Option(metavar="N", help="The threads of each cell.")]
