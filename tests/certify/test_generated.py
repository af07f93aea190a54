"""No generated model gets a false proof. `benchmarks/false_proofs.py` runs many more."""

import pytest
from generated_models import BACKWARDS, HARMLESS, LAYERS, LEAKY, Composed, generated, outcomes
from support import randomised

from gatecrash.defences.proof import operators, row_wise

MODELS = 120


def test_no_attack_moves_a_generated_model_that_is_proven():
    found = []
    for seed in range(MODELS):
        names, model = generated(seed)
        for outcome in outcomes(model, seed).values():
            assert not outcome.is_false_proof, f"{outcome.attack} breaks seed {seed}: {names}"
            found.append(outcome)
    assert sum(each.refusal is None for each in found) > len(found) / 3
    assert sum(each.attack is not None for each in found) > len(found) / 4


def test_every_harmless_step_is_proven():
    assert not any(map(any, outcomes(randomised(lambda: Composed(*HARMLESS, *LAYERS), 0)).values()))


@pytest.mark.parametrize("step", [*BACKWARDS, *LEAKY])
def test_every_leaky_step_is_refused_and_an_attack_shows_why(step):
    trust, smoothing = outcomes(randomised(lambda: Composed(step), 0)).values()
    assert all(trust)
    assert not smoothing.is_false_proof


def test_a_wrong_entry_in_the_list_is_caught(monkeypatch):
    monkeypatch.setitem(operators.RULES, ("aten", "renorm"), row_wise.pointwise)
    assert all(each.is_false_proof for each in outcomes(randomised(lambda: Composed("renorm"), 0)).values())
