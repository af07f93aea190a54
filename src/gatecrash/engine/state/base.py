"""What a search sees of a state, and the state that serves any engine."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.threat.injection import Injection
from gatecrash.engine.base import Engine
from gatecrash.engine.state.edits import Edits, Moved


class State:
    """`scores` are the targets' logits under `injection`. This one scores a whole injection for each edit.

    `work` counts what was computed, in about the time that it took. It never reads a clock, so that seeds repeat.
    """

    def __init__(self, engine: Engine, injection: Injection) -> None:
        self._engine, self.graph, self.targets = engine, engine.graph, engine.targets
        self.injection, self.work = injection.on(engine.graph), 0.0
        self.scores = self._opened()

    def try_apart(self, edits: Edits) -> Moved:
        """What each edit would do by itself."""
        moved = [self._moved_by(edits.as_one([edit])) for edit in range(edits.count)]
        edit = np.arange(edits.count).repeat([len(each.edit) for each in moved])
        return Moved(edit, np.concatenate([each.target for each in moved]), torch.cat([each.scores for each in moved]))

    def commit(self, edit: Edits, keep: Callable[[Moved], bool] = lambda _: True) -> bool:
        """Makes one edit, however large, unless `keep` turns down what it does."""
        if is_kept := keep(moved := self._moved_by(edit)):
            self._take(edit, moved)
        return is_kept

    def _opened(self) -> Tensor:
        return self._engine.scores(self.injection)

    def _take(self, edit: Edits, moved: Moved) -> None:
        self.injection = edit.applied(self.injection, self.graph)
        self.scores = self.scores.index_copy(0, torch.from_numpy(moved.target), moved.scores)

    def _moved_by(self, edit: Edits) -> Moved:
        scores = self._engine.scores(edit.applied(self.injection, self.graph))
        self.work += self.graph.num_listed * scores.shape[1] + self.graph.x.numel()
        (target,) = (scores != self.scores).any(1).numpy().nonzero()
        return Moved(np.zeros_like(target), target, scores[target])
