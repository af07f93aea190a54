"""gatecrash harden"""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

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
from gatecrash.core.errors import InputError


def harden(
    context: Context,
    graph: graph_options.GraphName,
    *,
    reading: graph_options.Reading,
    model: Annotated[
        str | None, Option(help="A model of your own to compare: a saved model's file, or package.module:factory.")
    ] = None,
    weights: model_options.Weights = None,
    transform: model_options.Transform = None,
    threshold: threat_options.Threshold = None,
    graph_free: gate_options.GraphFree = False,
    targets: goal_options.Targets,
    to: goal_options.To = None,
    candidate: Annotated[
        list[str] | None,
        Option(
            help="What to compare with gcn and mlp: a built-in kind or own, alone or with +coverage, +trust, "
            "+link-cap[=N], +inbound-cap[=N] or +lock[=N]; own+pruned.",
            show_default=f"{choices.CANDIDATES}, and each policy",
        ),
    ] = None,
    max_clean_drop: Annotated[
        float, Option(help="The clean accuracy, and the false positives, that the choice may cost, as a fraction.")
    ] = choices.MAX_CLEAN_DROP,
    trust: trust_options.Trust,
    inductive: Annotated[
        bool, Option("--inductive", help="Train the built-in candidates without the test nodes, which arrive later.")
    ] = False,
    below: Annotated[
        float | None, Option(help="The level whose price is searched for.", show_default="half of today's damage")
    ] = None,
    node_cost: cost_options.NodeCost = 1.0,
    edge_cost: cost_options.EdgeCost = 1.0,
    epochs: Annotated[int | None, Option(help="Of each training.", show_default="200")] = None,
    size: threat_options.Size,
    features: threat_options.Features = choices.FEATURES,
    limits: threat_options.Limits,
    stealth: threat_options.Stealth = False,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    out: Annotated[Path, Option(help="A folder for the chosen model, the page and hardening.json.")] = Path("hardened"),
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Compare defences and policies under a threat, and save the best."""
    from gatecrash.core.runtime.devices import current_device, using_device
    from gatecrash.evaluate.harden.hardening import HARDENING_FOLDER
    from gatecrash.evaluate.harden.plan import harden as compare
    from gatecrash.models.zoo.builtin import LAYERS
    from gatecrash.report.hardening_views import PAGE_FILE, summary
    from gatecrash.report.hardening_words import usage

    threat = limits.threat(size, features, stealth)
    if model in LAYERS:
        raise InputError(f"--model is for a model of your own. Name a built-in kind with --candidate {model}.")
    if model is None and (weights or transform):
        raise InputError(f"{'--weights' if weights else '--transform'} goes with --model package.module:factory.")
    with invocation.claiming(context, out, HARDENING_FOLDER.check):
        with output.progress_bars(), using_device(device):
            loaded = reading.load(graph)
            hardening = compare(
                loaded,
                threat,
                model=None if model is None else model_options.obtain_model(model, loaded, seed, weights, transform),
                goal=targets.goal(to),
                established=trust.rule(loaded),
                inductive=inductive,
                below=below,
                node_cost=node_cost,
                edge_cost=edge_cost,
                candidates=options.split_names(candidate),
                max_clean_drop=max_clean_drop,
                epochs=epochs,
                threshold=threat_options.threshold_from(threshold),
                graph_free=graph_free,
                seed=seed,
                device=current_device(),
            )
        found = hardening.comparison
        try:
            output.show_json(found.written_in(Path()).model_dump(mode="json")) if json else output.show(summary(found))
        finally:
            # A closed pipe must not cost the user the files.
            hardening.save(out, overwrite=overwrite)
            output.remark(f"The comparison is in {out / PAGE_FILE}. {usage(found)}")
