from dataclasses import replace

import numpy as np
import pytest
import torch

import gatecrash
from gatecrash import Goal, InvalidInjectionError, Threat
from gatecrash.core.threat.received import spread
from gatecrash.core.threat.validation import validate
from gatecrash.defences.policies import Policy
from gatecrash.evaluate.audit.plan import AuditPlan
from gatecrash.evaluate.harden import candidates
from gatecrash.evaluate.harden.selection import ModelSelection
from gatecrash.evaluate.harden.trials import CandidateTrials
from gatecrash.report.hardening_words import meaning
from gatecrash.results.alarms import Alarms
from gatecrash.results.hardening import Figures

THREAT = Threat(8, 32, features="box")


def test_each_policy_changes_the_new_nodes_alone(graph):
    is_new = np.arange(400) % 4 == 0
    links, inbound = (Policy(kind, 2).graph(graph, is_new) for kind in ("link-cap", "inbound-cap"))
    assert links.degrees[is_new].max() == inbound.edge_index[1, is_new[inbound.edge_index[0]]].bincount().max() == 2
    for capped in (links, inbound):
        old = [each.edge_index[:, ~is_new[each.edge_index].any(0)] for each in (graph, capped)]
        assert (old[0].equal(old[1]), capped.is_symmetric) == (True, True)
    locked = Policy("lock", fixed=(("3", 1.0),)).graph(graph, is_new)
    assert ((locked.x != graph.x).any(0).nonzero().tolist(), locked.x[is_new, 3].all()) == ([[3]], True)
    assert locked.x[~is_new].equal(graph.x[~is_new])


def test_an_attack_plans_around_the_limit_on_received_links(graph, model):
    hubs = Goal(graph.test[np.argsort(-graph.degrees[graph.test])[:12]])
    free, capped = Threat(12, 48), Threat(12, 48, max_received=1)
    found = [gatecrash.audit(model, graph, each, goal=hubs, effort="quick") for each in (free, capped)]
    with pytest.raises(InvalidInjectionError, match="takes only 1"):
        validate(found[0].injection, graph, capped.on(graph))
    moved = spread(found[0].injection, graph, capped.on(graph))
    blind = gatecrash.judge(model, graph, capped, edges=moved.edges, features=moved.features, goal=hubs)
    assert moved.num_edges == found[0].injection.num_edges
    assert found[1].robust_accuracy < blind.runs[0].accuracy


@pytest.mark.usefixtures("short_pricing")
def test_harden_weighs_policies_and_goes_on_past_one_that_fails(graph, monkeypatch, tmp_path):
    monkeypatch.setattr(AuditPlan, "_accesses", lambda plan, *_: plan.accesses or ("white-box",))
    seen, train = [], candidates.train

    def training(kind, on, *args, **settings):
        seen.append(on.num_nodes)
        if kind == "gat":
            raise gatecrash.InputError("It diverged.")
        return train(kind, on, *args, **settings)

    monkeypatch.setattr(candidates, "train", training)
    binary = replace(
        graph,
        y=(graph.y == 0).long(),
        class_names=("ok", "bad"),
        train=graph.train,
        val=graph.test[:100],
        test=graph.test[100:200],
    )
    names = ["gat", "gcn+trust", "gcn+link-cap=1", "gcn+lock"]
    found = gatecrash.harden(binary, THREAT, goal=Goal(of_class="bad"), candidates=names, epochs=30, inductive=True)
    table = found.comparison
    plain, trust, cap, lock = (table[name].test for name in ("gcn", *names[1:]))
    assert (table.notes, set(seen)) == (("gat was left out. It diverged.",), {300})
    assert (trust.proven, trust.robust, trust.price, table.best_trusted.name) == (True, trust.clean, None, "gcn+trust")
    assert plain.robust <= plain.price.left < table.below < plain.clean
    assert cap.clean - cap.robust < plain.clean - plain.robust
    assert [name for name, _ in table["gcn+lock"].policy.fixed] == [
        use.key for use in table["gcn"].validation.columns[:3]
    ]
    assert lock.robust is not None

    flagged = found.trusted(binary.x, binary.edge_index).argmax(1)[binary.test] == 1
    assert trust.alarms.false_positives == float(flagged[binary.y[binary.test] == 0].double().mean())
    assert "any number of fake nodes" in meaning(table)["Proven"]
    found.save(tmp_path)
    again = gatecrash.load_hardening(tmp_path)
    assert again.comparison == table
    assert torch.equal(*(each.trusted(graph.x, graph.edge_index) for each in (found, again)))


def test_a_candidate_that_flags_more_honest_nodes_is_not_eligible():
    figures = {
        name: Figures(clean=clean, alarms=Alarms(of_class=1, nodes=99, false_positives=wrong, precision=0.5))
        for name, clean, wrong in (("own", 0.7, 0.32), ("jumpy", 0.71, 0.42), ("calm", 0.69, 0.34), ("poor", 0.6, 0.1))
    }
    trials = CandidateTrials(None, None, None, (), dict.fromkeys(figures), figures)
    assert trials.eligible("own", "own", 0.03) == ["own", "calm"]


def test_no_policy_is_credited_where_a_fake_node_can_pass_for_established(graph, model):
    trainer = candidates.Trainer(graph, THREAT, model, None, 0, None)
    split = ModelSelection(graph, THREAT, Goal(), graph.test, 0, "test", "0>=1")
    (trials := CandidateTrials(trainer, split, split, ())).enter(["own", "own+link-cap"])
    assert list(trials.entrants) == ["own"]
    assert trials.notes[0].startswith("own+link-cap was left out. A fake node can meet the rule 0>=1")
