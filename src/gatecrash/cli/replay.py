"""gatecrash replay"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gatecrash.cli import (
    comparing_options,
    gate_options,
    graph_options,
    model_options,
    options,
    output,
    poison_options,
    threat_options,
    trust_options,
)
from gatecrash.core.errors import InputError


def replay(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder that `audit --out` or `flip --out` wrote.")],
    graph: Annotated[
        str | None, Option(help="Where the audited graph is now.", show_default="where it was read from")
    ] = None,
    *,
    reading: graph_options.Reading,
    protocol: Annotated[str | None, Option(help="The protocol to load it under.", show_default="the saved one")] = None,
    model: Annotated[
        str | None, Option(help="Another model, named as for `audit`.", show_default="the saved one")
    ] = None,
    weights: model_options.Weights = None,
    transform: model_options.Transform = None,
    trust: trust_options.Trust,
    threshold: threat_options.Threshold = None,
    expect: gate_options.Expect = None,
    graph_free: gate_options.GraphFree = False,
    static: threat_options.Static = None,
    seed: Annotated[int, Option(help="The seed for training --model.")] = 0,
    min_accuracy: gate_options.MinAccuracy = None,
    min_recall: gate_options.MinRecall = None,
    poison: poison_options.Poison = False,
    fit: poison_options.Fit = None,
    json: options.Json = False,
) -> None:
    """Check saved injections against their threat again, and score them on the same model or another."""
    from gatecrash.data.named import announce_losses, load
    from gatecrash.evaluate import replay as replaying
    from gatecrash.evaluate.audit.result import Result
    from gatecrash.evaluate.flip.summary import flips_brief
    from gatecrash.evaluate.saved_graph import graph_of, load_arguments
    from gatecrash.report.terminal import audit_summary

    if (weights or transform or trust != trust_options.Trust()) and model is None:
        raise InputError(
            f"{'--weights' if weights else '--transform' if transform else '--established'} needs --model."
        )
    recalls = gate_options.recalls_from(min_recall)
    retraining = poison_options.retraining_from(poison, fit, model)
    with output.progress_bars():
        saved = replaying.load_saved(folder)
        if graph is None and saved.setting.graph.origin is None:
            raise InputError("This audit ran on a graph that was made in Python. Name its files with --graph.")
        changes = {name: value for name, value in {"source": graph, "protocol": protocol}.items() if value}
        arguments: dict[str, Any] = load_arguments(saved.setting.graph) | reading.arguments | changes
        if graph is None and Path(source := arguments["source"]).is_absolute() and not Path(source).exists():
            raise InputError(f"The audited graph is not at {source}. Say where it is with --graph.")
        comparing_options.check_protocol(arguments.get("protocol"), poison=poison)
        announce_losses(audited := load(**arguments))
        audited = graph_of(saved.setting.graph, audited)
        victim = None if model is None else model_options.obtain_model(model, audited, seed, weights, transform, trust)
        result = replaying.replay(
            saved,
            victim,
            audited,
            threshold=threat_options.threshold_from(threshold),
            static=static or (),
            min_accuracy=min_accuracy,
            min_recall=recalls,
            graph_free=graph_free,
            expected=expect,
        )
    is_audit = isinstance(result, Result)
    poison_options.show(
        result, audit_summary(result) if is_audit else flips_brief(result).terminal(), audited, retraining, json
    )
    if isinstance(result, Result):
        gate_options.exit_if_failed(result)
