"""gatecrash audit"""

from pathlib import Path
from typing import Annotated

from typer import Option

from gatecrash.attacks import ATTACKS
from gatecrash.cli import options, output
from gatecrash.core.threat import Threat
from gatecrash.data.named import load
from gatecrash.evaluate.audit import DEFAULT_ATTACKS, AuditPlan
from gatecrash.evaluate.result_files import check_destination
from gatecrash.report.terminal import audit_summary


def audit(
    graph: options.GraphName = "demo",
    model: options.Model = "gcn",
    nodes: Annotated[int | None, Option(help="Fake nodes.", show_default="1% of the nodes, at most 500")] = None,
    edges: Annotated[int | None, Option(help="New edges in total.", show_default="the mean degree each")] = None,
    max_degree: options.MaxDegree = None,
    features: options.Features = "realistic",
    one_way: options.OneWay = False,
    access: Annotated[list[str] | None, Option(help="white-box or transfer.", show_default="both")] = None,
    attack: Annotated[
        list[str] | None, Option(help=f"Any of: {', '.join(ATTACKS)}.", show_default=", ".join(DEFAULT_ATTACKS))
    ] = None,
    seed: options.Seed = 0,
    out: Annotated[Path | None, Option(help="A folder for result.json, the injections and the model.")] = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Find how far one injection of fake nodes can lower a model's accuracy on the test nodes."""
    threat = Threat(nodes, edges, max_degree, features, directed=one_way)
    if out is not None:
        check_destination(out, overwrite)
    with output.progress_bars():
        plan = AuditPlan.of(load(graph), threat, None, options.split_names(access), options.split_names(attack), seed)
        result = plan.run(options.obtain_model(model, plan.graph, seed))
    try:
        output.show_json(result.to_dict()) if json else output.show(audit_summary(result))
    finally:
        # A closed pipe must not cost the user the files.
        if out is not None:
            result.save(out, overwrite=overwrite)
