"""Poisoning, as a second verdict that `audit`, `flip` and `replay` can add."""

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated, Protocol

from typer import Option

from gatecrash.cli import output
from gatecrash.core.errors import InputError
from gatecrash.core.runtime.signatures import signature_of

if TYPE_CHECKING:
    from rich.console import RenderableType

    from gatecrash.core.graph.graph import Graph
    from gatecrash.evaluate.audit.result import Result
    from gatecrash.evaluate.flip.poison import Poisoning
    from gatecrash.evaluate.flip.result import Flips

Poison = Annotated[bool, Option("--poison", help="Also retrain on the attacked graph, beside the clean one.")]
Fit = Annotated[str | None, Option(help="For --poison: package.module:function, called as function(data, seed).")]


class Retraining(Protocol):
    def __call__(self, found: Result | Flips, graph: Graph) -> Poisoning: ...


def retraining_from(asked: bool, fit: str | None, model: str | None) -> Retraining | None:
    from gatecrash.evaluate.flip.poison import poison
    from gatecrash.models.adapter.factory import import_function, names_factory

    if fit is not None and not asked:
        raise InputError("--fit goes with --poison.")
    if asked and fit is None and model is not None and names_factory(model):
        raise InputError("To retrain a model of your own, --poison needs --fit package.module:function.")
    function = None if fit is None else import_function(fit)
    if function is not None:
        try:
            signature_of(function).bind("data", "seed")
        except (TypeError, ValueError) as error:
            raise InputError(f"{fit} must take the two arguments (data, seed).") from error
    return partial(poison, fit=function) if asked else None


def show(
    found: Result | Flips, summary: RenderableType, graph: Graph, retraining: Retraining | None, json: bool
) -> None:
    """Print a result and then, if it was asked for, what its injections do as poison."""
    from gatecrash.evaluate.flip.poison_summary import poisoning_summary

    if not json:
        output.show(summary)
    extra = {}
    if retraining is not None:
        with output.progress_bars():
            poisoning = retraining(found, graph)
        extra = {"poisoning": asdict(poisoning)}
        if not json:
            output.show(poisoning_summary(poisoning))
    if json:
        output.show_json(found.to_dict() | extra)
