"""The verdict comes first, and a gate passes only once its search is finished."""

import itertools
import time
import traceback
from dataclasses import replace
from types import SimpleNamespace

import pytest

import gatecrash
from gatecrash import InputError, Threat
from gatecrash.core.runtime import deadline
from gatecrash.evaluate.audit import annealing
from gatecrash.evaluate.audit.effort import EFFORTS
from gatecrash.evaluate.audit.situation import Situation
from gatecrash.evaluate.audit.subjects import Subject
from gatecrash.evaluate.journal import journalling
from gatecrash.report import repeat, words

pytestmark = pytest.mark.usefixtures("token_attacks", "short_planning", "no_scouts", "no_manners", "short_side_work")

THREAT, DAY = Threat(4, 30), 86_400


@pytest.fixture
def audit(graph, model, monkeypatch):
    monkeypatch.setitem(EFFORTS, "quick", replace(EFFORTS["quick"], queries=10))
    return lambda **options: gatecrash.audit(model, graph, THREAT, **{"access": "white-box", **options})


@pytest.fixture
def late_when(monkeypatch):
    """A clock that jumps past any deadline once the condition has held."""

    def install(condition):
        is_late = False

        def monotonic():
            nonlocal is_late
            is_late = is_late or condition()
            return time.monotonic() + 2 * DAY * is_late

        monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=monotonic))

    return install


@pytest.mark.parametrize("attacks", [None, "random"])
def test_gated_figures_are_attacked_first(audit, attacks):
    result = audit(attacks=attacks, min_recall={1: 0.0})
    aims = [aim for aim, _ in itertools.groupby(run.aimed_at for run in result.runs)]
    assert aims[0] is not None
    assert aims[1:] == [None]
    assert [search.aimed_at for search in result.convergence] == ([] if attacks else aims[::-1])


def test_fail_fast_stops_at_the_injection_that_breaks_a_gate_and_passes_no_other(audit, graph, tmp_path):
    least = audit(attacks="random").clean_accuracy - 1e-6
    result = audit(min_accuracy=least, min_recall={1: 0.0}, fail_fast=True)
    assert [run.attack for run in result.runs] == ["coverage"]
    assert (result.passed, result.settled, result.doubts) == (False, False, ())
    broken, untried = (words.gate_in_words(gate, result) for gate in result.gates)
    assert "its lowest was" in broken
    assert untried.endswith("its search is unfinished.")
    result.save(tmp_path)
    assert gatecrash.load_result(tmp_path).unfinished == result.unfinished
    assert "as soon as a gate had failed" in (tmp_path / "report.html").read_text()
    assert "gatecrash.replay" in repeat.python(result)
    again = gatecrash.replay(tmp_path, graph=graph, min_accuracy=0.0)
    assert (again.passed, again.unfinished) == (False, result.unfinished)


def test_fail_fast_attacks_no_model_that_fails_without_an_attack(audit, graph, tmp_path):
    result = audit(min_accuracy=1.0, fail_fast=True)
    assert ([run.attack for run in result.runs], result.passed, result.doubts) == (["none"], False, ())
    result.save(tmp_path)
    assert "Mend what fails the gate" in (tmp_path / "report.html").read_text()
    assert not gatecrash.replay(tmp_path, graph=graph).doubts


def test_limits_that_are_not_reached_change_nothing(audit):
    plain, limited = audit(min_accuracy=0.0), audit(min_accuracy=0.0, fail_fast=True, time_limit=DAY)
    assert (limited.passed, limited.unfinished) == (True, ())
    assert [run.injection.pack() for run in limited.runs] == [run.injection.pack() for run in plain.runs]


@pytest.mark.parametrize("place", ["descend", "_scored", "round"])
def test_a_gate_fails_wherever_the_time_runs_out_and_a_resumed_audit_is_whole(audit, late_when, tmp_path, place):
    """In feature steps, in queries and in annealing. Only the last has something to show for its cut run."""
    whole = audit(min_accuracy=0.0)
    late_when(lambda: any(frame.f_code.co_name == place for frame, _ in traceback.walk_stack(None)))
    with journalling(tmp_path / "parts"):
        cut = audit(min_accuracy=0.0, time_limit=DAY)
        resumed = audit(min_accuracy=0.0)
    assert (cut.passed, cut.doubts, len(cut.unfinished), resumed.passed) == (False, (), 1, True)
    assert cut.runs[-1].attack == {"descend": "none", "_scored": "pgd", "round": "coverage"}[place]
    assert [run.injection.pack() for run in resumed.runs] == [run.injection.pack() for run in whole.runs]


@pytest.mark.parametrize("attacks", [None, "random"])
def test_only_the_suite_passes_a_gate_when_the_time_runs_out_on_another_figure(audit, late_when, attacks):
    def is_on_the_goal():
        subjects = (frame.f_locals.get("subject") for frame, _ in traceback.walk_stack(None))
        return any(isinstance(subject, Subject) and subject.name is None for subject in subjects)

    late_when(is_on_the_goal)
    gated = audit(attacks=attacks, min_recall={1: 0.0}, time_limit=DAY)
    assert (gated.passed, len(gated.unfinished)) == (attacks is None, 1)
    assert "stopped at its time limit" in words.headline(gated)
    assert not audit(attacks=attacks, time_limit=DAY).passed


@pytest.mark.parametrize("options", [{"time_limit": each} for each in (0, -1, "5", True)] + [{"fail_fast": True}])
def test_a_limit_that_means_nothing_is_refused(audit, options):
    with pytest.raises(InputError, match=next(iter(options))):
        audit(**options)


def test_a_gate_that_survives_the_quick_search_gets_the_standard_one(audit):
    held = audit(effort="quick", min_accuracy=0.0, access=None)
    names = [(run.attack, run.access) for run in held.runs]
    assert held.passed
    assert {("quick coverage", "white-box"), ("pgd", "white-box"), ("coverage", "transfer")} <= set(names)
    assert len(set(names)) == len(names)
    assert "access=" not in repeat.python(held)
    failed = audit(effort="quick", min_accuracy=held.clean_accuracy - 1e-6)
    assert not {"quick coverage", "pgd"} & {run.attack for run in failed.runs}


@pytest.mark.parametrize(
    ("margin", "gains", "count", "passed"), [(9, 9, 1, True), (3.5, 1, 2, True), (3.5, 9, 2, False)]
)
def test_a_search_that_still_gains_near_a_gate_goes_on_and_may_pass_nothing(
    audit, monkeypatch, margin, gains, count, passed
):
    """Each of so many annealings gains a step, and the gate is so many steps below the first start."""

    def annealed(name, situation, _, runs, __):
        best = min(runs, key=lambda run: run.accuracy)
        gain = step * (int(name.split()[1]) <= gains)
        run = replace(best, attack=name, verdict=replace(best.verdict, accuracy=best.accuracy - gain))
        return situation.runner.pool.adopt(run, situation.subject)

    step = 0.01
    monkeypatch.setattr(annealing, "_annealed", annealed)
    start = min(run.accuracy for run in audit().runs if not run.attack.startswith("annealing"))
    result = audit(min_accuracy=start - margin * step)
    assert sum(run.attack.startswith("annealing") for run in result.runs) == count
    assert (result.passed, bool(result.unfinished)) == (passed, not passed)


@pytest.mark.parametrize(("disagreement", "gradients", "count"), [(0, True, 1), (0.01, True, 2), (0, False, 2)])
def test_a_short_annealing_without_a_gain_ends_the_search_only_on_smooth_ground(
    audit, monkeypatch, disagreement, gradients, count
):
    def annealed(name, situation, _, runs, __):
        return situation.runner.pool.adopt(replace(runs[-1], attack=name), situation.subject)

    monkeypatch.setitem(EFFORTS, "standard", replace(EFFORTS["standard"], most_annealings=4))
    monkeypatch.setattr(annealing, "_annealed", annealed)
    monkeypatch.setattr(Situation, "disagreement", disagreement)
    monkeypatch.setattr(Situation, "follows_gradients", gradients)
    assert sum(run.attack.startswith("annealing") for run in audit().runs) == count
