"""gatecrash train"""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from gatecrash.cli import (
    choices,
    comparing_options,
    graph_options,
    invocation,
    model_options,
    options,
    output,
    threat_options,
)
from gatecrash.core.errors import InputError


def train(
    context: Context,
    graph: graph_options.GraphName,
    *,
    model: Annotated[
        str,
        Option(
            help=f"One of: {choices.MODELS}. With --against coverage, also a file or package.module:factory.",
            show_default=model_options.DEFAULT_MODEL,
        ),
    ] = model_options.AUTO,
    weights: model_options.Weights = None,
    hidden: Annotated[int | None, Option(help="Hidden units. By default 64, or 16 for the recipe kipf.")] = None,
    layers: Annotated[int, Option(help="Message-passing layers.")] = choices.LAYERS,
    epochs: Annotated[int | None, Option(help="By default the recipe's own number.")] = None,
    recipe: Annotated[str, Option(help=f"One of: {choices.RECIPES}.")] = "default",
    adversarial: Annotated[bool, Option("--adversarial", help="The same as --against pgd.")] = False,
    against: Annotated[
        str | None, Option(help="Train against pgd, or against coverage under the threat that the options below state.")
    ] = None,
    size: threat_options.Size,
    features: threat_options.Features = choices.FEATURES,
    limits: threat_options.Limits,
    inductive: Annotated[bool, Option("--inductive", help="Hide validation and test nodes from training.")] = False,
    reading: graph_options.Reading,
    protocol: comparing_options.Protocol = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    out: Annotated[Path, Option(help="The file to write.")] = Path("model.safetensors"),
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Train a built-in model, or harden one of your own, and save it."""
    import torch

    from gatecrash.core.graph.graph import SPLITS
    from gatecrash.core.runtime.devices import current_device, using_device
    from gatecrash.core.runtime.files import check_writable, write_atomically
    from gatecrash.core.threat.injection import Injection
    from gatecrash.core.threat.threat import Threat
    from gatecrash.defences import training
    from gatecrash.defences.adversarial import train_adversarially
    from gatecrash.engine.real_pass import real_scores
    from gatecrash.metrics.margins import share
    from gatecrash.models.adapter.classifier import as_classifier
    from gatecrash.models.adapter.factory import names_factory
    from gatecrash.models.zoo.builtin import LAYERS
    from gatecrash.models.zoo.storage import pack_weights
    from gatecrash.report.terminal import facts

    threat = limits.threat(size, features)
    if against != "coverage" and threat != Threat():
        raise InputError("The options that state a threat go with --against coverage.")
    if adversarial and against not in (None, "pgd"):
        raise InputError(f"--adversarial means --against pgd, so it does not go with --against {against}.")
    is_given = against == "coverage" and model not in (*LAYERS, model_options.AUTO)
    if is_given and (hidden or layers != choices.LAYERS or recipe != "default" or inductive or protocol):
        raise InputError("--hidden, --layers, --recipe, --inductive and --protocol go with a built-in kind.")
    if weights is not None and not is_given:
        raise InputError("--weights goes with --model package.module:factory and --against coverage.")
    if is_given and names_factory(model) and out.suffix != ".safetensors":
        raise InputError(f"--out must end in .safetensors, or --weights could not read it back. {out} does not.")
    invocation.spare_inputs(context)
    check_writable(out, overwrite)
    with output.progress_bars(), using_device(device):
        data = reading.load(graph, protocol)
        model = model_options.kind_or_name(model, data)
        trained: torch.nn.Module
        if is_given:
            given = model_options.obtain_model(model, data, seed, weights)
            trained = train_adversarially(given, data, threat, seed, epochs=epochs, device=current_device())
        else:
            trained = training.train(
                model,
                data,
                seed,
                hidden=hidden,
                layers=layers,
                epochs=epochs,
                recipe=recipe,
                adversarial=adversarial if against is None else against,
                threat=threat if against == "coverage" else None,
                inductive=inductive or protocol is not None,
                device=current_device(),
            )
    write_atomically(out, pack_weights(trained))

    with torch.no_grad():
        correct = real_scores(as_classifier(trained, data), data, Injection.empty(data)).argmax(1) == data.y
    splits = {split: data.labelled(getattr(data, split)) for split in SPLITS}
    accuracy = {split: share(correct[members]) for split, members in splits.items() if len(members)}
    if json:
        output.show_json({"model": model, "file": str(out), "accuracy": accuracy})
    else:
        in_words = ", ".join(f"{value:.1%} {split}" for split, value in accuracy.items())
        output.show(facts({"Model": f"{model} on {data.name}", "Accuracy": in_words, "Saved to": str(out)}))
