"""How `coverage` chooses among its tries under transfer."""

import numpy as np
import pytest
from support import needs_real_data

from gatecrash import Goal, InputError, Threat, audit, generate, load, train
from gatecrash.attacks import ATTACKS, Coverage, GradientAttack
from gatecrash.attacks.access.problem import Transfer
from gatecrash.attacks.access.surrogates import attention_draws
from gatecrash.attacks.coverage.held_out import HELD_OUT, most_transferable
from gatecrash.attacks.coverage.multicover import Multicover
from gatecrash.evaluate.judge import Judge

pytestmark = pytest.mark.usefixtures("short_planning")


@pytest.mark.usefixtures("short_side_work")
def test_the_more_harmful_injection_is_chosen_by_models_that_were_not_attacked(graph):
    problem = Transfer(graph, Threat(20, 80, features="box").on(graph), Goal().on(graph), seed=0)
    rng = np.random.default_rng(0)
    strong, weak = Coverage(("gcn",), rounds=1, steps=6)(problem, rng), ATTACKS["random"](problem, rng)
    assert [most_transferable(problem, pair) for pair in ([strong, weak], [weak, strong])] == [0, 1]
    for kind, models in zip(HELD_OUT, problem.held_out(HELD_OUT), strict=True):
        attacked = problem.surrogates.train(kind)
        assert not any(a.equal(b) for a, b in zip(attacked.parameters(), models[0].parameters(), strict=True))


def test_attention_draws_come_in_opposite_pairs():
    draws = attention_draws(train("gat", generate(nodes=200, edges=600, classes=7), epochs=2), np.random.default_rng(0))
    attention = [draw.convs[-1].att_src for draw in draws]
    assert all(first.equal(-second) for first, second in zip(attention[::2], attention[1::2], strict=True))
    assert len({tuple(each.sign().flatten().tolist()) for each in attention}) > 2


@needs_real_data
def test_coverage_is_ahead_of_pgd_between_adversarially_trained_models():
    graph = load("cora")
    victim, surrogate = (train("gcn", graph, seed, adversarial=True, epochs=100) for seed in (1, 2))
    problem = Transfer(graph, Threat(200, 500, features="box").on(graph), Goal().on(graph), seed=0, only=surrogate)
    judge = Judge(victim, graph, problem.budget, problem.aim)
    attacks = Coverage(rounds=1, steps=6), GradientAttack(steps=100)
    coverage, pgd = (judge(attack(problem, np.random.default_rng(0))).accuracy for attack in attacks)
    assert coverage < pgd - 0.15


@pytest.mark.usefixtures("short_side_work", "token_attacks", "one_restart", "no_narrower_rows")
def test_an_audit_with_transfer_alone_also_attacks_other_kinds_of_surrogate(graph, model):
    runs = audit(model, graph, Threat(4, 12), access="transfer").runs
    assert {("gat",), ("gcn-adversarial",)} <= {tuple(run.settings.get("surrogates") or ()) for run in runs}
    assert "multicover" in [run.attack for run in runs]


@needs_real_data
def test_multicover_transfers_to_every_gat_better_than_coverage_does_on_average():
    graph = load("cora")
    problem = Transfer(graph, Threat(60, 1200, features="box").on(graph), Goal().on(graph), seed=0)
    attacks = Multicover(("gcn-early",)), Coverage(("gcn-early",), rounds=1, steps=6)
    injections = [attack(problem, np.random.default_rng(0)) for attack in attacks]
    judges = [Judge(train("gat", graph, seed, epochs=15), graph, problem.budget, problem.aim) for seed in range(3)]
    multicover, coverage = ([judge(injection).accuracy for judge in judges] for injection in injections)
    assert max(multicover) < np.mean(coverage)


def test_an_unknown_surrogate_is_told_how_names_are_made():
    with pytest.raises(InputError, match=r"'gcn-late'.* -adversarial, and then with -early or -midway"):
        Coverage(("gcn-late",))
