"""States that are made of others."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.threat.injection import Injection
from gatecrash.engine.state.base import Ask, State
from gatecrash.engine.state.edits import Edits, Moved


class JointState(State):
    """Several models under one injection. Each one's targets follow those of the one before."""

    def __init__(self, states: Sequence[State]) -> None:
        self._states = states
        super().__init__(states[0].engine, states[0].injection)
        self.targets, self.least_work = np.tile(self.targets, len(states)), sum(each.least_work for each in states)

    def _opened(self) -> Tensor:
        return torch.cat([each.scores for each in self._states])

    def try_apart(self, edits: Edits) -> Moved:
        return self._of_all([self._charged(each, each.try_apart(edits)) for each in self._states])

    def try_one(self, edit: Edits) -> tuple[Moved, Callable[[], None]]:
        tried = [self._charged(each, each.try_one(edit)) for each in self._states]

        def make() -> None:
            for _, own in tried:
                own()
            self.injection, self.scores = self._states[0].injection, self._opened()

        return self._of_all([moved for moved, _ in tried]), make

    def _of_all(self, parts: list[Moved]) -> Moved:
        size = len(self._states[0].targets)
        return self._joined([moved._replace(target=moved.target + place * size) for place, moved in enumerate(parts)])


class GuidedState(State):
    """The `guide` estimates what edits do, and each commit is put to `ask`.

    If that answers for another model, with those `clean` logits, the guide's changes are scaled to fit the start's.
    """

    def __init__(self, guide: State, ask: Ask, cost: float, clean: Tensor | None = None) -> None:
        super().__init__(guide.engine, guide.injection, ask, cost)
        self._guide, self._scale, self.targets, self.least_work = guide, 1.0, guide.targets, guide.least_work
        if clean is not None:
            own, guessed = _spread(self.scores - clean), _spread(guide.scores - guide.engine.clean)
            self._scale = own / guessed if own and guessed else _spread(clean) / (_spread(guide.scores) or 1)

    def try_apart(self, edits: Edits) -> Moved:
        edit, target, scores = self._charged(self._guide, self._guide.try_apart(edits))
        return Moved(edit, target, self.scores[target] + self._scale * (scores - self._guide.scores[target]))

    def _take(self, edit: Edits, injection: Injection, scores: Tensor) -> None:
        self._guide.commit(edit)
        if len(fakes := np.flatnonzero((injection.features != self._guide.injection.features).any(1))):
            self._guide.commit(Edits.of(1, changed=[0 * fakes, fakes], rows=injection.features[fakes]))
        super()._take(edit, injection, scores)


def _spread(scores: Tensor) -> float:
    return float((scores - scores.mean(1, keepdim=True)).nan_to_num(0, 0, 0).double().norm())
