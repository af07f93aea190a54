"""gatecrash harden"""

from pathlib import Path
from typing import Annotated

from typer import Option

from gatecrash.cli import options, output, threat_options
from gatecrash.core.devices import current_device, using_device
from gatecrash.core.errors import InputError
from gatecrash.core.files import check_apart
from gatecrash.core.threat import Threat
from gatecrash.data.named import load
from gatecrash.evaluate.candidates import DEFAULT_CANDIDATES
from gatecrash.evaluate.harden import MAX_CLEAN_DROP
from gatecrash.evaluate.harden import harden as compare
from gatecrash.evaluate.hardening import check_destination
from gatecrash.models.builtin import LAYERS
from gatecrash.report.hardening_views import PAGE_FILE, summary, usage


def harden(
    graph: options.GraphName,
    id: options.Id = None,
    label: options.Label = None,
    ignore: options.Ignore = None,
    directed: options.Directed = False,
    model: Annotated[
        str | None, Option(help="A model of your own to compare: a saved model's file, or package.module:factory.")
    ] = None,
    weights: options.Weights = None,
    threshold: threat_options.Threshold = None,
    candidate: Annotated[
        list[str] | None,
        Option(
            help="What to compare with gcn and mlp: a built-in kind, KIND+coverage, own+coverage or own+pruned.",
            show_default=", ".join(DEFAULT_CANDIDATES),
        ),
    ] = None,
    max_clean_drop: Annotated[
        float, Option(help="The clean accuracy that the choice may cost, as a fraction.")
    ] = MAX_CLEAN_DROP,
    epochs: Annotated[int | None, Option(help="Of each training.", show_default="200")] = None,
    nodes: threat_options.Nodes = None,
    edges: threat_options.Edges = None,
    max_degree: options.MaxDegree = None,
    features: options.Features = Threat.features,
    fix: threat_options.Fix = None,
    bound: threat_options.Bound = None,
    linkable: threat_options.Linkable = None,
    linkable_file: threat_options.LinkableFile = None,
    no_target_links: threat_options.NoTargetLinks = False,
    one_way: options.OneWay = None,
    fake_edge: threat_options.FakeEdge = None,
    stealth: threat_options.Stealth = False,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    out: Annotated[Path, Option(help="A folder for the chosen model, the page and hardening.json.")] = Path("hardened"),
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Compare defences under a threat, and save the best."""
    threat = threat_options.threat_from(
        nodes,
        edges,
        max_degree,
        features,
        one_way=one_way,
        linkable=linkable,
        linkable_file=linkable_file,
        no_target_links=no_target_links,
        fix=fix,
        bound=bound,
        fake_edge=fake_edge,
        stealth=stealth,
    )
    if model in LAYERS:
        raise InputError(f"--model is for a model of your own. Name a built-in kind with --candidate {model}.")
    if model is None and weights is not None:
        raise InputError("--weights goes with --model package.module:factory.")
    check_destination(out, overwrite)
    with output.progress_bars(), using_device(device):
        loaded = load(graph, id=id, label=label, ignore=ignore or (), directed=directed)
        check_apart(out, None if loaded.origin is None else loaded.origin.source)
        hardening = compare(
            loaded,
            threat,
            model=None if model is None else options.obtain_model(model, loaded, seed, weights),
            candidates=options.split_names(candidate),
            max_clean_drop=max_clean_drop,
            epochs=epochs,
            threshold=threshold,
            seed=seed,
            device=current_device(),
        )
    found = hardening.comparison
    try:
        output.show_json(found.model_dump(mode="json")) if json else output.show(summary(found))
    finally:
        # A closed pipe must not cost the user the files.
        hardening.save(out, overwrite=overwrite)
        output.remark(f"The comparison is in {out / PAGE_FILE}. {usage(found)}")
