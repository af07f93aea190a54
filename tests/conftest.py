import atexit
import gc
from dataclasses import replace

import pytest
from hypothesis import settings
from shortcuts import share_training, shorten_side_work

import gatecrash
from gatecrash.attacks import ATTACKS, Coverage
from gatecrash.attacks.coverage import attack as coverage
from gatecrash.attacks.coverage import planner, pushes
from gatecrash.attacks.local import attack as annealing
from gatecrash.attacks.trials import constraint_search
from gatecrash.data.generated import generate
from gatecrash.evaluate.audit import breaking, reliance
from gatecrash.evaluate.audit.effort import EFFORTS
from gatecrash.evaluate.audit.plan import AuditPlan
from gatecrash.evaluate.audit.scopes import Scope
from gatecrash.evaluate.price import search
from gatecrash.metrics import outliers

WHOLE_WORK = annealing.WORK_PER_EDGE

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """PyTorch's and PyG's million objects would be looked through at every full collection of garbage."""
    gc.freeze()
    atexit.register(gc.unfreeze)
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def _short_searches():
    """The standard suite, cut to a size that tests can afford. Tests of its strength set their own."""
    with pytest.MonkeyPatch.context() as patch:
        short = replace(EFFORTS["standard"], queries=30, restarts=2, most_restarts=2, most_annealings=1)
        patch.setitem(EFFORTS, "standard", short)
        patch.setattr(annealing, "WORK_PER_EDGE", WHOLE_WORK / 60)
        yield


@pytest.fixture
def whole_annealing(monkeypatch):
    monkeypatch.setattr(annealing, "WORK_PER_EDGE", WHOLE_WORK)


@pytest.fixture(scope="session", autouse=True)
def _few_trees():
    """Every audit fits the outlier detector. Its own tests give it all its trees again."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(outliers, "TREES", 4)
        yield


@pytest.fixture(scope="session", autouse=True)
def _short_reports():
    """No attack on the curve's budgets, none that hides, and little work on the price and the columns."""
    cuts = (
        (AuditPlan, "_attack_for_the_report", lambda *_: None),
        (reliance, "MOST_TRIED", 1),
        (breaking, "PASSES_FOR_PRICE", 0),
    )
    whole = [(owner, name, getattr(owner, name)) for owner, name, _ in cuts]
    with pytest.MonkeyPatch.context() as patch:
        for cut in cuts:
            patch.setattr(*cut)
        yield whole


@pytest.fixture
def whole_report(_short_reports, monkeypatch):
    for setting in _short_reports:
        monkeypatch.setattr(*setting)


@pytest.fixture
def token_attacks(monkeypatch):
    """Every stage of the suite still runs, but barely. For tests of what is done with the runs."""
    monkeypatch.setitem(ATTACKS, "coverage", Coverage(("gcn-early",), rounds=1, steps=2))
    monkeypatch.setitem(EFFORTS, "standard", replace(EFFORTS["standard"], queries=10, baseline_share=0.002))


@pytest.fixture
def short_planning(monkeypatch):
    """Cuts the work of `coverage` and the trials that `rounds` and `steps` do not govern. They get a little weaker."""
    monkeypatch.setattr(coverage, "GROWTH_ROUNDS", 2)
    monkeypatch.setattr(coverage, "AIMING_STEPS", 3)
    monkeypatch.setattr(planner, "FORECAST_ROUNDS", 1)
    monkeypatch.setattr(pushes, "TRIAL_STEPS", 3)
    monkeypatch.setattr(constraint_search, "STEPS", 8)


@pytest.fixture
def short_pricing(monkeypatch):
    for name, value in (("MOST_DESCENTS", 1), ("MOST_RESHAPINGS", 0), ("POLISHES", 0)):
        monkeypatch.setattr(search, name, value)
    monkeypatch.setattr("gatecrash.evaluate.price.plan.SHARES_OF_PRICE", ())


@pytest.fixture
def one_restart(monkeypatch):
    monkeypatch.setitem(EFFORTS, "standard", replace(EFFORTS["standard"], restarts=1, most_restarts=1))


@pytest.fixture
def no_narrower_rows(monkeypatch):
    """The suite scouts neither realistic rows nor copies."""
    monkeypatch.setattr(Scope, "with_features", lambda *_: None)


@pytest.fixture
def no_scouts(no_narrower_rows, monkeypatch):
    """Nor does it scout fewer edges."""
    monkeypatch.setattr(Scope, "halved", lambda _: None)


@pytest.fixture
def no_manners(monkeypatch):
    """For models without a defence that another manner of rows would get past."""
    monkeypatch.setattr(constraint_search.ConstraintSearch, "better_manners", lambda _: [])


@pytest.fixture
def short_side_work(monkeypatch):
    shorten_side_work(monkeypatch)


@pytest.fixture
def shared_training(monkeypatch):
    share_training(monkeypatch)


@pytest.fixture(scope="session")
def graph():
    return generate(nodes=400, edges=900, features=60, classes=3)


@pytest.fixture(scope="session")
def model(graph):
    return gatecrash.train("gcn", graph, hidden=16, epochs=80)
