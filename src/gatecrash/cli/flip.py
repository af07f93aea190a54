"""gatecrash flip"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from gatecrash.cli import (
    choices,
    gate_options,
    graph_options,
    invocation,
    model_options,
    options,
    output,
    poison_options,
    threat_options,
    trust_options,
)
from gatecrash.core.errors import InputError


def flip(
    context: Context,
    graph: graph_options.GraphName,
    *,
    reading: graph_options.Reading,
    model: model_options.Model = model_options.AUTO,
    weights: model_options.Weights = None,
    transform: model_options.Transform = None,
    trust: trust_options.Trust,
    threshold: threat_options.Threshold = None,
    graph_free: gate_options.GraphFree = False,
    node: Annotated[
        list[str] | None,
        Option(
            "--node", "--target", metavar="IDS", help="The nodes to flip.", show_default="the test nodes that are right"
        ),
    ] = None,
    node_file: Annotated[Path | None, Option(help="The same from a file, with one id on each line.")] = None,
    target_class: Annotated[str | None, Option(help="Only the nodes of this true class.")] = None,
    to: Annotated[
        list[str] | None, Option(help="The wanted class: once, or once for each node.", show_default="any other")
    ] = None,
    nodes: Annotated[int | None, Option(help="Fake nodes for each attack.", show_default="1")] = None,
    edges: Annotated[
        int | None, Option(help="New edges for each attack.", show_default=str(choices.FLIP_EDGES))
    ] = None,
    max_degree: threat_options.MaxDegree = None,
    features: threat_options.Features = "realistic",
    limits: threat_options.Limits,
    access: Annotated[str | None, Option(help=f"One of: {choices.FLIP_ACCESSES}.", show_default="white-box")] = None,
    attack: Annotated[str, Option(help=f"One of: {choices.FLIP_ATTACKS}.")] = choices.FLIP_ATTACK,
    policy: Annotated[Path | None, Option(help="For g-faker: a trained policy to use.")] = None,
    save_policy: Annotated[Path | None, Option(help="For g-faker: a file for the policy that it trains.")] = None,
    poison: poison_options.Poison = False,
    fit: poison_options.Fit = None,
    seed: options.Seed = 0,
    out: Annotated[Path | None, Option(help="A folder for flips.html, .csv and .json, and the injections.")] = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Find the cheapest injection that changes each single node's prediction, and rank the nodes by it."""
    from gatecrash.attacks.flip import GFaker, Policy
    from gatecrash.core.runtime.files import check_writable
    from gatecrash.evaluate.flip.plan import FlipPlan
    from gatecrash.evaluate.flip.result import FLIPS_FOLDER
    from gatecrash.evaluate.flip.summary import flips_brief

    threat = limits.threat(threat_options.Size(nodes, edges, max_degree), features)
    second = threat_options.threshold_from(threshold)
    if (policy or save_policy) and (attack != "g-faker" or (policy and save_policy)):
        raise InputError("Give either --policy or --save-policy, and only with --attack g-faker.")
    retraining = poison_options.retraining_from(poison, fit, model)
    with invocation.claiming(context, out, FLIPS_FOLDER.check):
        if save_policy is not None:
            check_writable(save_policy, overwrite)
        with output.progress_bars():
            loaded = reading.load(graph)
            loaded, victim = model_options.graph_and_model(loaded, model, seed, weights, transform, trust)
            chosen = attack if policy is None else GFaker(policy=Policy.load(policy))
            targets = threat_options.ids_from(node, node_file)
            plan = FlipPlan.of(loaded, targets, to, chosen, threat, access, second, seed, target_class, graph_free)
            if save_policy is not None:
                trained = plan.train_policy(victim(), spared=plan.nodes)
                trained.save(save_policy, overwrite=overwrite)
                plan = replace(plan, attack=GFaker(policy=trained))
            flips = plan.run(victim())
        if out is not None:
            flips.save(out, overwrite=overwrite)
        poison_options.show(flips, flips_brief(flips).terminal(), loaded, retraining, json)
