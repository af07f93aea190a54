"""These run on CUDA if there is a GPU. `test_simulated.py` runs them on a simulated one."""

import copy
import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import (
    OTHER_LAYERS,
    PYG_MODELS,
    Pooling,
    UserStyle,
    awkward_graph,
    builtin,
    random_injection,
    randomised,
    weighted,
    weighted_layers,
)
from torch.nn.functional import normalize, one_hot

import gatecrash
from gatecrash import Graph, Threat
from gatecrash.attacks import ATTACKS, Coverage, GradientAttack, QueryAttack, Speit, Tdgia
from gatecrash.attacks.access.problem import WhiteBox
from gatecrash.attacks.access.surrogates import SURROGATES, Surrogate
from gatecrash.attacks.steps import descend
from gatecrash.core.runtime import devices
from gatecrash.core.threat.domains import DOMAINS
from gatecrash.engine import build_engine
from gatecrash.engine.state.edits import Edits
from gatecrash.engine.state.traced import TracedState
from gatecrash.models.adapter.classifier import as_classifier
from gatecrash.models.chunks import known_layers
from gatecrash.models.training import batches, imitation
from gatecrash.models.training.fitting import Recipe
from gatecrash.models.zoo.builtin import LAYERS

IS_SIMULATED = "GATECRASH_SIMULATED_GPU" in os.environ
if IS_SIMULATED:
    import simulated_gpu

pytestmark = pytest.mark.skipif(not (IS_SIMULATED or torch.cuda.is_available()), reason="there is no GPU")
counts_traffic = pytest.mark.skipif(not IS_SIMULATED, reason="only the simulated GPU counts its traffic")

GRAPH = replace(awkward_graph(0), train=np.arange(20), val=np.arange(20, 30), test=np.arange(30, 60))
THREAT = Threat(nodes=4, edges=4)
MODELS = {
    **{kind: (lambda kind=kind: builtin(kind)) for kind in LAYERS},
    **OTHER_LAYERS,
    **PYG_MODELS,
    "skips": UserStyle,
    "edge weights": weighted_layers,
    "pooling": Pooling,
}
STEPPED = {
    "pgd": lambda steps: GradientAttack(steps=steps),
    "r-nia": lambda steps: replace(ATTACKS["r-nia"], steps=steps),
    "cosine and hao": lambda steps: GradientAttack("none", 0.1, cosine="features", homophily=1.0, steps=steps),
    "speit": lambda steps: Speit(steps=steps),
    "tdgia": lambda steps: Tdgia(batches=2, steps=steps),
    "coverage": lambda steps: Coverage(("gcn",), rounds=0, steps=steps),
}


@pytest.fixture
def gpu(monkeypatch):
    if not IS_SIMULATED:
        yield torch.device("cuda", torch.cuda.current_device())
        return
    monkeypatch.setattr(devices, "_chosen", lambda name: devices.CPU if name == "cpu" else simulated_gpu.DEVICE)
    # Simulated tensors are a subclass, which would be taken for a sparse matrix.
    monkeypatch.setattr(known_layers, "is_edge_list", lambda edges: isinstance(edges, torch.Tensor))
    with simulated_gpu.Simulation():
        yield simulated_gpu.DEVICE


def traffic_of(work):
    simulated_gpu.traffic.clear()
    work()
    return +simulated_gpu.traffic


@counts_traffic
def test_the_simulation_is_as_strict_as_cuda(gpu):
    there = torch.ones(3).to(gpu)
    for mistake in (lambda: there + torch.ones(3), lambda: there.index_select(0, torch.arange(2)), there.numpy):
        with pytest.raises((RuntimeError, TypeError)):
            mistake()
    for wait in (there.cpu, there.nonzero, lambda: float(there.sum()), lambda: there[there > 0]):
        assert traffic_of(wait) == {"to host": 1}
    assert traffic_of(lambda: there[torch.arange(2)]) == {"to device": 1}


@pytest.mark.parametrize(
    ("name", "way"),
    [(name, None) for name in MODELS]
    + [
        ("gat", "subgraph"),
        ("edge weights", "subgraph"),
        ("edge weights", "whole-graph"),
    ],
)
def test_logits_and_gradients_match_and_a_second_step_moves_nothing(gpu, name, way):
    graph = weighted(GRAPH) if name == "edge weights" else GRAPH
    injection = random_injection(graph, 0, fakes=3, edges=8)
    engine = build_engine(randomised(MODELS[name], 0), graph, graph.test, way)
    wired, rows = engine.wire(injection), injection.features.to(gpu)

    def step(rows):
        return wired.gradient(rows, lambda scores: scores.sin().sum())

    torch.testing.assert_close(step(rows), step(injection.features), check_device=False)
    torch.testing.assert_close(wired.scores(rows), wired.scores(injection.features))
    with devices.using_device("cuda"):
        assert engine.device == gpu
    if IS_SIMULATED:
        moved = traffic_of(lambda: step(rows))
        # A soft median's own forward pass sorts its edge lists on the host.
        assert not moved["to device"] or name == "soft-median"
        # In the other ways PyG's own layers run, and wait for the number of self-loops.
        assert not moved["to host"] or engine.way != "traced"


@pytest.mark.parametrize("name", ["gcn", "gat", "gnnguard", "edge weights"])
def test_a_state_scores_and_commits_edits_there(gpu, name):
    graph = weighted(GRAPH) if name == "edge weights" else GRAPH
    engine, start = (
        build_engine(randomised(MODELS[name], 0), graph, graph.test, "traced"),
        random_injection(graph, 0, 3, 8),
    )
    edits = Edits.of(3, [[0], [2]], [[1], [60], [31], [0], [0]], [[2], [1]], start.features[:1])

    def answers(device):
        with devices.using_device(device):
            state = TracedState(engine, start)
            moved = state.try_apart(edits)
            state.commit(edits.as_one([0, 1, 2]))
            return moved, state.scores

    torch.testing.assert_close(answers("cuda"), answers("cpu"))
    assert not IS_SIMULATED or traffic_of(lambda: answers("cuda"))["to device"] > 20


def test_a_model_that_only_runs_on_the_cpu_is_attacked_there(gpu):
    class Anchored(UserStyle):
        def forward(self, x, edge_index):
            return super().forward(x * torch.ones(x.shape[1]), edge_index)

    model = randomised(Anchored, 0)
    here, there = (
        gatecrash.audit(model, GRAPH, THREAT, access="white-box", attacks=STEPPED["pgd"](3), device=device).runs[0]
        for device in ("cpu", "auto")
    )
    assert there.injection.features.equal(here.injection.features)


@pytest.mark.parametrize("kind", ["table", "proportions", "normalised binary"])
def test_every_domain_projects_alike_without_waiting(gpu, kind):
    torch.manual_seed(0)
    words = (torch.rand(40, 12) < 0.3).double()
    x = {
        "table": torch.cat([torch.randn(40, 2), one_hot(torch.arange(40) % 3), words], 1),
        "proportions": normalize(words * torch.rand(40, 12), p=1),
        "normalised binary": normalize(words, p=1),
    }[kind]
    domain = DOMAINS["realistic"](Graph(x, torch.empty(2, 0, dtype=torch.long), torch.zeros(40, dtype=torch.long)))
    start, goal = domain.clamp_(torch.rand_like(x[:5])), torch.rand_like(x[:5])

    def tuned(device, steps=4):
        aim = goal.to(device)

        def objective(_, rows):
            return (rows - aim).square().sum(), rows - aim

        return descend(domain, start.to(device), objective, torch.sign, [0.3] * steps, momentum=0.5, keep_best=True)

    torch.testing.assert_close(tuned(gpu).cpu(), tuned("cpu"))
    if IS_SIMULATED:
        assert traffic_of(lambda: tuned(gpu, 2)) == traffic_of(lambda: tuned(gpu, 4))


@counts_traffic
@pytest.mark.parametrize("name", STEPPED)
@pytest.mark.usefixtures("short_planning")
def test_more_feature_steps_move_nothing_more(gpu, name):
    graph = replace(GRAPH, y=GRAPH.y.clamp(max=1), class_names=("a", "b"))
    model = as_classifier(gatecrash.train("sage", graph, hidden=4, epochs=1, device="cpu"), graph, threshold=0.3)

    def attack(steps):
        problem = WhiteBox(model, graph, THREAT.on(graph), gatecrash.Goal().on(graph), seed=0)
        with devices.using_device("cuda"):
            assert problem.engines([])[0].device == gpu
            return traffic_of(lambda: STEPPED[name](steps)(problem, np.random.default_rng(0)))

    few = attack(2)
    assert few["to device"]
    assert few == attack(3)


@pytest.mark.usefixtures("short_planning")
def test_audit_matches_from_a_model_and_data_on_the_gpu(gpu, monkeypatch):
    monkeypatch.setitem(SURROGATES, "gcn", Surrogate("gcn", Recipe(epochs=2)))
    model, attacks = randomised(MODELS["gcn"], 0), {name: make(2) for name, make in STEPPED.items()}
    here = gatecrash.audit(model, GRAPH, THREAT, attacks=attacks, device="cpu")
    given = copy.deepcopy(model).to(gpu)
    there = gatecrash.audit(given, GRAPH.to_data().to(gpu), THREAT, attacks=attacks)
    assert next(given.parameters()).device == gpu
    assert len(there.runs) >= 2 * len(attacks)
    for ours, theirs in zip(here.runs, there.runs, strict=True):
        assert theirs.injection.edges.equal(ours.injection.edges)
        torch.testing.assert_close(theirs.injection.features, ours.injection.features)


def test_stealth_matches(gpu):
    model, threat = randomised(MODELS["gcn"], 0), replace(THREAT, stealth=True)
    here, there = (
        gatecrash.audit(model, GRAPH, threat, access="white-box", attacks=Speit(steps=3), device=device).runs[0]
        for device in ("cpu", "cuda")
    )
    torch.testing.assert_close(there.injection.features, here.injection.features)


@pytest.mark.usefixtures("short_planning")
def test_query_access_matches(gpu, monkeypatch):
    monkeypatch.setitem(SURROGATES, "gcn", Surrogate("gcn", Recipe(epochs=2)))
    monkeypatch.setattr(imitation, "RECIPE", Recipe(epochs=2))
    model, attack = randomised(MODELS["gcn"], 0), QueryAttack(6, STEPPED["coverage"](2))
    here, there = (
        gatecrash.audit(model, GRAPH, THREAT, access="query", attacks=attack, device=device).runs[0].injection
        for device in ("cpu", "cuda")
    )
    torch.testing.assert_close(there.features, here.features)


@pytest.mark.parametrize(
    ("kind", "how"),
    [(kind, "whole") for kind in LAYERS]
    + [("gcn", "kipf"), ("gcn", "adversarial"), ("sage", "sparse"), ("gat", "sampled")],
)
def test_training_matches(gpu, monkeypatch, kind, how):
    graph = replace(GRAPH, x=(GRAPH.x > 1.5).double() if how == "sparse" else 9 * GRAPH.x)
    if how == "sampled":
        monkeypatch.setattr(batches, "MOST_FULL_BATCH_NODES", 0)
    options = {"kipf": {"recipe": "kipf"}, "adversarial": {"adversarial": True}}.get(how, {})
    here, there = (gatecrash.train(kind, graph, hidden=8, epochs=2, device=d, **options) for d in ("cpu", "cuda"))
    torch.testing.assert_close(there.state_dict(), here.state_dict(), atol=1e-5, rtol=1e-5)


@counts_traffic
@pytest.mark.parametrize("kind", ["gcn", "gat"])
def test_more_training_steps_copy_nothing_more_to_the_host(gpu, kind):
    graph = replace(GRAPH, val=GRAPH.val[:0])
    few, more = (traffic_of(lambda n=n: gatecrash.train(kind, graph, hidden=8, epochs=n)) for n in (1, 3))
    assert few["to host"] == more["to host"] > 0
