"""gatecrash train"""

from pathlib import Path
from typing import Annotated

import torch
from typer import Option

from gatecrash.cli import comparing_options, options, output
from gatecrash.core.devices import current_device, using_device
from gatecrash.core.files import check_writable
from gatecrash.core.graph import SPLITS
from gatecrash.core.injection import Injection
from gatecrash.data.named import load
from gatecrash.defences import training
from gatecrash.engine.base import real_scores
from gatecrash.metrics.margins import share
from gatecrash.models.builtin import LAYERS, Architecture
from gatecrash.models.classifier import as_classifier
from gatecrash.models.storage import save_model
from gatecrash.report.terminal import facts


def train(
    graph: options.GraphName,
    model: Annotated[str, Option(help=f"One of: {', '.join(LAYERS)}.")] = "gcn",
    hidden: Annotated[int | None, Option(help="Hidden units. By default 64, or 16 for the recipe kipf.")] = None,
    layers: Annotated[int, Option(help="Message-passing layers.")] = Architecture.layers,
    epochs: Annotated[int | None, Option(help="By default the recipe's own number.")] = None,
    recipe: Annotated[str, Option(help=f"One of: {', '.join(training.RECIPES)}.")] = "default",
    adversarial: Annotated[bool, Option("--adversarial", help="Train against ten-step PGD injections.")] = False,
    inductive: Annotated[bool, Option("--inductive", help="Hide validation and test nodes from training.")] = False,
    id: options.Id = None,
    label: options.Label = None,
    ignore: options.Ignore = None,
    directed: options.Directed = False,
    protocol: comparing_options.Protocol = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    out: Annotated[Path, Option(help="The file to write.")] = Path("model.safetensors"),
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Train a built-in model and save it."""
    check_writable(out, overwrite)
    with output.progress_bars(), using_device(device):
        data = load(graph, id=id, label=label, ignore=ignore or (), directed=directed, protocol=protocol)
        trained = training.train(
            model,
            data,
            seed,
            hidden=hidden,
            layers=layers,
            epochs=epochs,
            recipe=recipe,
            adversarial=adversarial,
            inductive=inductive or protocol is not None,
            device=current_device(),
        )
    save_model(trained, out, overwrite=overwrite)

    with torch.no_grad():
        correct = real_scores(as_classifier(trained, data), data, Injection.empty(data)).argmax(1) == data.y
    splits = {split: data.labelled(getattr(data, split)) for split in SPLITS}
    accuracy = {split: share(correct[nodes]) for split, nodes in splits.items() if len(nodes)}
    if json:
        output.show_json({"model": model, "file": str(out), "accuracy": accuracy})
    else:
        in_words = ", ".join(f"{value:.1%} {split}" for split, value in accuracy.items())
        output.show(facts({"Model": f"{model} on {data.name}", "Accuracy": in_words, "Saved to": str(out)}))
