"""The last step of an attack under stealth: checks each fake node as the judge will, and mends those that fail."""

import numpy as np
import torch

from gatecrash.attacks.constraints.stealth.anchors import Anchors
from gatecrash.attacks.constraints.stealth.projection import StealthProjection, jittered
from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.threat import Budget

JITTERS = (0.03, 0.06, 0.12, 0.25, 0.5, 1, 1, 2, 2, 4)
"""For each round, how far it strays from the given row, in allowed distances."""
TRIES = 24
TRIAL_NODES = 32


def hidden(injection: Injection, anchors: Anchors) -> Injection:
    """The injection itself if it is stealthy. Otherwise rows move as little as they can, or else their nodes go."""
    injection.check_fits(anchors.graph)
    while injection.num_nodes:
        injection, failing = _mended(injection, anchors)
        if not len(failing):
            break
        # That changes degrees, and with them the others' homophily.
        injection = injection.keeping(np.setdiff1d(np.arange(injection.num_nodes), failing), anchors.graph)
    return injection


def check_can_hide(graph: Graph, budget: Budget) -> None:
    """Refuse a threat under which no fake node can be made stealthy, since its audit would pass any model."""
    if budget.stealth is None:
        return
    rng, fakes = stream(0, "stealth"), graph.num_nodes + np.arange(TRIAL_NODES)
    edges = torch.from_numpy(np.stack([fakes, rng.choice(budget.linkable, TRIAL_NODES)]))
    trial = Injection(budget.domain.sample(TRIAL_NODES, rng), edges)
    if len(_mended(trial, Anchors(graph, budget), enough=1)[1]) == TRIAL_NODES:
        raise InputError(
            f"stealth cannot be met: no {budget.threat.features} row{' within the limits' * bool(budget.limits)} "
            f"was found with a CAD of {budget.stealth.cad_range} and a homophily of {budget.stealth.homophily_range}, "
            "as real nodes have. Audit without stealth."
        )


def _mended(injection: Injection, anchors: Anchors, enough: int | None = None) -> tuple[Injection, Ints]:
    """The injection once all its fake nodes pass, or `enough` do, and those that still fail."""
    real, given = anchors.resemblance, injection.features.to(anchors.graph.x.dtype)
    distances, nearest = real.search.nearest(given)

    def failures() -> Ints:
        homophily = real.homophily(injection)
        return np.flatnonzero(real.cad_range.excludes(distances) | real.homophily_range.excludes(homophily))

    for seed, jitter in enumerate(JITTERS):
        if len(given) - len(failing := failures()) >= (enough or len(given)):
            return injection, failing
        positions = torch.from_numpy(failing)
        projection = StealthProjection.of(anchors.budget.domain, real, injection, (distances, nearest))[positions]
        wanted = jittered(given[positions], jitter * real.cad_range.high, seed)
        # Later rounds care less for a near anchor, and more for one that is in range already.
        detours = anchors.detours(projection.axes, projection.is_linked)
        projection.reanchor([anchors.best(wanted, detours * 4**seed)], wanted, TRIES)
        injection = injection.with_features(
            injection.features.to(given.dtype).index_copy(0, positions, projection.rows)
        )
        distances[failing], nearest[failing] = real.search.nearest(projection.rows)
    return injection, failures()
