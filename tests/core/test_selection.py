"""Naming nodes and columns in the user's own words."""

from dataclasses import replace

import pytest
import torch
from report.accounts import accounts

from gatecrash import Goal, Graph, Injection, InputError, InvalidInjectionError, Threat
from gatecrash.core.graph.selection import node_numbers_of
from gatecrash.core.threat.validation import validate

GRAPH = Graph(
    torch.eye(5),
    torch.tensor([[0, 1], [1, 0]]),
    torch.tensor([0, 1, 1, 0, -1]),
    train=[0, 1],
    test=[2, 3, 4],
    node_ids=("007", "7", "NA", "0", "a,b"),
    class_names=("ham", "spam"),
)
ACCOUNTS = accounts()


def test_ids_are_looked_up_as_typed_and_in_order():
    assert node_numbers_of(GRAPH, ["0", "007", 7, "0"]).tolist() == [3, 0, 1, 3]
    assert node_numbers_of(replace(GRAPH, node_ids=None), ["4", 0]).tolist() == [4, 0]
    with pytest.raises(InputError, match="Unknown node '07' and 1 more"):
        node_numbers_of(GRAPH, ["7", "07", "na"])
    with pytest.raises(InputError, match=r"Unknown node '-1'.*0 to 4"):
        node_numbers_of(replace(GRAPH, node_ids=None), [-1])


@pytest.mark.parametrize(
    ("goal", "targets"),
    [
        (Goal(), [2, 3]),
        (Goal(["a,b", "0"]), [3, 4]),
        (Goal("NA"), [2]),
        (Goal([0]), [0]),
        (Goal(of_class="spam"), [2]),
        (Goal(of_class="spam", split="all"), [1, 2]),
        (Goal(["7", "NA"], split="train"), [1]),
        (Goal(split="test"), [2, 3, 4]),
        (Goal(split="unlabelled"), [4]),
    ],
)
def test_targets_meet_every_condition(goal, targets):
    assert goal.on(GRAPH).targets.tolist() == targets


@pytest.mark.parametrize("features", ["realistic", "box", "zero"])
@pytest.mark.parametrize(("feature", "value", "column"), [(0, 1, "age"), (1, 1, "plan"), (12, 0.11, "activity")])
def test_the_judge_enforces_each_limit(features, feature, value, column):
    threat = Threat(1, 1, features=features, fixed={"age": 0, "plan": "team"}, bounds={"activity": (None, 0.1)})
    budget = threat.on(ACCOUNTS)
    injection = Injection(budget.domain.upper[None].clone(), torch.tensor([[400], [0]]))
    validate(injection, ACCOUNTS, budget)
    injection.features[0, feature] = value
    with pytest.raises(InvalidInjectionError, match=f"limit on column '{column}'"):
        validate(injection, ACCOUNTS, budget)


@pytest.mark.parametrize(
    ("limits", "why"),
    [
        ({"fixed": {"aeg": 0}}, "Unknown column 'aeg'. Give a name .'age'"),
        ({"fixed": {13: 0}}, "from 0 to 12"),
        ({"fixed": {"plan": "gold"}}, "free, plus, team"),
        ({"fixed": {"age": "old"}}, "finite number"),
        ({"fixed": {"age": 1e300}}, "too large"),
        ({"fixed": {"verified": 0.5}}, "binary or integer"),
        ({"fixed": {1: 1, 2: 1}}, "not be one-hot"),
        ({"fixed": {0: 1}, "bounds": {"age": (0, 3)}}, "twice"),
        ({"bounds": {"age": (3, 1)}}, "wrong way round"),
        ({"bounds": {"plan": (0, 1)}}, "holds categories"),
    ],
)
def test_a_bad_limit_is_refused_with_its_cause(limits, why):
    with pytest.raises(InputError, match=why):
        Threat(**limits).on(ACCOUNTS)
