"""The proof that no fake node can move a real one in a model where only established nodes send.

Such an injection adds only nodes, and edges that lead into them. So a real node keeps its incoming edges. If each step
of the model reads only its own node and those that send to it, every real node keeps every value, layer by layer.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch

from gatecrash.core.agreement import REPEATABLE, agree
from gatecrash.core.arrays import Ints
from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.domains import Domain
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.rows import RowRules, features_named
from gatecrash.core.threat.threat import Budget, Threat
from gatecrash.defences.proof.check import why_unproven
from gatecrash.engine.real_pass import real_scores
from gatecrash.models.adapter.classifier import Classifier
from gatecrash.models.adapter.trial import trial_injection
from gatecrash.models.zoo.senders import Senders, Within

IMMUNE = "It is proven that no fake node moves a real one, so one random injection was judged in place of a search."
LEAST_CROWD_EDGES, MOST_CROWD_VALUES = 2**13, 2**22
"""The trial's fake nodes double the graph's edges, as far as their features fit."""


@torch.no_grad()
def leaks(model: Classifier, graph: Graph, threat: Threat, targets: Ints) -> tuple[str, ...]:
    """Each way in which a fake node may still move a real one. With none, the model is proven immune."""
    assert model.senders is not None
    forged = forgeries(model.senders, threat, model.open_types)
    if (reason := why_unproven(*model.behind_rule(), one_way=True)) is not None:
        return (*forged, f"The model is not known to read only a node's own row and incoming edges: {reason}.")
    return (*forged, *_in_a_trial(model, graph, targets))


def forgeries(senders: Senders, threat: Threat, open_types: Collection[int]) -> list[str]:
    """A proof is for any fake node. So only a stated limit on the column counts, and not the threat's rows or size."""
    graph = senders.graph
    types = range(len(graph.types.nodes) if graph.types else 1)
    rules = RowRules.of(graph, types, tuple(dict(threat.fixed).items()), tuple(dict(threat.bounds).items()))

    def is_barred(rule: Within, number: int) -> bool:
        (lowest, highest), limits = graph.x.new_tensor(rule.ends), rules[number].limits
        ends = (
            graph.x.new_tensor([each.lowest, each.highest]) for each in limits if each.start <= rule.feature < each.stop
        )
        return any(high < lowest or low > highest for low, high in ends)

    return [
        f"A fake node can meet the rule {rule.text}, and then counts as established. If no attacker can set that "
        "column, say so with --fix or --bound (in Python, Threat(fixed=...) or bounds=...)."
        for of_type, rule in senders.conditions.items()
        if not all(is_barred(rule, number) for number in open_types if of_type in (None, number))
    ]


def forging(model: Classifier, budget: Budget, budget_of: Callable[[Threat], Budget]) -> Budget:
    """The budget in which every fake row meets the conditions that it can. No gradient would lead an attack there."""
    if model.senders is not None and (threat := _forged_threat(model.senders, budget)) is not None:
        with suppress(InputError):
            return budget_of(threat).for_model(model.closed_types, model.read_backwards)
    return budget


def _forged_threat(senders: Senders, budget: Budget) -> Threat | None:
    threat, graph, types = budget.threat, senders.graph, senders.graph.types
    bounds = dict(threat.bounds)
    for number, rule in senders.conditions.items():
        for domain in _domains(budget, number):
            lowest = max(rule.ends[0], float(domain.lower[rule.feature]))
            highest = min(rule.ends[1], float(domain.upper[rule.feature]))
            prefix = "" if number is None or types is None else f"{types.nodes[number].name}."
            # A column takes one bound only, and the domain has the stated one in it.
            stated = (name for name in bounds if any(c.start == rule.feature for _, c in features_named(graph, name)))
            if lowest <= highest and domain.lower[rule.feature] < domain.upper[rule.feature]:
                bounds[next(stated, f"{prefix}{rule.feature}")] = lowest, highest
    return None if bounds == dict(threat.bounds) else replace(threat, bounds=bounds)


def _domains(budget: Budget, node_type: int | None) -> list[Domain]:
    if not budget.nodes:
        return []
    if budget.shapes is None:
        return [budget.domain]
    return [fake.domain for number, fake in budget.shapes.fakes.items() if node_type in (None, number)]


def _in_a_trial(model: Classifier, graph: Graph, targets: Ints) -> list[str]:
    """A test of what the proof assumes, such as that the model keeps nothing in a global. It can only refuse."""
    assert model.senders is not None
    crowd, edges = trial_injection(graph, model.open_types, targets), max(graph.edge_index.shape[1], LEAST_CROWD_EDGES)
    while 0 < crowd.num_edges < edges and 2 * crowd.features.numel() <= MOST_CROWD_VALUES:
        crowd = crowd.joined(crowd, graph)
    crowd = crowd.on(graph)
    muted = model.with_senders(replace(model.senders, conditions={}))
    rows = np.union1d(targets, stream(0, "trust trial").choice(graph.scored_nodes, 256))
    clean, attacked = (real_scores(muted, graph, each, rows=rows) for each in (Injection.empty(graph), crowd))
    words = "Fake nodes that sent nothing changed real nodes' scores in a trial."
    return [words] * (not agree(attacked, clean, REPEATABLE))
