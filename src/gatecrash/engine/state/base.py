"""What a search sees of a state, and the state that serves any engine."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.threat.injection import Injection
from gatecrash.engine.base import Engine
from gatecrash.engine.state.edits import Edits, Moved
from gatecrash.engine.whole import WholeGraphEngine

Ask = Callable[[Injection], tuple[Injection, Tensor] | None]
"""From an injection to the same with any mended rows, and the targets' logits under that. None refuses it."""

WORK_PER_PASS, WORK_PER_EDGE, WORK_PER_FEATURE = 1e6, 45, 0.3
MOST_LOCAL_WORK, WHOLE_GRAPH_FACTOR = 5e7, 4
PASSES_PER_ROUND = 8


def work_of_a_pass(engine: Engine) -> float:
    work = WORK_PER_EDGE * engine.graph.num_listed + WORK_PER_FEATURE * engine.graph.x.numel()
    is_whole = engine.way == WholeGraphEngine.way
    return WORK_PER_PASS + (WHOLE_GRAPH_FACTOR * work if is_whole else min(work, MOST_LOCAL_WORK))


class State:
    """`scores` are the targets' logits under `injection`. This one scores a whole injection for each edit.

    `work` counts what was computed, in about the time that it took. It never reads a clock, so that seeds repeat.
    Edits are best tried in lots that take `least_work` or more. `ask` stands in for the engine, at that `cost`.
    """

    def __init__(self, engine: Engine, injection: Injection, ask: Ask | None = None, cost: float = 0) -> None:
        self.engine, self.graph, self.targets = engine, engine.graph, engine.targets
        self._ask, self._cost = ask or (lambda each: (each, engine.scores(each))), cost or work_of_a_pass(engine)
        self.injection, self.work, self.least_work = injection.on(engine.graph), 0.0, PASSES_PER_ROUND * self._cost
        self.scores = self._opened()

    def try_apart(self, edits: Edits) -> Moved:
        """What each edit would do by itself."""
        each = [self.try_one(edits.as_one([edit]))[0] for edit in range(edits.count)]
        return self._joined([moved._replace(edit=moved.edit + edit) for edit, moved in enumerate(each)])

    def commit(self, edit: Edits, keep: Callable[[Moved], bool] = lambda _: True) -> bool:
        """Makes one edit, however large, unless `keep` turns down what it does. Says whether it was made."""
        (moved, make), before = self.try_one(edit), self.injection
        if keep(moved):
            make()
        return self.injection is not before

    def try_one(self, edit: Edits) -> tuple[Moved, Callable[[], None]]:
        """Exactly what it would do, and the call that makes it."""
        self.work += self._cost
        if (answer := self._ask(edit.applied(self.injection, self.graph))) is None:
            return self._joined([]), lambda: None
        (target,) = (answer[1] != self.scores).any(1).numpy().nonzero()
        return Moved(np.zeros_like(target), target, answer[1][target]), partial(self._take, edit, *answer)

    def _opened(self) -> Tensor:
        answer = self._ask(self.injection)
        assert answer is not None
        return answer[1]

    def _take(self, edit: Edits, injection: Injection, scores: Tensor) -> None:
        self.injection, self.scores = injection, scores

    def _charged[T](self, inner: State, result: T) -> T:
        """Takes over the work that a state within this one has done."""
        self.work, inner.work = self.work + inner.work, 0.0
        return result

    def _joined(self, parts: list[Moved]) -> Moved:
        edits, targets, scores = zip(Moved(self.targets[:0], self.targets[:0], self.scores[:0]), *parts, strict=True)
        order = np.argsort(edit := np.concatenate(edits), kind="stable")
        return Moved(edit[order], np.concatenate(targets)[order], torch.cat(scores)[order])
