"""The options that make a command a release gate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from gatecrash.cli.threat_options import number
from gatecrash.core.errors import InputError

if TYPE_CHECKING:
    from gatecrash.evaluate.audit.result import Result

GATE_FAILED = 1

MinAccuracy = Annotated[
    float | None, Option(help="Exit with status 1 if any valid injection brings accuracy below this fraction.")
]
MinRecall = Annotated[
    list[str] | None,
    Option(metavar="[CLASS=]FRACTION", help="The same for every class's recall, or for one's. May be repeated."),
]
FailFast = Annotated[bool, Option("--fail-fast", help="Stop as soon as a gate has failed.")]
TimeLimit = Annotated[
    float | None,
    Option(metavar="SECONDS", help="Stop in time, with what was found. No gate passes whose search is unfinished."),
]
GraphFree = Annotated[
    bool, Option("--graph-free", help="The model uses no graph, on purpose. Otherwise that would fail every gate.")
]
Expect = Annotated[
    Path | None,
    Option(metavar="FILE", help="The classes or scores that your own system gave, by id. Stop if the model's differ."),
]


def recalls_from(values: list[str] | None) -> float | dict[str, float] | None:
    if not values:
        return None
    if len(values) == 1 and "=" not in values[0]:
        return number("--min-recall", values[0])
    parts = [value.rpartition("=") for value in values]
    recalls = {name: number("--min-recall", least) for name, _, least in parts}
    if "" in recalls or len(recalls) < len(values):
        raise InputError("--min-recall takes one fraction for all classes, or CLASS=FRACTION once for each class.")
    return recalls


def exit_if_failed(result: Result) -> None:
    if result.gates and not result.passed:
        raise Exit(GATE_FAILED)
