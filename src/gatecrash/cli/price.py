"""gatecrash price"""

from pathlib import Path
from typing import Annotated

from typer import Context, Exit, Option

from gatecrash.cli import (
    choices,
    cost_options,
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


def price(
    context: Context,
    graph: graph_options.GraphName,
    *,
    below: Annotated[float, Option(help="The level, as a fraction: of accuracy or, with --target-class, of recall.")],
    reading: graph_options.Reading,
    model: model_options.Model = model_options.AUTO,
    weights: model_options.Weights = None,
    transform: model_options.Transform = None,
    trust: trust_options.Trust,
    threshold: threat_options.Threshold = None,
    expect: gate_options.Expect = None,
    graph_free: gate_options.GraphFree = False,
    targets: goal_options.Targets,
    to: goal_options.To = None,
    node_cost: cost_options.NodeCost = 1.0,
    edge_cost: cost_options.EdgeCost = 1.0,
    account_cost: Annotated[float, Option(help="Of one controlled real node that adds an edge.")] = 1.0,
    size: threat_options.Size,
    features: threat_options.Features = choices.FEATURES,
    limits: threat_options.Limits,
    stealth: threat_options.Stealth = False,
    owning: threat_options.Owning,
    access: Annotated[str | None, Option(help=f"One of: {choices.ACCESSES}.", show_default="white-box")] = None,
    effort: options.Effort = "standard",
    seed: options.Seed = 0,
    device: options.Device = "auto",
    min_cost: Annotated[
        float | None, Option(help="Exit with status 1 if the level can be reached for less. Sets the default ceiling.")
    ] = None,
    out: Annotated[Path | None, Option(help="A folder for price.html, price.json and the injection.")] = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Find the cheapest injection that brings accuracy or a recall below a level. The threat is the ceiling."""
    from gatecrash.core.runtime.devices import using_device
    from gatecrash.evaluate.price.plan import PricePlan
    from gatecrash.evaluate.price.price import PRICE_FOLDER
    from gatecrash.report.price_views import PAGE_FILE, brief
    from gatecrash.results.size import Costs

    threat, goal = limits.threat(size, features, stealth, owning.controlled_nodes()), targets.goal(to)
    costs, second = Costs.checked(node_cost, edge_cost, account_cost), threat_options.threshold_from(threshold)
    with invocation.claiming(context, out, PRICE_FOLDER.check):
        with output.progress_bars(), using_device(device):
            loaded, victim = model_options.graph_and_model(reading.load(graph), model, seed, weights, transform, trust)
            plan = PricePlan.of(
                loaded, threat, goal, below, costs, access, effort, seed, second, min_cost, graph_free, expect
            )
            found = plan.run(victim(), invocation.command_line(context))
        with output.saving(found, out, overwrite, PAGE_FILE):
            output.show_json(found.to_dict()) if json else output.show(brief(found.quote).terminal())
    if min_cost is not None and not found.passed:
        raise Exit(gate_options.GATE_FAILED)
