"""How many single link edits a state scores in a second, beside whole injections on the same traced engine.

An edit gives one link of the injection another partner, at or next to a target. Weights are random, but for the trees.

    python benchmarks/edits.py
"""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
import typed_users
import users
from common import median_ms, print_table
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import GAT, GCN, GraphSAGE

import gatecrash
from gatecrash.attacks.local.freedoms import Freedoms, Tally, with_every_fake
from gatecrash.attacks.local.moves import repartner
from gatecrash.attacks.local.round import Round
from gatecrash.core.graph.from_pyg import as_graph
from gatecrash.engine import build_engine
from gatecrash.engine.state.edits import links_of
from gatecrash.engine.state.traced import TracedState

LOTS = (100, 2000)
"""Edits in a pass. The faster counts: far-reaching edits overflow the processor's cache in large lots."""


def cells() -> Iterator[tuple[str, nn.Module, gatecrash.Graph, gatecrash.Threat]]:
    torch.manual_seed(0)
    cora, tolokers = gatecrash.load("cora"), users.sample("tolokers")
    whole = gatecrash.load(Path(os.environ["GATECRASH_DATA"], "tolokers.npz")).to_data()
    even = whole.subgraph(torch.randperm(whole.num_nodes)[:2500].sort().values)
    even = Data(even.x, even.edge_index, y=even.y, test_mask=(even.y == 1) & (torch.rand(even.num_nodes) < 0.5))
    for name, graph, threat in (
        ("Cora", cora, gatecrash.Threat(200, 500)),
        ("Tolokers, even sample", as_graph(even), gatecrash.Threat(10, 100)),
        ("Tolokers, dense sample", as_graph(tolokers), gatecrash.Threat(10, 100)),
    ):
        sizes = graph.num_features, 32, 2, graph.num_classes
        yield f"{name}, GCN", GCN(*sizes), graph, threat
        yield f"{name}, GraphSAGE with max", GraphSAGE(*sizes, aggr="max"), graph, threat
        yield f"{name}, GAT", GAT(*sizes), graph, threat
    yield "Tolokers, dense sample, trees", users.pipeline(tolokers), graph, threat
    imdb = typed_users.graph("imdb")
    yield "IMDB, typed GraphSAGE", typed_users.sage(imdb.to_data(), imdb.num_classes, 32), imdb, gatecrash.Threat()


def row(name: str, model: nn.Module, graph: gatecrash.Graph, threat: gatecrash.Threat) -> list[str]:
    access = "transfer" if isinstance(model, gatecrash.Pipeline) else "white-box"
    start = gatecrash.audit(model.eval(), graph, threat, access=access, attacks="random", rare_class=False).runs[0]
    engine, budget = build_engine(model, graph, graph.test, "traced"), threat.on(graph)
    state = TracedState(engine, begun := with_every_fake(start.injection, graph, budget))
    tally, every = Tally(Freedoms.of(graph, budget, begun, None), links_of(begun, graph)), np.ones(len(graph.test))
    now = Round(state, tally, every, np.empty((4, 0)), np.zeros(begun.num_edges), np.random.default_rng(0))
    lots = [repartner(Round.near, now, count) for count in LOTS]
    edited = lots[0].as_one([0]).applied(begun, graph)
    steps = [partial(state.try_apart, edits) for edits in lots]
    *apart, whole = median_ms(*steps, lambda: engine.scores(edited), turns=3, seconds=0.3)
    rate = max(1000 * edits.count / taken for edits, taken in zip(lots, apart, strict=True))
    return [name, f"{rate:,.0f}", f"{1000 / whole:,.0f}", f"{rate * whole / 1000:,.0f}"]


if __name__ == "__main__":
    headers = ["Model", "Edits a second", "Whole injections a second", "Times faster"]
    print_table(headers, (row(*cell) for cell in cells()))
