"""Audits under lifelike threats and goals."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from report.accounts import accounts
from sklearn.metrics import average_precision_score, recall_score, roc_auc_score

import gatecrash
from gatecrash import Goal, Injection, InputError, InvalidInjectionError, Threat
from gatecrash.attacks import ATTACKS, Coverage, GradientAttack
from gatecrash.evaluate.judge import Judge

GRAPH = accounts()
COVERAGE = {"coverage": Coverage(rounds=1, steps=3)}


@pytest.fixture(scope="module")
def victim():
    return gatecrash.train("gcn", GRAPH, hidden=16, epochs=80)


@pytest.fixture(scope="module")
def result(victim):
    return gatecrash.audit(victim, GRAPH, Threat(8, 24), access="white-box", attacks=COVERAGE, min_recall=0.6)


def scores(victim, graph):
    with torch.no_grad():
        return victim(graph.x, graph.edge_index)[GRAPH.test]


@pytest.mark.parametrize("features", ["realistic", "box", "zero"])
@pytest.mark.usefixtures("short_planning")
def test_every_attack_keeps_to_the_limits(victim, features):
    attacks = {name: replace(a, steps=3, step_size=0.5) for name, a in ATTACKS.items() if isinstance(a, GradientAttack)}
    limits = {"fixed": {"age": 0, "plan": "plus"}, "bounds": {"activity": (-0.3, 0.1)}, "link_targets": False}
    result = gatecrash.audit(
        victim,
        GRAPH,
        Threat(4, 12, features=features, **limits),
        access="white-box",
        attacks=[*attacks.values(), *COVERAGE.values(), "random"],
        rare_class=False,
    )
    for run in result.runs[: len(attacks) + 2]:
        rows = run.injection.features
        assert rows[:, :4].tolist() == [[0, 0, 1, 0]] * 4
        assert rows[:, 5:].min() >= -0.3
        assert rows[:, 5:].max() <= 0.1
        assert run.injection.num_edges
        assert not np.isin(run.injection.edges, GRAPH.test).any()


def test_the_judge_refuses_a_link_to_a_target(victim):
    judge = Judge(victim, GRAPH, Threat(link_targets=False).on(GRAPH), Goal().on(GRAPH))
    with pytest.raises(InvalidInjectionError, match="not linkable"):
        judge(Injection(GRAPH.x[:1], torch.tensor([[400], [GRAPH.test[0]]])))


def test_the_rare_class_is_attacked_by_default_and_measured_rightly(victim, result):
    # Its gate puts the rare class first.
    aimed, overall = result.runs[:2]
    assert (overall.at_rare_class, aimed.at_rare_class, result.rare_class) == (False, True, 1)
    assert aimed.verdict.recall[1] < min(overall.verdict.recall[1], result.clean.recall[1]) - 0.3
    logits, truth = scores(victim, aimed.injection.apply(GRAPH)), GRAPH.y[GRAPH.test]
    assert aimed.verdict.recall == pytest.approx(recall_score(truth, logits.argmax(1), average=None))
    assert aimed.verdict.roc_auc == pytest.approx(roc_auc_score(truth, logits[:, 1] - logits[:, 0]))
    assert aimed.verdict.pr_auc == pytest.approx(average_precision_score(truth, logits[:, 1] - logits[:, 0]))


def test_the_rare_class_run_sees_no_targets_label_under_transfer(victim):
    seen = []

    def spy(problem, rng):
        seen.append(problem.graph.labelled(np.arange(400)))
        return Injection.empty(GRAPH)

    gatecrash.audit(victim, GRAPH, goal=Goal(split="val"), access="transfer", attacks=[spy])
    assert [known.tolist() for known in seen] == [GRAPH.train.tolist()] * 2


def test_a_gate_fails_on_the_worst_injection_though_it_is_not_the_strongest(victim, result):
    strongest, worst = result.strongest.verdict.recall[1], result.worst_for_rare_class.verdict.recall[1]
    assert worst < strongest
    assert result.gates[1].worst == worst
    outcomes = [gatecrash.replay(result, graph=GRAPH, min_recall={"banned": x}).passed for x in (strongest, worst)]
    assert outcomes == [False, True]


def test_a_gate_with_nothing_to_measure_is_refused(victim):
    with pytest.raises(InputError, match="No target is of class 'normal'"):
        gatecrash.audit(victim, GRAPH, goal=Goal(of_class="banned"), min_recall={"normal": 0.5})


def test_the_curve_falls_from_the_clean_figure_to_the_headline(result):
    overall, rare = (finding.curve for finding in result.findings)
    accuracies, recalls = [point.accuracy for point in overall], [point.recall[1] for point in rare]
    assert [point.nodes for point in overall] == [0, 1, 2, 4, 6, 8]
    assert (accuracies[0], accuracies[-1]) == (result.clean_accuracy, result.robust_accuracy)
    assert recalls[-1] == result.worst_for_rare_class.verdict.recall[1]
    assert (accuracies, recalls) == (sorted(accuracies, reverse=True), sorted(recalls, reverse=True))
    # The most useful half of the fake nodes does more than half of the damage.
    assert accuracies[3] < (accuracies[0] + accuracies[-1]) / 2


def test_a_part_that_beats_its_injection_becomes_the_headline(victim, result):
    """The second fake node undoes the first one's work."""
    rows = result.worst_for_rare_class.injection.features
    banned = GRAPH.test[GRAPH.y[GRAPH.test] == 1]
    edges = torch.from_numpy(np.stack([np.repeat([400, 401], len(banned)), np.tile(banned, 2)]))
    harmful = torch.where(rows[0] > GRAPH.x.mean(0), GRAPH.x.max(), GRAPH.x.min())
    undone = Injection(torch.stack([harmful, GRAPH.x.max() + GRAPH.x.min() - harmful]), edges)
    threat, attacks = Threat(2, 2 * len(banned), features="box"), {"undone": lambda problem, rng: undone}
    found = gatecrash.audit(victim, GRAPH, threat, goal=Goal(banned), access="white-box", attacks=attacks)
    assert (found.strongest.attack, found.injection.num_nodes) == ("undone (part)", 1)
    assert found.robust_accuracy < found.runs[0].accuracy


@pytest.mark.parametrize("labelled", [GRAPH.train, GRAPH.train[:0]], ids=["some labels", "no labels"])
def test_unlabelled_targets_are_attacked_and_their_changes_counted(victim, labelled, tmp_path):
    graph = replace(GRAPH.with_labels_of(labelled), class_names=())
    attacks = [*COVERAGE.values(), GradientAttack(steps=3, rho=0.2)]
    found = gatecrash.audit(victim, graph, Threat(8, 24), access="white-box", attacks=attacks)
    before, after = (scores(victim, g).argmax(1) for g in (graph, found.injection.apply(graph)))
    changed = int((before != after).sum())
    assert found.strongest.verdict.changed == changed > 10
    assert math.isnan(found.robust_accuracy)
    found.save(tmp_path)
    assert gatecrash.load_result(tmp_path).to_dict()["robust_accuracy"] is None
    assert f"changed for {changed} of 200 unlabelled targets" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert gatecrash.replay(tmp_path, graph=graph).notes == ("Every saved figure was reproduced.",)
    with pytest.raises(InputError, match="No target has a label"):
        gatecrash.audit(victim, graph, min_accuracy=0.5)


def test_accuracy_counts_only_the_labelled_targets(victim):
    graph = GRAPH.with_labels_of(GRAPH.test[:50])
    judge = Judge(victim, graph, Threat().on(graph), Goal(split="test").on(graph))
    assert judge.clean.accuracy == int((scores(victim, GRAPH).argmax(1) == GRAPH.y[GRAPH.test])[:50].sum()) / 50


def test_a_threat_comes_back_from_its_record_and_replays_on_a_data(victim, tmp_path):
    limits = {"fixed": {"plan": "plus", 0: 2}, "bounds": {"activity": (None, 1)}, "link_targets": False}
    threat = Threat(2, 4, linkable=GRAPH.node_ids[:90], **limits)
    gatecrash.audit(victim, GRAPH, threat, access="white-box", attacks="random").save(tmp_path)
    saved = gatecrash.load_result(tmp_path)
    assert saved.setting.threat.to_threat() == replace(threat, linkable=tuple(range(90)), directed=False)
    assert gatecrash.replay(saved, graph=GRAPH.to_data()).notes == ("Every saved figure was reproduced.",)
