"""gatecrash certify"""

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
)
from gatecrash.core.errors import InputError


def certify(
    context: Context,
    graph: graph_options.GraphName,
    *,
    reading: graph_options.Reading,
    model: model_options.Model = "gcn",
    weights: model_options.Weights = None,
    transform: model_options.Transform = None,
    retrain: Annotated[
        bool, Option("--retrain", help="Train a copy of a given model under the noise, as a built-in kind always is.")
    ] = False,
    epochs: Annotated[int | None, Option(help="Of training under noise.", show_default="200")] = None,
    threshold: threat_options.Threshold = None,
    targets: goal_options.Targets,
    p_e: Annotated[float, Option(help="The chance that a sample deletes a link.")] = choices.P_E,
    p_n: Annotated[float, Option(help="The chance that it deletes all of a node's links.")] = choices.P_N,
    alpha: Annotated[float, Option(help="The chance that any target's certificate is wrong.")] = choices.ALPHA,
    samples: Annotated[int, Option(help="The noisy graphs that vote.")] = choices.SAMPLES,
    nodes: Annotated[
        int | None, Option(help="The fake nodes of the headline and the gate.", show_default="1% of the nodes")
    ] = None,
    max_degree: Annotated[int, Option(help="Edges that one fake node may have.")] = choices.CERTIFIED_DEGREE,
    features: Annotated[str, Option(help=f"For the attacks alone. {threat_options.FEATURES_HELP}")] = choices.FEATURES,
    one_way: threat_options.OneWay = None,
    fake_edge: threat_options.FakeEdge = None,
    static: threat_options.Static = None,
    attack: Annotated[
        list[str] | None, Option(help="crowding, or any of audit's but query.", show_default=choices.CERTIFY_ATTACKS)
    ] = None,
    no_attacks: Annotated[bool, Option("--no-attacks", help="Certify only.")] = False,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    min_accuracy: Annotated[
        float | None, Option(help="Exit with status 1 if the certified accuracy is below this fraction.")
    ] = None,
    out: Annotated[Path | None, Option(help="A folder for certificate.html, .json and .csv, and the model.")] = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Prove how many fake nodes cannot change a smoothed model's predictions."""
    from gatecrash.core.runtime.devices import using_device
    from gatecrash.defences.smoothing.noise import Noise
    from gatecrash.evaluate.certify.attacks import DEFAULT_ATTACKS
    from gatecrash.evaluate.certify.certificate import CERTIFICATE_FOLDER
    from gatecrash.evaluate.certify.plan import CertifyPlan
    from gatecrash.models.zoo.builtin import LAYERS
    from gatecrash.report.certificate_views import PAGE_FILE, summary

    if attack and no_attacks:
        raise InputError("--attack does not go with --no-attacks.")
    noise = Noise.checked(p_e, p_n)
    limits = threat_options.Limits(one_way=one_way, fake_edge=fake_edge, static=static)
    threat = limits.threat(threat_options.Size(nodes, None, max_degree), features)
    goal = targets.goal()
    is_kind = model in LAYERS and weights is None and transform is None
    with invocation.claiming(context, out, CERTIFICATE_FOLDER.check):
        with output.progress_bars(), using_device(device):
            loaded = reading.load(graph)
            loaded, given = model_options.graph_and_model(loaded, model, seed, weights, transform)
            plan = CertifyPlan.of(
                loaded,
                threat,
                goal,
                noise,
                alpha=alpha,
                samples=samples,
                trains=retrain or is_kind,
                epochs=epochs,
                attacks=() if no_attacks else options.split_names(attack) or DEFAULT_ATTACKS,
                seed=seed,
                threshold=threshold,
                min_accuracy=min_accuracy,
            )
            certificate = plan.run(model if is_kind else given(), invocation.command_line(context))
        try:
            output.show_json(certificate.to_dict()) if json else output.show(summary(certificate))
        finally:
            # A closed pipe must not cost the user the files.
            if out is not None:
                certificate.save(out, overwrite=overwrite)
                output.remark(f"The report is in {out / PAGE_FILE}")
    if min_accuracy is not None and not certificate.passed:
        raise Exit(gate_options.GATE_FAILED)
