"""The attack that hides from the outlier detector: real rows that it finds ordinary, with a usual number of links."""

from dataclasses import replace

import numpy as np
import torch

from gatecrash.core.graph.graph import UNLABELLED, Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threat.domains import Domain
from gatecrash.core.threat.domains.copies import Copies
from gatecrash.core.threat.injection import Injection
from gatecrash.evaluate.audit.ladder import Ladder
from gatecrash.evaluate.audit.parts import mended, without_fakes
from gatecrash.evaluate.audit.runner import ORDINARY_ROWS
from gatecrash.evaluate.audit.situation import Situation
from gatecrash.metrics.outliers import FALSE_ALARMS, OutlierDetector
from gatecrash.results.run import UNNOTICED, Run
from gatecrash.results.size import Size

ROWS_SCREENED = 1000
ORDINARY_BELOW, USUAL_DEGREE_UP_TO = 0.85, 0.8
"""Quantiles of the real nodes."""
QUERY_SHARE = 0.5
MOST_THINNINGS = 3


def hide(ladder: Ladder, detector: OutlierDetector) -> None:
    """The strongest injection that is caught no more often than real nodes are joins the pool, if there is any."""
    line = next((line for line in ladder.lines if not line.scope.adds_own_links), None)
    runs = ladder.ranked(lambda size: size.nodes > 0 and not size.accounts)
    if line is None or not runs:
        return
    found = [_thinned(runs[0], ladder, detector)]
    is_noticed = found[0] is None or ladder.left(found[0]) > ladder.left(runs[0])
    if is_noticed and (run := _with_ordinary_rows(runs[0], ladder, line, detector)) is not None:
        found.append(_thinned(run, ladder, detector))
    if (best := min(filter(None, found), key=ladder.left, default=None)) is not None:
        ladder.adopt(best)


def _with_ordinary_rows(best: Run, ladder: Ladder, line: Situation, detector: OutlierDetector) -> Run | None:
    graph, budget, rng = ladder.judge.graph, line.scope.budget, stream(0, "ordinary rows")
    if budget.domain.is_fixed or budget.stealth is not None:
        return None
    usual = max(int(np.quantile(graph.degrees, USUAL_DEGREE_UP_TO)), 1)
    size = Size(ladder.ceiling.nodes, min(ladder.ceiling.edges, ladder.ceiling.nodes * usual))
    rows = budget.domain.admitted(graph.rows(np.sort(rng.permutation(graph.num_nodes)[:ROWS_SCREENED])))
    # Each row is tried with links such as the attack makes.
    partners = best.injection.edges.amin(0).numpy()
    fakes = np.arange(len(rows)).repeat(-(-size.edges // size.nodes))
    links = np.stack([graph.num_nodes + fakes, rng.choice(partners[partners < graph.num_nodes], len(fakes))])
    ranks = detector.ranks(Injection(rows, torch.from_numpy(np.unique(links, axis=1))), among=size.nodes)
    if not (is_ordinary := torch.from_numpy(ranks < ORDINARY_BELOW)).any():
        return None
    return ladder.attack(size, line, QUERY_SHARE, rows=_copies_of(rows[is_ordinary], graph), name=ORDINARY_ROWS)


def _copies_of(rows: torch.Tensor, graph: Graph) -> Domain:
    return Copies.of(Graph(rows, graph.edge_index[:, :0], torch.full((len(rows),), UNLABELLED)))


def _thinned(run: Run, ladder: Ladder, detector: OutlierDetector) -> Run | None:
    """The detector is fitted again after each thinning, since the others may then stand out."""
    injection, graph = run.injection, ladder.judge.graph
    for _ in range(MOST_THINNINGS + 1):
        if not injection.num_nodes:
            break
        ranks = detector.ranks(injection)
        if (is_caught := ranks > 1 - FALSE_ALARMS).mean() <= FALSE_ALARMS:
            return replace(ladder.judged.changed(run, injection, UNNOTICED), settings={}, queries=None)
        injection = mended(without_fakes(injection, is_caught, graph), graph, ladder.judge.budget)
    return None
