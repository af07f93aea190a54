import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize, one_hot

from gatecrash import Graph, InputError
from gatecrash.core.threat.domains import DOMAINS
from gatecrash.core.threat.domains.limits import Limit, limited


def domain_of(x, name="realistic"):
    x = torch.as_tensor(x, dtype=torch.float32)
    return DOMAINS[name](Graph(x, torch.empty(2, 0, dtype=torch.long), torch.zeros(len(x), dtype=torch.long)))


def broken_rules(domain, rows):
    return [why for broken, why in domain.violations(torch.as_tensor(rows, dtype=torch.float32)) if broken.any()]


def words():
    return (torch.rand(40, 30) < 0.15).float()


def table():
    columns = [torch.randn(40, 2) * 100, torch.randint(1, 9, (40, 1)), torch.randint(2, (40, 1)) * 2 - 1]
    return torch.cat([*columns, one_hot(torch.randint(3, (40,)), 4), words(), one_hot(torch.arange(40) % 2)], 1)


MATRICES = {
    "binary": words,
    "counts": lambda: words() * torch.randint(1, 5, (40, 30)),
    "sparse and signed": lambda: words() * torch.randn(40, 30),
    "normalised binary": lambda: normalize(words(), p=1),
    "normalised binary with a constant": lambda: normalize(torch.cat([words(), torch.ones(40, 1)], 1), p=1),
    "sparse proportions": lambda: normalize(words() * torch.rand(40, 30), p=1),
    "dense proportions": lambda: torch.randn(40, 5).softmax(1),
    "identity": lambda: torch.eye(20),
    "dense": lambda: torch.randn(40, 5),
    "constant": lambda: torch.ones(40, 3),
    "zeros": lambda: torch.zeros(40, 3),
    "table": table,
}


@pytest.mark.parametrize("name", DOMAINS)
@pytest.mark.parametrize("make", MATRICES.values(), ids=MATRICES)
@given(seed=st.integers(0, 10**6))
def test_real_rows_samples_and_projections_are_valid(make, name, seed):
    torch.manual_seed(seed)
    x = make().float()
    domain = domain_of(x, name)
    wild = domain.clamp_(torch.randn(9, x.shape[1]) * 50)
    for rows in (
        domain.sample(9, np.random.default_rng(seed)),
        domain.project(wild),
        domain.nearest(torch.randn_like(wild) * 50),
        domain.project(wild, torch.randn_like(wild)),
    ):
        assert broken_rules(domain, rows) == []
    if name != "zero":
        assert broken_rules(domain, x[x.any(1)]) == []
        assert torch.allclose(domain.nearest(x[x.any(1)]), x[x.any(1)], atol=1e-5)


@pytest.mark.parametrize("name", DOMAINS)
@pytest.mark.parametrize("make", MATRICES.values(), ids=MATRICES)
@given(seed=st.integers(0, 10**6))
def test_limits_that_a_real_row_meets_are_kept_with_every_other_rule(make, name, seed):
    torch.manual_seed(seed)
    x = make().float()
    row = x[x.count_nonzero(1).argmax()].tolist()
    fixed, floored, capped = torch.randperm(len(row))[:3].tolist()
    ends = {
        fixed: (row[fixed], row[fixed]),
        floored: (row[floored] - abs(row[floored]) / 2, np.inf),
        capped: (-np.inf, row[capped]),
    }
    whole = domain_of(x, name)
    domain = limited(whole, [Limit("c", column, column + 1, *pair) for column, pair in ends.items()])
    wild = domain.clamp_(torch.randn(9, len(row)) * 50)
    for rows in (
        domain.sample(9, np.random.default_rng(seed)),
        domain.project(wild, torch.randn_like(wild)),
        domain.nearest(wild),
    ):
        assert broken_rules(domain, rows) == []
        assert name == "zero" or broken_rules(whole, rows) == []
        for column, (lowest, highest) in ends.items():
            assert ((rows[:, column] >= lowest) & (rows[:, column] <= highest)).all()


@pytest.mark.parametrize("kind", ["binary", "normalised binary", "dense proportions"])
def test_limits_that_leave_no_row_are_refused(kind):
    torch.manual_seed(0)
    with pytest.raises(InputError, match="No fake row can keep to the limits on 'c'"):
        limited(domain_of(MATRICES[kind]()), [Limit("c", 0, 2, 0.6, 0.7)])


TABLE = [
    [0.5, 3, 1, 0, 0, -1, 1, 0],
    [2.5, 7, 0, 1, 0, 1, 0, 1],
    [1.0, 4, 0, 0, 1, 1, 0, 0],
    [1.5, 5, 1, 0, 0, 1, 0, 0],
]


@pytest.mark.parametrize(
    ("x", "row", "why"),
    [
        (TABLE, [3.0, 4, 1, 0, 0, 1, 0, 0], "out of range"),
        (TABLE, [1.0, 4.5, 1, 0, 0, 1, 0, 0], "fraction"),
        (TABLE, [1.0, 4, 1, 1, 0, 1, 0, 0], "columns 2 to 4 are not one-hot"),
        (TABLE, [1.0, 4, 0, 0, 0, 1, 0, 0], "not one-hot"),
        (TABLE, [1.0, 4, 1, 0, 0, 0, 0, 0], "third value"),
        (TABLE, [1.0, 4, 1, 0, 0, 1, 1, 1], "more non-zeros"),
        ([[0.5, 0.5, 0], [0, 0, 1], [1, 0, 0]], [0.5, 0, 0], "sum to 1"),
        ([[0.5, 0.5, 0], [0, 0, 1], [1, 0, 0]], [0.7, 0.3, 0], "normalised binary"),
        ([[0.7, 0.3, 0], [0, 0.2, 0.8]], [0.4, 0.2, 0.4], "more non-zeros"),
    ],
)
def test_each_rule_is_enforced(x, row, why):
    (found,) = broken_rules(domain_of(x), [row])
    assert why in found


def test_box_spans_the_whole_matrix_and_zero_is_zero():
    assert broken_rules(domain_of(TABLE, "box"), [[7, -1, 6.5, 7, 7, 7, 7, 7]]) == []
    assert broken_rules(domain_of(TABLE, "box"), [[-1.1, 0, 0, 0, 0, 0, 0, 0]])
    assert broken_rules(domain_of(TABLE, "zero"), [[0, 0, 1e-6, 0, 0, 0, 0, 0]])


def test_gain_chooses_among_competing_entries():
    domain = domain_of([[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0]])
    assert domain.project(torch.ones(1, 4), torch.tensor([[3.0, 1, 2, 4]])).tolist() == [[1, 0, 0, 1]]
    domain = domain_of([[0.6, 0.4, 0], [0, 0.3, 0.7], [0.5, 0, 0.5]])
    torch.testing.assert_close(
        domain.project(torch.zeros(1, 3), torch.tensor([[2.0, 1, 3]])), torch.tensor([[0.3, 0, 0.7]])
    )
