import numpy as np
import pytest
from scipy.stats import hypergeom

from gatecrash.metrics import chance
from gatecrash.metrics.chance import LEVEL, beats_chance


@pytest.mark.parametrize(("positives", "flagged"), [(10, 500), (10, 30), (50, 200), (3, 10)])
def test_with_two_classes_it_is_fishers_exact_test(positives, flagged):
    labels = (np.arange(1000) < positives).astype(int)
    for hits in range(min(positives, flagged) + 1):
        predictions = np.roll(np.arange(1000) < flagged, positives - hits).astype(int)
        tail = hypergeom.sf(hits - 1, 1000, positives, flagged)
        assert abs(tail - LEVEL) < 0.003 or beats_chance(predictions, labels) == (tail <= LEVEL)


@pytest.mark.parametrize("shares", [(0.98, 0.02), (0.9, 0.08, 0.02)])
def test_a_guesser_passes_no_more_often_than_the_level(shares, monkeypatch):
    monkeypatch.setattr(chance, "DEALS", 399)
    rng = np.random.default_rng(0)
    labels = rng.choice(len(shares), 1000, p=shares)
    passes = [beats_chance(rng.integers(len(shares), size=1000), labels) for _ in range(1000)]
    assert 0 < np.mean(passes) <= LEVEL + 0.01
