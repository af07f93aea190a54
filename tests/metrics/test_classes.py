import pytest
import torch
from support import needs_real_data

import gatecrash
from gatecrash.metrics.classes import Imbalance, imbalance, ranking_areas, recalls


@pytest.mark.parametrize(
    ("sizes", "found"),
    [
        ([78, 22], Imbalance(rare=1, common=0)),
        ([33, 967], Imbalance(rare=0, common=1)),
        ([80, 0, 15, 5], Imbalance(rare=3, common=0)),
        ([55, 45], None),
        ([351, 217, 418, 818, 426, 298, 180], None),
        ([9], None),
    ],
)
def test_which_classes_are_unbalanced(sizes, found):
    y = torch.cat([torch.repeat_interleave(torch.tensor(sizes)), torch.full((500,), -1)])
    assert imbalance(gatecrash.Graph(torch.ones(len(y), 1), torch.empty(2, 0, dtype=torch.long), y)) == found


@needs_real_data
@pytest.mark.parametrize("name", ["cora", "citeseer", "polblogs"])
def test_the_benchmarks_are_balanced(name):
    assert imbalance(gatecrash.load(name)) is None


def test_recall_and_areas_by_hand():
    labels = torch.tensor([0, 0, 1, 1])
    # As probabilities, all four would round to 1 and tie.
    scores = torch.tensor([[0, 100.0], [0, 300], [0, 200], [0, 400]])
    assert recalls(torch.tensor([0, 1, 1, 1]), labels, 3) == (0.5, 1, None)
    assert ranking_areas(scores, labels, 1) == pytest.approx((3 / 4, (1 + 2 / 3) / 2))
    assert ranking_areas(scores[2:], labels[2:], 1) == (None, None)
