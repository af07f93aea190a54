"""The options that say which nodes are established."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gatecrash.cli.threat_options import ids_from
from gatecrash.core.errors import InputError

if TYPE_CHECKING:
    from gatecrash.core.graph.graph import Graph

EVERY, ALL_BUT_TEST = "all", "all-but-test"


@dataclass(frozen=True)
class Trust:
    established: Annotated[
        list[str] | None,
        Option(
            metavar="RULE",
            help=f"Only these nodes send messages: a condition such as 'age_days>=30', {EVERY} or {ALL_BUT_TEST}. "
            "With types, one condition for each, as 'user.age_days>=30'.",
        ),
    ] = None
    established_file: Annotated[Path | None, Option(help="The same from a file, with one id on each line.")] = None

    def rule(self, graph: Graph) -> Any:
        """As `Trusted` takes it, or None."""
        import numpy as np

        from gatecrash.models.zoo.senders import is_condition

        if self.established and self.established_file:
            raise InputError("Give either --established or --established-file.")
        if not self.established:
            return ids_from(None, self.established_file)
        if self.established in ([EVERY], [ALL_BUT_TEST]):
            return ~np.isin(np.arange(graph.num_nodes), graph.test if self.established == [ALL_BUT_TEST] else [])
        if not all(map(is_condition, self.established)):
            raise InputError(
                f"--established takes COLUMN>=VALUE, COLUMN<=VALUE, COLUMN=VALUE, {EVERY} or {ALL_BUT_TEST}."
            )
        if len(self.established) == 1:
            return self.established[0]
        by_type = dict(each.partition(".")[::2] for each in self.established)
        if graph.types is None or len(by_type) < len(self.established):
            raise InputError("--established takes one condition for each node type.")
        return by_type
