"""What a search sees of a state, and the state that serves any engine."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.base import Engine
from gatecrash.engine.state.edits import Edits, Moved

MOST_VALUES, MOST_EDGES = 2**27, 2**23
WORK_PER_PASS, WORK_PER_EDGE = 3e6, 300


def holds_a_state(graph: Graph) -> bool:
    """A state, and a search on it, keep something for every node."""
    return graph.num_listed <= MOST_EDGES and graph.num_nodes * graph.num_features <= MOST_VALUES


class State:
    """`scores` are the targets' logits under `injection`. This one scores a whole injection for each edit.

    `work` counts what was computed, in about the time that it took. It never reads a clock, so that seeds repeat.
    """

    def __init__(self, engine: Engine, injection: Injection) -> None:
        self.engine, self.graph, self.targets = engine, engine.graph, engine.targets
        self.injection, self.work, self.tried = injection.on(engine.graph), 0.0, 0
        self.scores = self._opened()

    def try_apart(self, edits: Edits) -> Moved:
        """What each edit would do by itself."""
        self.tried += edits.count
        return self._moved_apart(edits)

    def _moved_apart(self, edits: Edits) -> Moved:
        moved = [self._moved_by(edits.as_one([edit])) for edit in range(edits.count)]
        edit = np.arange(edits.count).repeat([len(each.edit) for each in moved])
        targets = np.concatenate([edit[:0], *(each.target for each in moved)])
        return Moved(edit, targets, torch.cat([self.scores[:0], *(each.scores for each in moved)]))

    def commit(self, edit: Edits, keep: Callable[[Moved], bool] = lambda _: True) -> bool:
        """Makes one edit, however large, unless `keep` turns down what it does."""
        if is_kept := keep(moved := self._moved_by(edit)):
            self._take(edit, moved)
        return is_kept

    def _opened(self) -> Tensor:
        return self.engine.scores(self.injection)

    def _take(self, edit: Edits, moved: Moved) -> None:
        self.injection = edit.applied(self.injection, self.graph)
        self.scores = self.scores.index_copy(0, torch.from_numpy(moved.target), moved.scores)

    def _moved_by(self, edit: Edits) -> Moved:
        scores = self.engine.scores(edit.applied(self.injection, self.graph))
        self.work += WORK_PER_PASS + WORK_PER_EDGE * self.graph.num_listed + self.graph.x.numel()
        (target,) = (scores != self.scores).any(1).numpy().nonzero()
        return Moved(np.zeros_like(target), target, scores[target])
