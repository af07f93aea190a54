"""The options that choose the targets."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from gatecrash.cli import choices
from gatecrash.cli.threat_options import ids_from

if TYPE_CHECKING:
    from gatecrash.core.threat.goal import Goal

To = Annotated[str | None, Option(help="The class that the targets should be taken for.", show_default="any wrong one")]


@dataclass(frozen=True)
class Targets:
    target: Annotated[
        list[str] | None, Option(metavar="IDS", help="The target nodes.", show_default="the test nodes")
    ] = None
    target_file: Annotated[Path | None, Option(help="The same from a file, with one id on each line.")] = None
    target_class: Annotated[str | None, Option(help="Only the targets of this class.")] = None
    split: Annotated[str | None, Option(help=f"Only the targets in one of: {choices.TARGET_SPLITS}.")] = None
    node_type: Annotated[str | None, Option(help="Only the targets of this type.")] = None

    def goal(self, to: str | None = None) -> Goal:
        from gatecrash.core.threat.goal import Goal

        return Goal(ids_from(self.target, self.target_file), to, self.target_class, self.split, self.node_type)
