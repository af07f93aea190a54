"""gatecrash certify"""

from pathlib import Path
from typing import Annotated, Any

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


def certify(
    context: Context,
    graph: graph_options.GraphName,
    *,
    reading: graph_options.Reading,
    model: model_options.Model = model_options.AUTO,
    weights: model_options.Weights = None,
    transform: model_options.Transform = None,
    trust: trust_options.Trust,
    retrain: Annotated[
        bool, Option("--retrain", help="Train a copy of a given model under the noise, as a built-in kind always is.")
    ] = False,
    epochs: Annotated[int | None, Option(help="Of training under noise.", show_default="200")] = None,
    threshold: threat_options.Threshold = None,
    graph_free: gate_options.GraphFree = False,
    targets: goal_options.Targets,
    p_e: Annotated[float, Option(help="The chance that a sample deletes a link.")] = choices.P_E,
    p_n: Annotated[float, Option(help="The chance that it deletes all of a node's links.")] = choices.P_N,
    alpha: Annotated[float, Option(help="The chance that any target's certificate is wrong.")] = choices.ALPHA,
    samples: Annotated[int, Option(help="The noisy graphs that vote.")] = choices.SAMPLES,
    nodes: Annotated[
        int | None, Option(help="The fake nodes of the headline and the gate.", show_default="1% of the nodes")
    ] = None,
    max_degree: Annotated[
        int | None,
        Option(help="Edges that one fake node may have.", show_default=f"{choices.CERTIFIED_DEGREE} for smoothing"),
    ] = None,
    features: Annotated[str, Option(help=f"For the attacks alone. {threat_options.FEATURES_HELP}")] = choices.FEATURES,
    fix: threat_options.Fix = None,
    bound: threat_options.Bound = None,
    owning: threat_options.Owning,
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
    """Prove how many fake nodes cannot change a smoothed model's predictions, or that none can a Trusted one's."""
    from gatecrash.core.runtime.devices import using_device
    from gatecrash.defences.smoothing.noise import Noise
    from gatecrash.evaluate.certify.attacks import DEFAULT_ATTACKS
    from gatecrash.evaluate.certify.certificate import CERTIFICATE_FOLDER, Certificate
    from gatecrash.evaluate.certify.plan import CertifyPlan, check_proof_settings
    from gatecrash.evaluate.certify.trust import TrustCertificate, prove
    from gatecrash.models.zoo.builtin import LAYERS
    from gatecrash.models.zoo.trust import Trusted
    from gatecrash.report.certificate_views import PAGE_FILE, summary
    from gatecrash.report.proof_views import brief

    if attack and no_attacks:
        raise InputError("--attack does not go with --no-attacks.")
    noise = Noise.checked(p_e, p_n)
    limits = threat_options.Limits(one_way=one_way, fix=fix, bound=bound, fake_edge=fake_edge, static=static)
    threat = limits.threat(threat_options.Size(nodes, None, max_degree), features, controlled=owning.controlled_nodes())
    goal = targets.goal()
    is_kind = (
        model in (*LAYERS, model_options.AUTO)
        and weights is None
        and transform is None
        and trust == trust_options.Trust()
    )
    second, command = threat_options.threshold_from(threshold), invocation.command_line(context)
    with invocation.claiming(context, out, CERTIFICATE_FOLDER.check):
        with output.progress_bars(), using_device(device):
            loaded, given = model_options.graph_and_model(reading.load(graph), model, seed, weights, transform, trust)
            settings: dict[str, Any] = {"seed": seed, "threshold": second, "min_accuracy": min_accuracy}
            settings["graph_free"] = graph_free
            certificate: Certificate | TrustCertificate
            if not is_kind and isinstance(trusted := given(), Trusted):
                check_proof_settings(retrain, epochs, noise, attack or ())
                certificate = prove(trusted, loaded, threat, goal, attacks=not no_attacks, command=command, **settings)
                shown = brief(certificate.proof).terminal()
            else:
                attacks = () if no_attacks else options.split_names(attack) or DEFAULT_ATTACKS
                settings |= {"alpha": alpha, "samples": samples, "trains": retrain or is_kind, "epochs": epochs}
                plan = CertifyPlan.of(loaded, threat, goal, noise, attacks=attacks, **settings)
                certificate = plan.run(model_options.kind_or_name(model, loaded) if is_kind else given(), command)
                shown = summary(certificate)
        with output.saving(certificate, out, overwrite, PAGE_FILE):
            output.show_json(certificate.to_dict()) if json else output.show(shown)
    if min_accuracy is not None and not certificate.passed:
        raise Exit(gate_options.GATE_FAILED)
