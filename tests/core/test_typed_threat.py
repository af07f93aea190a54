"""What a typed threat allows, and that the judge refuses everything else."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import typed
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import HeteroData

from gatecrash import Goal, Injection, InputError, InvalidInjectionError, Threat
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.core.graph.selection import ids_of, select
from gatecrash.core.threat.roles import recast, roles_of
from gatecrash.core.threat.validation import validate

DATA = typed.shop()
GRAPH = as_graph(DATA)
TYPES, FAKE = GRAPH.types, GRAPH.num_nodes
USER, PRODUCT, REVIEW = (int(GRAPH.nodes_of(name)[0]) for name in ("user", "product", "review"))
(WROTE,), (ABOUT,), (FRIEND,), (FOLLOWS,) = map(TYPES.relation_numbers, ("wrote", "about", "friend", "follows"))
BY, HAS = (TYPES.relations[number].reverse for number in (WROTE, ABOUT))
AUTHOR, SUBJECT = (FAKE, USER, BY, WROTE), (FAKE, PRODUCT, ABOUT, HAS)
FRIENDS = DATA["user", "friend", "user"].edge_index[:, 0].tolist()


def injection(models, *links):
    edges, relations = torch.tensor(links).T.split(2)
    return Injection(GRAPH.rows(np.array(models, dtype=np.int64)), edges, relations=relations, names=TYPES.names)


def changed(made, column, value):
    return made.with_features(made.features.index_fill(1, torch.tensor(column), value))


REVIEWED = injection([REVIEW], AUTHOR, SUBJECT)
ONE = Threat({"review": 2, "user": 1}, 6)
CHAINED = {"wrote": (2, 2), "about": (1, 1), "uses": (1, 2)}
OWNED = Threat(0, 4, controlled={"user": FRIENDS})


def test_the_schema_is_read_and_the_data_comes_back():
    assert [each.name for each in TYPES.nodes] == ["user", "product", "review", "device"]
    assert [TYPES.relations[number].reverse for number in (BY, FRIEND, FOLLOWS)] == [WROTE, FRIEND, -1]
    again = GRAPH.to_data()
    assert again.metadata() == DATA.metadata()
    for name in (*DATA.node_types, *DATA.edge_types):
        assert all(again[name][key].equal(value) for key, value in DATA[name].items())
    assert as_graph(DATA.to_homogeneous()).types.names.relations == TYPES.names.relations


def test_fake_nodes_come_last_in_their_type_and_edges_are_mirrored():
    attacked = REVIEWED.apply(DATA)
    assert attacked["review"].x[-1].equal(DATA["review"].x[0])
    assert attacked["user", "wrote", "review"].edge_index[:, -1].tolist() == [0, 200]
    assert attacked["review", "rev_wrote", "user"].edge_index[:, -1].tolist() == [200, 0]
    assert (attacked.num_nodes, attacked.num_edges) == (DATA.num_nodes + 1, DATA.num_edges + 4)
    assert attacked.validate()
    with_user = injection([USER], (FAKE, USER, FOLLOWS, -1)).apply(DATA)["user"]
    assert (with_user.y[-1], with_user.test_mask[-1], len(DATA["user"].y)) == (-1, False, 120)


def test_a_link_counts_once_and_takes_the_first_relation_that_fits_by_default():
    validate(REVIEWED, GRAPH, Threat({"review": 1}, 2).on(GRAPH))
    assert replace(REVIEWED, relations=None).on(GRAPH).relations.equal(REVIEWED.relations)


@pytest.mark.parametrize(
    ("made", "threat", "why"),
    [
        (REVIEWED, Threat({"user": 1}, 2), "1 nodes of type 'review', but the threat allows 0"),
        (injection([USER, USER], (FAKE, REVIEW, WROTE, BY), (FAKE + 1, REVIEW, WROTE, BY)), ONE, "allows 1"),
        (injection([REVIEW], AUTHOR), ONE, "0 links in 'about', but must have 1 to 1"),
        (injection([REVIEW], AUTHOR, SUBJECT, (FAKE, USER + 1, BY, WROTE)), ONE, "2 links in 'wrote'"),
        (injection([REVIEW], AUTHOR, SUBJECT, (USER + 1, FAKE, WROTE, BY)), ONE, "2 links in 'wrote'"),
        (injection([REVIEW, USER], AUTHOR, SUBJECT), ONE, "Fake node 1, of type 'user', has 0 links"),
        (REVIEWED, replace(ONE, relations={"rev_wrote": (2, 3), "about": (1, 1)}), "must have 2 to 3"),
        (REVIEWED, replace(ONE, edges=2, relations=["about", "friend"]), "relation that is not allowed"),
        (injection([REVIEW], AUTHOR, (FAKE, USER + 1, ABOUT, HAS)), ONE, "of no relation between its ends"),
        (injection([REVIEW], AUTHOR, (FAKE, PRODUCT, ABOUT, -1)), ONE, "not mirrored"),
        (injection([REVIEW], AUTHOR, (FAKE, PRODUCT, 99, 99)), ONE, "of no relation"),
        (injection([USER], (FAKE, USER, FOLLOWS, FOLLOWS)), ONE, "not mirrored"),
        (injection([USER], (FAKE, USER, FRIEND, FRIEND), (USER, FAKE, FRIEND, FRIEND)), ONE, "is repeated"),
        (REVIEWED, replace(ONE, linkable={"user": "*", "product": [3]}), "not linkable"),
        (REVIEWED, replace(ONE, edges=3, max_degree=1), "max_degree is 1"),
        (REVIEWED, replace(ONE, edges=1), "2 edges, but the threat allows 1"),
        (changed(REVIEWED, 0, 99), ONE, "out of range"),
        (changed(injection([USER], (FAKE, REVIEW, WROTE, BY)), 6, 0.5), ONE, "outside its type's columns"),
        (changed(REVIEWED, 7, 0.5), ONE, "outside its type's columns"),
        (changed(REVIEWED, 1, 0.123), replace(ONE, features="copies"), "no real node's row"),
        (REVIEWED, replace(ONE, fixed={"review": {2: 0.25}}), "limit on column '2'"),
        (REVIEWED, replace(ONE, bounds={"review.2": (9, 10)}), "limit on column '2'"),
        (replace(REVIEWED, names=TYPES.names._replace(nodes=TYPES.names.nodes[::-1])), ONE, "other types"),
        (injection([], (*FRIENDS, FOLLOWS, -1)), ONE, "joins two real nodes"),
        (injection([], (*FRIENDS, FRIEND, FRIEND)), OWNED, "in the graph already"),
        (injection([], (FRIENDS[0], 119, -1, FOLLOWS)), OWNED, "only leads into"),
        (injection([], (119, REVIEW, WROTE, BY)), OWNED, "not controlled"),
    ],
)
def test_the_judge_refuses(made, threat, why):
    with pytest.raises(InvalidInjectionError, match=why):
        validate(made, GRAPH, threat.on(GRAPH))


def test_limits_on_one_type_leave_the_others_free():
    fakes = replace(ONE, fixed={"user": {2: 0.25}}).on(GRAPH).shapes.fakes
    assert [bool(fakes[TYPES.node_number(name)].domain.width[2]) for name in ("user", "review")] == [False, True]


@given(
    threat=st.sampled_from(
        [
            Threat(5, 14),
            Threat(3, 12, max_degree=4, features="box"),
            Threat({"review": 6, "user": 2}, 12, linkable={"product": "*"}),
            Threat(7, 10, linkable={"product": [0, 1]}, features="copies"),
            Threat({"user": 3}, 9, relations={"wrote": (2, 5), "follows": (0, 3)}, link_targets=False),
            Threat(2, 9, controlled="targets"),
            Threat({"review": 5, "user": 4}, 14, 3, linkable={"product": "*", "device": "*"}, relations=CHAINED),
        ]
    ),
    seed=st.integers(0, 99),
)
def test_whatever_keeps_to_a_role_keeps_to_the_threat(threat, seed):
    rng, whole = np.random.default_rng(seed), threat.on(GRAPH, GRAPH.test)

    def realised(budget):
        owners = FAKE + np.arange(budget.nodes) if budget.nodes else rng.permutation(budget.controlled)[: budget.edges]
        taken, most = GRAPH.edge_index.T.tolist(), budget.max_degree
        pairs = [
            [int(u), int(v)] for u in owners for v in rng.permutation(budget.linkable)[: rng.integers(1, most + 1)]
        ]
        pairs = [pair for pair in pairs if pair[0] != pair[1] and pair not in taken and pair[::-1] not in pairs]
        edges = torch.tensor(pairs, dtype=torch.long).reshape(-1, 2)[rng.permutation(len(pairs))[: budget.edges]].T
        found = budget.role.realised(Injection(budget.domain.sample(budget.nodes, rng), edges, budget.directed))
        validate(found, GRAPH, whole)
        return found

    roles = [budget.role for budget in roles_of(whole, GRAPH.test)]
    for role in roles:
        made = realised(recast(whole, role, GRAPH.test))
        assert made.num_edges
        other = roles[rng.integers(len(roles))]
        if other.is_fake and (budget := recast(whole, other, GRAPH.test, background=made)) is not None:
            assert realised(budget).num_edges >= made.num_edges


@pytest.mark.parametrize(
    ("threat", "why"),
    [
        (Threat({"shop": 1}), "Unknown node type 'shop'. Choose from: user, product"),
        (Threat(relations=["likes"]), "Unknown relation 'likes'"),
        (Threat({"review": 3}, 7), "at most 6 can"),
        (Threat({"review": 3}, relations=["friend"]), "can have no link"),
        (Threat({"review": 3}, 3, linkable={"user": "*"}), "it needs 1 of type product, and 0 are linkable"),
        (Threat({"review": 3}, 1), "it needs 2 links"),
        (Threat({"user": 1}, fixed={"age": 1}), "Unknown column 'age'. Write it as type.column"),
        (Threat(directed=True), "if its relation has a reverse"),
        (Threat(stealth=True), "without types"),
    ],
)
def test_a_threat_that_makes_no_sense_is_refused_by_name(threat, why):
    with pytest.raises(InputError, match=why):
        roles_of(threat.on(GRAPH), GRAPH.test)


def test_nodes_are_named_within_their_type():
    chosen = select(GRAPH, {"review": [0, 2], "user": DATA["user"].test_mask[:120] & (torch.arange(120) < 7)}, "some")
    assert ids_of(GRAPH, chosen) == ["6", "review:0", "review:2"]
    assert select(GRAPH, ids_of(GRAPH, chosen), "some").tolist() == chosen.tolist()
    assert len(select(GRAPH, ["product:*", "3"], "some")) == 25
    assert Goal(DATA["user"].test_mask, node_type="user").on(GRAPH).targets.tolist() == GRAPH.test.tolist()
    assert len(Goal(split="all").on(GRAPH).targets) == 120
    for goal in (Goal(node_type="review"), Goal([REVIEW])):
        with pytest.raises(InputError, match="of type 'review', but the nodes that are classified are 'user'"):
            goal.on(GRAPH)


def test_the_labelled_type_must_be_clear():
    data = DATA.clone()
    data["review"].y = torch.arange(200) % 3
    with pytest.raises(InputError, match="Several node types have labels: user, review"):
        as_graph(data)
    assert as_graph(data, "review").num_classes == 3
    data["user", "wrote", "review"].edge_index[1, 0] = 200
    with pytest.raises(InputError, match="names review 200, but those are 0 to 199"):
        as_graph(data, "user")
    with pytest.raises(InputError, match="no relations"):
        as_graph(HeteroData(user={"x": torch.ones(2, 2)}))
