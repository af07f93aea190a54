"""gatecrash compare"""

from pathlib import Path
from typing import Annotated

from typer import Context, Exit, Option

from gatecrash.cli import (
    choices,
    gate_options,
    goal_options,
    graph_options,
    invocation,
    model_options,
    options,
    output,
    threat_options,
    trust_options,
)
from gatecrash.core.errors import InputError

AS_OLD = "the old one"


def compare(
    context: Context,
    graph: graph_options.GraphName,
    *,
    reading: graph_options.Reading,
    model: model_options.Model = model_options.AUTO,
    weights: model_options.Weights = None,
    transform: model_options.Transform = None,
    threshold: threat_options.Threshold = None,
    expect: gate_options.Expect = None,
    graph_free: gate_options.GraphFree = False,
    new_model: Annotated[str | None, Option(help="The new model, named as --model is.", show_default=AS_OLD)] = None,
    new_weights: Annotated[Path | None, Option(help="The weights for its factory.")] = None,
    new_transform: Annotated[str | None, Option(help="Its transform.", show_default=AS_OLD)] = None,
    new_threshold: Annotated[str | None, Option(help="Its threshold.", show_default=AS_OLD)] = None,
    new_expect: Annotated[Path | None, Option(metavar="FILE", help="What it gave in your own system.")] = None,
    new_graph: Annotated[
        str | None, Option(help="A later snapshot with shared ids, read as GRAPH is.", show_default=AS_OLD)
    ] = None,
    new_established: Annotated[
        list[str] | None, Option(metavar="RULE", help="Its rule for established nodes.", show_default=AS_OLD)
    ] = None,
    trust: trust_options.Trust,
    targets: goal_options.Targets,
    to: goal_options.To = None,
    size: threat_options.Size,
    features: threat_options.Features = choices.FEATURES,
    limits: threat_options.Limits,
    stealth: threat_options.Stealth = False,
    owning: threat_options.Owning,
    effort: options.Effort = "standard",
    seed: options.Seed = 0,
    device: options.Device = "auto",
    fail_if_worse: Annotated[
        bool,
        Option(
            "--fail-if-worse", help="Exit with status 1 if the new model is worse with 95% confidence, attacked or not."
        ),
    ] = False,
    max_drop: Annotated[
        float | None, Option(help="Exit with status 1 if a figure under attack falls by more than this fraction.")
    ] = None,
    out: Annotated[Path | None, Option(help="A folder for comparison.html, .json and the newly exposed nodes.")] = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Attack an old and a new model alike, and say whether the new one is worse."""
    from gatecrash.core.runtime.devices import using_device
    from gatecrash.evaluate.compare.comparison import COMPARISON_FOLDER
    from gatecrash.evaluate.compare.plan import ComparePlan
    from gatecrash.report.comparison_views import PAGE_FILE, brief

    if not any((new_model, new_weights, new_transform, new_threshold, new_established, new_graph)):
        raise InputError(
            "Say what is new: --new-model, --new-weights, --new-transform, --new-threshold, --new-established or "
            "--new-graph."
        )
    if fail_if_worse and max_drop is not None:
        raise InputError("Give either --fail-if-worse or --max-drop.")
    threat, goal = limits.threat(size, features, stealth, owning.controlled_nodes()), targets.goal(to)
    thresholds = threat_options.threshold_from(threshold), threat_options.threshold_from(new_threshold)
    new_trust = trust_options.Trust(new_established) if new_established else trust
    newer = (
        new_model or model,
        seed,
        new_weights or (None if new_model else weights),
        new_transform or transform,
        new_trust,
    )
    is_gate = fail_if_worse or max_drop is not None
    with invocation.claiming(context, out, COMPARISON_FOLDER.check):
        with output.progress_bars(), using_device(device):
            first, old = model_options.graph_and_model(reading.load(graph), model, seed, weights, transform, trust)
            second, new = model_options.graph_and_model(reading.load(new_graph) if new_graph else first, *newer)
            plan = ComparePlan.of(
                first, second, threat, goal, effort, seed, thresholds, max_drop, graph_free, (expect, new_expect)
            )
            compared = plan.run(old(), new(), invocation.command_line(context))
        with output.saving(compared, out, overwrite, PAGE_FILE):
            output.show_json(compared.to_dict()) if json else output.show(brief(compared.found, is_gate).terminal())
    if is_gate and not compared.passed:
        raise Exit(gate_options.GATE_FAILED)
