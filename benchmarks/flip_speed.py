"""Single-node attacks on Cora's held-out pairs, under the protocol of `gatecrash reproduce fake-nodes`.

The whole call includes setting up the engine, and one whole-graph pass of the judge for every pair.

    python benchmarks/flip_speed.py
"""

import time
from collections.abc import Iterator
from dataclasses import replace

from common import print_table

import gatecrash
from gatecrash.defences.training import train
from gatecrash.studies.flip_cell import split_pairs


def rows() -> Iterator[list[str]]:
    cora = gatecrash.load("cora")
    cora = replace(cora, x=cora.x / cora.x.sum(1, keepdim=True))
    model = train("gcn", cora, recipe="kipf")
    _, pairs = split_pairs(model, cora, seed=0)
    for attack in ("gradatt", "local-search"):
        started = time.perf_counter()
        flips = gatecrash.flip(
            model, cora, pairs.nodes, pairs.to, attack=attack, threat=gatecrash.Threat(features="zero")
        )
        yield [f"`{attack}`", str(len(flips)), f"{flips.run.seconds:.1f}", f"{time.perf_counter() - started:.1f}"]


if __name__ == "__main__":
    print_table(["Attack", "Pairs", "The attack, s", "The whole call, s"], rows())
