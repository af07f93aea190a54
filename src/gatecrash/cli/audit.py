"""gatecrash audit"""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from gatecrash.cli import (
    choices,
    comparing_options,
    gate_options,
    goal_options,
    graph_options,
    invocation,
    model_options,
    options,
    output,
    poison_options,
    threat_options,
    trust_options,
)

SECONDS_TO_END = 2
"""Of a time limit, for saving the result and unloading PyTorch."""


def audit(
    context: Context,
    graph: graph_options.GraphName = "demo",
    *,
    reading: graph_options.Reading,
    protocol: comparing_options.Protocol = None,
    model: model_options.Model = model_options.AUTO,
    weights: model_options.Weights = None,
    transform: model_options.Transform = None,
    trust: trust_options.Trust,
    threshold: threat_options.Threshold = None,
    expect: gate_options.Expect = None,
    graph_free: gate_options.GraphFree = False,
    targets: goal_options.Targets,
    to: goal_options.To = None,
    no_rare_class: Annotated[
        bool, Option("--no-rare-class", help="On unbalanced classes, skip the attacks aimed at the rare one.")
    ] = False,
    size: threat_options.Size,
    features: Annotated[
        str | None, Option(help=threat_options.FEATURES_HELP, show_default="realistic, or box under --protocol")
    ] = None,
    limits: threat_options.Limits,
    stealth: threat_options.Stealth = False,
    owning: threat_options.Owning,
    access: Annotated[
        list[str] | None, Option(help=f"Any of: {choices.ACCESSES}.", show_default="white-box, transfer")
    ] = None,
    attack: Annotated[
        list[str] | None,
        Option(
            help=f"Any of: {choices.ATTACKS}.",
            show_default="a suite that adapts to the model",
        ),
    ] = None,
    effort: options.Effort = "standard",
    injection: comparing_options.InjectionFile = None,
    injection_features: comparing_options.InjectionFeatures = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    min_accuracy: gate_options.MinAccuracy = None,
    min_recall: gate_options.MinRecall = None,
    fail_fast: gate_options.FailFast = False,
    time_limit: gate_options.TimeLimit = None,
    poison: poison_options.Poison = False,
    fit: poison_options.Fit = None,
    out: Annotated[Path | None, Option(help="A folder for report.html, result.json, CSV files and injections.")] = None,
    hide_ids: Annotated[bool, Option("--hide-ids", help="report.html names no node, so it can be shared.")] = False,
    overwrite: options.Overwrite = False,
    verbose: Annotated[bool, Option("--verbose", help="Also show the table of every attack that ran.")] = False,
    json: options.Json = False,
) -> None:
    """Find how far one injection of fake nodes can fool a model about its targets."""
    from gatecrash.core.runtime.devices import using_device
    from gatecrash.evaluate.audit.external import Submission
    from gatecrash.evaluate.audit.plan import AuditPlan
    from gatecrash.evaluate.audit.result import RESULT_FOLDER
    from gatecrash.evaluate.audit.stopping import Stop
    from gatecrash.report.terminal import audit_summary
    from gatecrash.report.views import REPORT_FILE

    comparing_options.check_protocol(protocol, poison=poison, edges=size.edges)
    comparing_options.check_injection(injection, injection_features, names_attack=bool(attack or access))
    threat = limits.threat(size, choices.FEATURES if features is None else features, stealth, owning.controlled_nodes())
    goal = targets.goal(to)
    recalls, stop = gate_options.recalls_from(min_recall), Stop(fail_fast, time_limit, context.obj - SECONDS_TO_END)
    retraining = poison_options.retraining_from(poison, fit, model)
    with invocation.claiming(context, out, RESULT_FOLDER.check):
        with output.progress_bars():
            # Until the command ends, since --poison trains after the audit.
            context.with_resource(using_device(device))
            loaded = reading.load(graph, protocol)
            loaded, victim = model_options.graph_and_model(loaded, model, seed, weights, transform, trust)
            plan = AuditPlan.of(
                loaded,
                threat if protocol is None else comparing_options.under_protocol(threat, loaded, features),
                goal,
                options.split_names(access),
                options.split_names(attack),
                seed,
                effort=effort,
                threshold=threat_options.threshold_from(threshold),
                rare_class=not no_rare_class,
                min_accuracy=min_accuracy,
                min_recall=recalls,
                graph_free=graph_free,
                expected=expect,
            )
            stop.check(plan.gates)
            if injection is None:
                result = plan.run(victim(), invocation.command_line(context), stop)
            else:
                submission = Submission.of(plan, injection_features, injection)
                result = submission.run(victim(), invocation.command_line(context))
        try:
            poison_options.show(result, audit_summary(result, verbose), plan.graph, retraining, json)
        finally:
            # A closed pipe must not cost the user the files.
            if out is not None:
                result.save(out, overwrite=overwrite, hide_ids=hide_ids)
                output.remark(f"The report is in {out / REPORT_FILE}")
    gate_options.exit_if_failed(result)
