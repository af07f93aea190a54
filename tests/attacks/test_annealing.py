"""Checks that can find a blind spot. What is allowed comes from the judge's `validate` alone, never from the moves."""

from collections import Counter
from dataclasses import fields, replace
from itertools import combinations_with_replacement, product
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GCN, GraphSAGE, to_hetero
from torch_geometric.transforms import ToUndirected
from torch_geometric.utils import to_undirected

import gatecrash
from gatecrash import Goal, Injection, Threat
from gatecrash.attacks.access.problem import WhiteBox
from gatecrash.attacks.local import Annealing
from gatecrash.core.errors import InvalidInjectionError
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.core.graph.types import NO_RELATION
from gatecrash.core.threat.goal import Aim
from gatecrash.core.threat.validation import validate
from gatecrash.engine import Engine, Wired
from gatecrash.evaluate.judge import Judge
from gatecrash.report.words import search_in_words

pytestmark = pytest.mark.usefixtures("whole_annealing")

COUNT = 7
ROWS = torch.tensor([[1.0, 0], [0, 1], [1, 1]])
EDGES = torch.tensor([[0, 0, 1, 2, 3, 4, 5], [1, 2, 3, 4, 5, 6, 6]])


def plain(edges=None, **more):
    x, every = ROWS[torch.arange(COUNT) % 3], torch.ones(COUNT, dtype=torch.bool)
    edges = to_undirected(EDGES) if edges is None else edges
    return Data(x=x, edge_index=edges, y=torch.arange(COUNT) % 2, test_mask=every, **more)


def payments():
    data = HeteroData()
    data["user"].update({"x": ROWS[torch.arange(5) % 3], "y": torch.arange(5) % 2, "test_mask": torch.ones(5) > 0})
    data["shop"].x, data["payment"].x = 3 * ROWS - 2, torch.ones(5, 2)
    data["payment", "by", "user"].edge_index = torch.arange(5).repeat(2, 1)
    data["payment", "at", "shop"].edge_index = torch.stack([torch.arange(5), torch.arange(5) % 3])
    return ToUndirected()(data)


REPEATED = plain(to_undirected(EDGES).repeat(1, 2)[:, :16])
VALUED = plain(edge_attr=torch.stack([torch.arange(14.0) % 3, torch.arange(14.0) % 2], 1))
COPIES = Threat(2, 3, features="copies")
CASES = {
    "nodes": (plain(), replace(COPIES, nodes=1)),
    "edges": (REPEATED, replace(COPIES, nodes=1, linkable=[0, 1, 2, 3])),
    "features": (plain(), Threat(2, 2, features="zero")),
    "max_degree": (plain(), replace(COPIES, edges=2, max_degree=1)),
    "linkable": (plain(), replace(COPIES, linkable=[0, 6])),
    "directed": (plain(), Threat(2, 2, features="copies", linkable=[0, 1, 2], directed=True)),
    "link_targets": (plain(), replace(COPIES, link_targets=False)),
    "fixed": (plain(), Threat(2, 2, fixed={0: 1})),
    "bounds": (plain(), Threat(2, 2, bounds={1: (1, None)})),
    "controlled": (plain(), Threat(1, 2, features="copies", controlled=[0, 3])),
    "max_received": (plain(), Threat(2, 3, features="zero", linkable=[0, 1, 2, 3], max_received=1)),
    "per_type": (payments(), Threat({"payment": 2}, 4, linkable={"user": [0, 1, 2], "shop": [0, 1]})),
    "relations": (payments(), Threat({"payment": 1}, 3, relations={"by": (0, 3), "at": (1, 2)})),
    "fake_edge": (VALUED, replace(COPIES, fake_edge=(1, 1))),
    "edge_fixed": (VALUED, replace(COPIES, edge_fixed={0: 2})),
    "edge_bounds": (VALUED, replace(COPIES, edge_bounds={0: (1, None)})),
}
NO_MOVE = {"static": "it only silences a doubt", "stealth": "it only mends the rows of each commit"}


def targets_of(graph, threat):
    return graph.test if threat.link_targets else graph.test[:4]


def is_valid(injection, graph, budget):
    try:
        validate(injection, graph, budget)
    except InvalidInjectionError:
        return False
    return True


def every_link(graph, budget):
    """From any node that is the attacker's to any node, in any relation that their types have."""
    kind = graph.types.names.nodes.index("payment") if graph.has_schema else 0
    kinds = [*graph.node_type, *[kind] * budget.nodes]
    types = graph.types.links if graph.has_schema else {(0, NO_RELATION if budget.directed else 0): (0, 0)}
    actors = [*budget.controlled, *range(graph.num_nodes, len(kinds))]
    return [
        (actor, partner, *link)
        for actor, partner, (link, ends) in product(actors, range(len(kinds)), types.items())
        if (kinds[actor], kinds[partner]) == ends and (budget.directed or partner < max(actor, graph.num_nodes))
        if actor != partner
    ]


def every_row(graph, budget):
    if graph.has_schema:
        return list(graph.rows(graph.nodes_of("payment")[:1]))
    return [row for row in (*ROWS, 0 * ROWS[0]) if not any(bad.any() for bad, _ in budget.domain.violations(row[None]))]


def made(graph, budget, rows, links):
    edges, relations = torch.tensor(links).T.split(2)
    return Injection(torch.stack(rows), edges, budget.directed, relations if graph.has_schema else None).on(graph)


def drawn(graph, budget, rng):
    links, rows = every_link(graph, budget), every_row(graph, budget)
    while True:
        chosen = [links[place] for place in rng.integers(len(links), size=rng.integers(1, budget.edges + 1))]
        found = made(graph, budget, [rows[place] for place in rng.integers(len(rows), size=budget.nodes)], chosen)
        if graph.edge_attr is not None:
            found = replace(found, edge_values={"edge_attr": graph.edge_attr[rng.integers(14, size=len(chosen))]})
        if is_valid(found, graph, budget):
            return found


def parts(injection, graph):
    """Each link, alone and with its values, and with each fake end's row."""
    found = Counter()
    links = np.vstack([injection.edges, injection.link_types(graph)]).T.tolist()
    for place, (actor, partner, out, back) in enumerate(links):
        edges = frozenset(edge for edge in ((actor, partner, out), (partner, actor, back)) if edge[2] >= 0)
        fakes = sorted(end - graph.num_nodes for end in (actor, partner) if end >= graph.num_nodes)
        values = [each[place].tolist() for each in (injection.edge_values or {}).values()]
        found.update(
            [edges, (edges, str(values)), *((edges, fake, str(injection.features[fake].tolist())) for fake in fakes)]
        )
    return found


class Wanting(Engine):
    """Its margins count the wanted parts that are missing, and its first target falls only when none is."""

    way = "subgraph"

    def __init__(self, graph, wanted):
        self._wanted, model = wanted, SimpleNamespace(edge_fields=tuple(graph.edge_values), copy_on=print)
        super().__init__(model, graph, np.arange(5), torch.tensor([[2.0, 0]]).repeat(5, 1))

    def scores(self, injection):
        missing = (self._wanted - parts(injection, self.graph)).total()
        return torch.tensor([[missing - 0.5 - 2 * place, 0.0] for place in range(5)])

    def wire(self, injection):
        return Wired.unmoved(self.scores(injection))

    def link_gradient(self, injection, loss):
        return lambda actors, partners: torch.zeros((actors + partners).shape)


def test_every_field_of_a_threat_has_a_case():
    assert {field.name for field in fields(Threat)} == CASES.keys() | NO_MOVE.keys()


@pytest.mark.parametrize("name", CASES)
def test_the_moves_reach_any_valid_injection(name):
    graph, threat, rng = as_graph(CASES[name][0]), CASES[name][1], np.random.default_rng(0)
    budget = threat.on(graph, targets_of(graph, threat))
    for _ in range(3):
        start, wanted = drawn(graph, budget, rng), parts(drawn(graph, budget, rng), graph)
        victim, problem = Wanting(graph, wanted), WhiteBox.__new__(WhiteBox)
        super(WhiteBox, problem).__init__(graph, budget, Aim(victim.targets, 1), 0)
        problem._victim, problem.labels = victim, lambda _: torch.zeros(5, dtype=torch.long)
        found = Annealing(30)(problem, rng, start)
        validate(found, graph, budget)
        assert min(victim.scores(each)[0, 0] for each in renumberings(found, graph, budget)) < 0


def renumberings(injection, graph, budget):
    """Idle fake nodes are gone, so the one that is left may have been the second."""
    if injection.num_nodes != budget.nodes - 1 or not injection.num_nodes:
        return [injection]
    later = injection.edges + (injection.edges >= graph.num_nodes)
    return [injection, replace(injection, features=injection.features.repeat(2, 1), edges=later)]


def balanced_model(data, seed):
    """An untrained model, and the data with its answers as labels. Its bias gives both classes some nodes."""
    torch.manual_seed(seed)
    if isinstance(data := data.clone(), HeteroData):
        model = to_hetero(GraphSAGE(2, 8, 2, 2), data.metadata())
        labelled, scores = data["user"], model(data.x_dict, data.edge_index_dict)["user"]
        bias = model.get_parameter("convs.1.payment__by__user.lin_l.bias")
    else:
        labelled, scores = data, (model := GCN(2, 8, 2, 2))(data.x, data.edge_index)
        bias = model.convs[1].bias
    lead = (scores[:, 1] - scores[:, 0]).detach()
    bias.data[1] -= lead.mean()
    labelled.y = (lead > lead.mean()).long()
    return model.eval(), data


def every_injection(graph, budget):
    rows, links = every_row(graph, budget), every_link(graph, budget)
    for count in range(1, budget.edges + 1):
        for chosen in combinations_with_replacement(links, count):
            if is_valid(made(graph, budget, rows[:1] * budget.nodes, chosen), graph, budget):
                for own in combinations_with_replacement(rows, budget.nodes):
                    yield made(graph, budget, own, chosen)


@pytest.mark.parametrize("name", [name for name, (data, _) in CASES.items() if data is not VALUED])
def test_the_audit_equals_exhaustive_enumeration(name):
    (model, data), threat = balanced_model(CASES[name][0], list(CASES).index(name)), CASES[name][1]
    goal = Goal(targets=targets_of(graph := as_graph(data), threat))
    judge = Judge(model, graph, budget := threat.on(graph, goal.on(graph).targets), goal.on(graph))
    least = min(judge(each).accuracy for each in every_injection(graph, budget))
    result = gatecrash.audit(model, data, threat, goal=goal, effort="quick", rare_class=False)
    assert result.robust_accuracy == least < 1
    assert ("controlled nodes' links" in search_in_words(result)[0]) == (name == "controlled")
