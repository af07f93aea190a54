"""Whether a model can be certified at all, and whether its samples can share a pass."""

from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.agreement import agree, attempt
from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError, first_line
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.memory import is_out_of_memory
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.injection import Injection
from gatecrash.defences.proof.check import why_unproven
from gatecrash.defences.smoothing.noise import NO_LINKS, NO_NOISE, Keys, Noise, sample_keys
from gatecrash.defences.smoothing.noisy_graph import NoisyGraph
from gatecrash.models.adapter.classifier import Classifier

LIGHT_NOISE = Noise(0.4, 0.2)
FAR_OUT = (0.0, 1.0, 1e2, 1e4, 1e6)
LEAST_CROWD = 1024
MOST_CROWD_VALUES = 2**23
SHARED_SAMPLES = 3
PROBED_TARGETS = 512
NOT_LOCAL = "The model ({}) is not local, as far as can be proven, so it cannot be certified: {}."


@torch.no_grad()
def require_local(model: Classifier, noisy: NoisyGraph) -> None:
    """Refuse a model unless unlinked nodes, whatever their features, change no real node's output.

    The probes that follow the proof test what it assumes, and that the model runs without edges. They can only refuse.
    """
    if (reason := why_unproven(model, noisy.graph, one_way=False)) is not None:
        raise InputError(NOT_LOCAL.format(model.name, reason))
    rng = stream(0, "locality probe")
    for noise in (noisy.noise, LIGHT_NOISE, NO_NOISE):
        sample, key = noisy.with_noise(noise), sample_keys(1, rng)
        clean = _usable_scores(model, sample, key)
        for words, rows, may_fail in _strangers(noisy.graph, rng):
            scores = clean
            # A model that looks features up in a table refuses those that no real node could have.
            with attempt() if may_fail else nullcontext():
                scores = sample.under(Injection(rows, noisy.injection.edges[:, :0])).whole_scores(model, key)
            if not agree(scores, clean):
                raise InputError(NOT_LOCAL.format(model.name, f"{words} without any link changed real nodes' outputs"))
    _usable_scores(model, noisy.with_noise(NO_LINKS), key)


@torch.no_grad()
def shares_passes(model: Classifier, noisy: NoisyGraph, targets: Ints) -> bool:
    """Whether components of several samples, side by side, get the logits that each sample's plain pass gives.

    A node without links must also get the same logits in every sample, since it votes only once.
    """
    rng, graph = stream(0, "sharing probe"), noisy.graph
    nodes = rng.permutation(targets)[:PROBED_TARGETS]
    fakes = graph.num_nodes + np.arange(len(nodes)) // 4
    trial = Injection(graph.rows(nodes[::4]), torch.from_numpy(np.stack([fakes, nodes])))
    # A large graph would stay in one piece under light noise, and several copies of it might not fit in memory.
    lighter = Noise(max(LIGHT_NOISE.p_e, 1 - graph.num_nodes / max(graph.num_edges, 1)), LIGHT_NOISE.p_n)
    with attempt():
        alone = noisy.with_noise(NO_LINKS).whole_scores(model, sample_keys(1, rng))
        for noise, count in ((NO_LINKS, 1), (noisy.noise, SHARED_SAMPLES), (lighter, SHARED_SAMPLES)):
            sample, keys = noisy.with_noise(noise).under(trial), sample_keys(count, rng)
            parts = sample.around(keys, np.repeat(np.arange(count), len(nodes)), np.tile(nodes, count))
            scores = sample.scores(model, parts)
            is_real, ends = parts.nodes < graph.num_nodes, parts.edge_index.numpy()
            lone = np.setdiff1d(np.flatnonzero(is_real), ends[:, ends[0] != ends[1]])
            if not agree(scores[lone], alone[parts.nodes[lone]]):
                return False
            for index in range(count):
                rows = np.flatnonzero((parts.samples == index) & is_real)
                if not agree(scores[rows], sample.whole_scores(model, keys[[index]])[parts.nodes[rows]]):
                    return False
        return True
    return False


def _usable_scores(model: Classifier, sample: NoisyGraph, key: Keys) -> Tensor:
    try:
        scores = sample.whole_scores(model, key)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"The model fails once edges are deleted: {first_line(error)}. It must also take a graph without any."
        ) from error
    if scores.isnan().any():
        raise InputError("The model's output holds NaN once edges are deleted. Does it divide by a degree of zero?")
    return scores


def _strangers(graph: Graph, rng: np.random.Generator) -> Iterator[tuple[str, Tensor, bool]]:
    """Rows to add, each with its description and with whether the model may refuse it."""
    row = graph.rows(rng.integers(graph.num_nodes, size=1))
    yield "one more node", row, False
    crowd = max(min(graph.num_nodes, MOST_CROWD_VALUES // graph.num_features), LEAST_CROWD)
    yield f"{crowd:,} more nodes", row.repeat(crowd, 1), False
    size = max(*map(abs, graph.feature_range), 1)
    scales = size * np.repeat(FAR_OUT, 8)[:, None]
    yield "extreme nodes", row.new_tensor(scales * rng.normal(size=(len(scales), graph.num_features))), True
