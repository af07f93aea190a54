"""The attacks that are drawn beside a certificate. The smoothed model's own votes score them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from gatecrash.attacks import ATTACKS, Problem
from gatecrash.attacks.access.problem import Transfer, WhiteBox, public_labels
from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import UNLABELLED, Graph
from gatecrash.core.runtime.progress import announce
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.threat import MOST_DEFAULT_NODES, Budget, Threat
from gatecrash.core.threat.validation import validate
from gatecrash.defences.smoothing.crowding import Crowding
from gatecrash.defences.smoothing.voting import Smoothed
from gatecrash.evaluate.audit.runner import AnyAttack
from gatecrash.evaluate.judge import Judge
from gatecrash.results.certificate import Attempt

SMOOTHED_ATTACKS: dict[str, AnyAttack] = {"crowding": Crowding, **ATTACKS}
DEFAULT_ATTACKS = ("crowding", "coverage")
SHARES_OF_REACH = (1 / 8, 1 / 2, 1)


def full_budget(threat: Threat, graph: Graph, targets: Ints) -> Budget:
    """The fake nodes with all the edges that `max_degree` and the threat's total allow."""
    assert threat.max_degree is not None
    some = replace(threat, edges=1).on(graph, targets)
    edges = some.nodes * min(threat.max_degree, len(some.linkable))
    return replace(some.threat, edges=min(edges, threat.edges or edges)).on(graph, targets)


def possible_attacks(attacks: dict[str, AnyAttack], judge: Judge) -> tuple[dict[str, AnyAttack], list[str]]:
    """Those that can run, and a note on each of the others."""
    if judge.model.has_gradient or len(public_labels(judge.graph, judge.aim.targets)):
        return attacks, []
    possible: dict[str, AnyAttack] = {name: attack for name, attack in attacks.items() if attack is Crowding}
    skipped = [name for name in attacks if name not in possible]
    return possible, [f"{name} was not run: there is no gradient, and no label for a surrogate." for name in skipped]


def attempts(
    attacks: dict[str, AnyAttack], threat: Threat, judge: Judge, voter: Smoothed, radii: Ints, seed: int
) -> Iterator[Attempt]:
    """At the threat's own budget, and at a few others up to where the last certificate ends."""
    if not attacks:
        return
    graph, aim, own = judge.graph, judge.aim, judge.budget.nodes
    clean, truth = voter.votes.argmax(1), graph.y.numpy()[aim.targets]
    labels = np.where(truth == UNLABELLED, clean, truth)
    counted = (truth != UNLABELLED) | (truth == UNLABELLED).all()
    informed = replace(graph, y=graph.y.index_copy(0, torch.from_numpy(aim.targets), torch.from_numpy(labels)))
    reach = max(own, min(int(radii.max()) + 1, MOST_DEFAULT_NODES))
    problem: Problem | None = None
    for nodes in sorted({own, *(max(round(share * reach), 1) for share in SHARES_OF_REACH)}):
        budget, earlier = full_budget(replace(threat, nodes=nodes), graph, aim.targets), problem
        if voter.model.has_gradient:
            problem = WhiteBox(voter.model, informed, budget, aim, seed)
        else:
            problem = Transfer(graph, budget, aim, seed)
        if earlier is not None:
            problem.surrogates = earlier.surrogates
        for name, attack in attacks.items():
            announce(f"Attacking with {name} ({nodes:,} fake nodes)")
            access = WhiteBox.access if attack is Crowding else problem.access
            made = Crowding(voter, labels) if attack is Crowding else attack
            injection = problem.whole(problem.admissible(made(problem, stream(seed, "attack", name, str(nodes)))))
            validate(injection, graph, budget)
            after = voter.votes_under(injection).argmax(1)
            changed, broken = int((after != clean).sum()), int(((after != clean) & (radii >= nodes)).sum())
            yield Attempt(name, access, nodes, float((after == labels)[counted].mean()), changed, broken, injection)
