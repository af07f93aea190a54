"""A cell of the task `spectrum`: how like the victim's Hessian that of a surrogate with perturbed weights is."""

from collections.abc import Iterator, Sequence

from torch import nn

from gatecrash.attacks.baselines.perturbation import perturbed
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.metrics.hessian import Spectrum, similarity, spectrum
from gatecrash.models.adapter.classifier import as_classifier
from gatecrash.studies.artifacts import ArtifactCache, Part, model_parts
from gatecrash.studies.spec import Cell
from gatecrash.studies.tables import Findings


def check(cell: Cell, graph: Graph) -> None:
    if not len(graph.labelled(graph.train)):
        raise InputError(f"A spectrum is that of the training loss, and {graph.name} has no labelled training nodes.")


def own_keys(cell: Cell) -> tuple[str, ...]:
    """Cells that differ only in these have the same victim's spectrum."""
    return ("surrogate", "rho")


def parts(cell: Cell, graph: list[str]) -> list[Part]:
    return model_parts(cell, graph)


def run(cells: Sequence[Cell], artifacts: ArtifactCache) -> Iterator[Findings]:
    graph, seed = artifacts.graph, cells[0].seed
    nodes = graph.labelled(graph.train)

    def measured(model: nn.Module, probes: str) -> Spectrum:
        return spectrum(model, graph, nodes, stream(seed, "spectrum", probes))

    victim = artifacts.model(cells[0].model, seed)
    reference = measured(victim, "victim")
    # The victim against itself under other probes: what the estimate's noise alone does to the similarity.
    own_cosine, own_kl = similarity(reference, measured(victim, "surrogate"))
    for cell in cells:
        assert cell.surrogate is not None
        model = as_classifier(artifacts.model(cell.surrogate, seed, "surrogate"), graph)
        model = perturbed(model, graph, nodes, cell.rho) if cell.rho else model
        found = measured(model, "surrogate")
        cosine, kl = similarity(reference, found)
        figures = {"cosine": cosine, "kl": kl, "own_cosine": own_cosine, "own_kl": own_kl}
        spectra = {"victim": reference, "surrogate": found}
        yield figures, {name: [each.nodes.tolist(), each.weights.tolist()] for name, each in spectra.items()}
