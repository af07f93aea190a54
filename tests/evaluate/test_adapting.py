"""The default audit against models that hide their gradients or filter their edges."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.utils import scatter

import gatecrash
from gatecrash import Goal, Threat
from gatecrash.attacks import ATTACKS, QUERY_ATTACKS, Coverage, Manner, QueryAttack, Random
from gatecrash.attacks.access.problem import Transfer, WhiteBox
from gatecrash.attacks.constraints.likeness import HomophilyConstraint, homophily_levels, real_links
from gatecrash.attacks.flip import LocalSearch
from gatecrash.attacks.query.direct import Direct
from gatecrash.attacks.trials import GradientCheck, Trial
from gatecrash.evaluate.audit.effort import EFFORTS
from gatecrash.evaluate.audit.plan import AuditPlan
from gatecrash.evaluate.audit.scopes import Scope
from gatecrash.models.adapter.classifier import as_classifier
from gatecrash.report import repeat, words

THREAT = Threat(20, 60, features="box")
COVERAGE = Coverage(("gcn",), rounds=2, steps=8)

pytestmark = pytest.mark.usefixtures("short_planning")


@pytest.fixture(scope="module", autouse=True)
def quick_attacks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(ATTACKS, "coverage", COVERAGE)
        patch.setitem(QUERY_ATTACKS, "query", QueryAttack(10, COVERAGE))
        for name in ("pgd", "r-nia"):
            patch.setitem(ATTACKS, name, replace(ATTACKS[name], steps=15, step_size=0.1))
        yield


@pytest.fixture(scope="module")
def bare(graph, model):
    """Made before any test shortens the planning, so that masked models are held to the full attack."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Scope, "with_features", lambda *_: None)
        patch.setattr(Scope, "halved", lambda _: None)
        return gatecrash.audit(model, graph, THREAT, access="white-box")


class Masked(nn.Module):
    """The model's own outputs, with its gradient multiplied by a factor."""

    def __init__(self, model, factor):
        super().__init__()
        self.model, self.factor = model, factor

    def forward(self, x, edge_index):
        return self.model(x.detach() + self.factor * (x - x.detach()), edge_index)


class Filtered(nn.Module):
    def __init__(self, model, threshold):
        super().__init__()
        self.model, self.threshold = model, threshold

    def forward(self, x, edge_index):
        return self.model(x, edge_index[:, torch.cosine_similarity(*x[edge_index].detach()) >= self.threshold])


class Discounting(nn.Module):
    """Adds the neighbours' logits, with weights that fall to zero as they get further from a node's own."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x, edge_index):
        (senders, receivers), own = edge_index, self.model(x, edge_index[:, :0])
        weights = (1 - (own[senders] - own[receivers]).detach().norm(dim=1, keepdim=True) / 6).relu()
        return own + 4 * scatter(weights * own[senders], receivers, dim_size=len(x))


@pytest.mark.parametrize(("factor", "why"), [(0.0, "they are zero"), (-1.0, "they point the wrong way")])
@pytest.mark.usefixtures("one_restart", "shared_training", "no_scouts")
def test_useless_gradients_hide_nothing_and_are_reported(graph, model, bare, factor, why, monkeypatch):
    monkeypatch.setitem(EFFORTS, "standard", replace(EFFORTS["standard"], queries=10))
    masked = gatecrash.audit(Masked(model, factor).eval(), graph, THREAT, access="white-box")
    assert bare.robust_accuracy < bare.clean_accuracy - 0.3
    assert masked.robust_accuracy < bare.robust_accuracy + 0.05
    assert f"gradients were useless: {why}" in " ".join(words.details(masked))
    assert masked.runs[0].attack == "query"
    assert all(run.queries for run in masked.runs)
    assert not any("gradients" in note for note in bare.notes)


@pytest.mark.usefixtures("one_restart")
def test_a_model_that_ignores_the_graph_is_not_accused_of_masking(graph):
    result = gatecrash.audit(gatecrash.train("mlp", graph, hidden=8, epochs=20), graph, THREAT, access="white-box")
    assert result.robust_accuracy == result.clean_accuracy
    assert not result.notes


@pytest.mark.usefixtures("one_restart", "no_scouts", "no_manners", "shared_training")
def test_an_outlier_in_the_features_is_not_taken_for_masking(graph, model):
    x = graph.x.clone()
    x[0, 0] = 1e6
    stretched, threat = replace(graph, x=x), Threat(5, 15)
    result = gatecrash.audit(model, stretched, threat, access="white-box")
    assert {"coverage", "query"} <= {run.attack for run in result.runs}
    assert [note for note in result.notes if "gradients" in note] == [
        "Outliers stretch the features' range past where gradients hold, so queries were used too."
    ]
    masked = as_classifier(Masked(model, -1.0).eval(), stretched)
    problem = WhiteBox(masked, stretched, threat.on(stretched), Goal().on(graph), 0)
    assert GradientCheck(Trial(problem, np.random.default_rng(0))).verdict() == "misleading"


@pytest.mark.usefixtures("one_restart", "no_scouts", "no_manners", "shared_training")
def test_transfer_beating_white_box_turns_the_audit_to_queries(graph, model):
    only_some_columns = torch.zeros(graph.num_features).index_fill(0, torch.arange(3), 1)
    result = gatecrash.audit(Masked(model, only_some_columns).eval(), graph, THREAT)
    assert "an attack without them did more harm" in " ".join(result.notes)
    by_queries = next(run for run in result.runs if (run.attack, run.access) == ("query", "white-box"))
    assert by_queries.accuracy == min(run.accuracy for run in result.runs[: result.runs.index(by_queries) + 1])
    assert result.strongest.access == "white-box"


@pytest.mark.parametrize("access", ["white-box", "transfer", "query"])
@pytest.mark.usefixtures("one_restart", "no_scouts", "shared_training")
def test_a_filter_on_similarity_is_got_past(graph, model, access, monkeypatch):
    monkeypatch.setitem(EFFORTS, "standard", replace(EFFORTS["standard"], baseline_share=0))
    victim, threat = Filtered(model, homophily_levels(graph)[-2]).eval(), Threat(30, 40)
    plain = gatecrash.audit(victim, graph, threat, access=access, attacks=["coverage", "pgd"])
    adapted = gatecrash.audit(victim, graph, threat, access=access)
    assert adapted.robust_accuracy < plain.robust_accuracy - 0.03
    assert "attacks=" in repeat.python(plain)
    assert "attacks=" not in repeat.python(adapted)


@pytest.mark.usefixtures("one_restart", "no_scouts", "no_manners")
def test_an_edge_for_every_target_brings_in_afgsm_where_some_still_stand(graph, model):
    few = Goal(graph.test[:60])
    names = [
        [run.attack for run in gatecrash.audit(model, graph, Threat(1, edges), goal=few, access="white-box").runs]
        for edges in (59, 60)
    ]
    assert ["afgsm (refined)" in found for found in names] == [False, True]


def test_flip_gets_past_a_filter_too(graph, model):
    victim = Filtered(model, homophily_levels(graph)[-2]).eval()
    correct = victim(graph.x, graph.edge_index).argmax(1) == graph.y
    flips = gatecrash.flip(
        victim,
        graph,
        graph.test[correct[graph.test]][:4],
        threat=Threat(1, 1, features="box"),
        attack=LocalSearch(restarts=0),
    )
    assert flips.success_rate >= 0.75


@pytest.mark.usefixtures("one_restart", "no_scouts")
def test_rows_that_a_median_ignores_give_way_to_gentler_ones(graph, monkeypatch):
    monkeypatch.setitem(EFFORTS, "standard", replace(EFFORTS["standard"], queries=10, baseline_share=0))
    victim = gatecrash.train("soft-median", graph, hidden=16, epochs=40)
    wide = replace(graph, x=graph.x.index_put((torch.tensor([0]), torch.tensor([0])), torch.tensor(30.0)))
    result = gatecrash.audit(victim, wide, THREAT, access="white-box")
    assert result.robust_accuracy < result.runs[0].accuracy - 0.03
    assert "resists unusual fake nodes" in " ".join(result.notes)


def test_a_quick_audit_gets_past_a_model_that_discounts_far_rows(graph, model):
    result = gatecrash.audit(Discounting(model).eval(), graph, Threat(30, 60, features="box"), effort="quick")
    plain, direct = result.runs[0], min(run.accuracy for run in result.runs if run.attack.startswith("direct"))
    assert result.clean_accuracy - direct > 1.7 * (result.clean_accuracy - plain.accuracy) > 0


def test_links_move_to_the_targets_that_tuned_rows_nearly_flip(graph, model):
    attacks = {name: Direct(rounds, 8, Manner(copies=True, pace=0.05)) for name, rounds in (("first", 0), ("moved", 6))}
    threat = Threat(30, 60, features="box")
    first, moved = gatecrash.audit(Discounting(model).eval(), graph, threat, access="white-box", attacks=attacks).runs
    assert moved.accuracy < first.accuracy - 0.01


def test_a_quick_audit_gets_past_a_filter_and_spends_no_run_on_a_plain_model(graph, model):
    filtered, plain = (
        gatecrash.audit(victim, graph, Threat(10, 20, features="box"), effort="quick")
        for victim in (Filtered(model, homophily_levels(graph)[-2]).eval(), model)
    )
    assert filtered.runs[1].accuracy < filtered.runs[0].accuracy - 0.03
    assert filtered.runs[1].attack.startswith("coverage (cos")
    assert [run.attack for run in plain.runs] == ["coverage", "search 1", "search 2", "annealing 1"]


@pytest.mark.parametrize("features", ["box", "realistic"])
def test_alike_rows_are_valid_and_reach_their_level(graph, features):
    budget, rng = Threat(20, 20, features=features).on(graph), np.random.default_rng(0)
    injection = Random()(Transfer(graph, budget, Goal().on(graph), 0), rng)
    domain = HomophilyConstraint.of(budget.domain, graph, *real_links(graph, injection), 0.5)
    partners, gain = (
        graph.x[injection.edges[1]],
        torch.from_numpy(rng.standard_normal(injection.features.shape)).float(),
    )
    rows = [domain.project(injection.features, gain) for _ in range(3)][-1]
    assert not any(broken.any() for broken, _ in budget.domain.violations(rows))
    assert torch.cosine_similarity(injection.features, partners).mean() < 0.45
    assert (torch.cosine_similarity(rows, partners) >= 0.5 - 1e-6).float().mean() >= 0.9


def test_models_under_one_plan_share_transferred_injections_but_not_verdicts(graph, model):
    plan = AuditPlan.of(graph, THREAT, None, "transfer", ["pgd"], 0)
    other = gatecrash.train("sage", graph, hidden=8, epochs=20)
    first, second = (plan.run(victim).runs[0] for victim in (model, other))
    assert first.injection is second.injection
    assert second.verdict == gatecrash.audit(other, graph, THREAT, access="transfer", attacks="pgd").runs[0].verdict
    assert first.verdict != second.verdict
