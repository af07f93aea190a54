"""The loop: propose, score apart, choose, commit. It cools as its work runs out."""

from collections.abc import Sequence

import numpy as np

from gatecrash.attacks.local.freedoms import Freedoms, Tally
from gatecrash.attacks.local.moves import Move
from gatecrash.attacks.local.objective import Objective
from gatecrash.attacks.local.round import Round
from gatecrash.attacks.local.selection import Selection, Step
from gatecrash.attacks.local.shares import Shares
from gatecrash.core.arrays import Floats
from gatecrash.core.runtime.progress import track
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.state.base import State
from gatecrash.engine.state.edits import Edits, Moved, links_of

TEMPERATURES = np.geomspace(0.04, 0.007, 20)
"""In targets. Each gets an equal part of the work."""
OVERHEAD, WORK_PER_SCORE, WORK_PER_LINK, WORK_PER_FEATURE = 6e6, 30, 300, 30
"""Of a round, of each logit and each link in it, and of a proposed row, beyond the state's own work."""
MOST_HOPES, FADING = 32, 0.98
SURPRISE = 0.3
"""How far a commit may end above its forecast, besides half of the gain."""


def improve(
    state: State, freedoms: Freedoms, objective: Objective, moves: Sequence[Move], work: float, rng: np.random.Generator
) -> Injection:
    """The injection that left fewest targets on the way, the start included."""
    search, start = _Search(state, freedoms, objective, moves, rng), state.work
    best, least = state.injection, search.rank
    for turn, temperature in enumerate(track(TEMPERATURES.tolist(), "Annealing"), 1):
        while state.work - start < work * turn / len(TEMPERATURES) and least[0] > 0:
            search.round(temperature)
            if (rank := search.rank) < least:
                best, least = state.injection, rank
    return best


class _Search:
    def __init__(
        self, state: State, freedoms: Freedoms, objective: Objective, moves: Sequence[Move], rng: np.random.Generator
    ) -> None:
        self._state, self._freedoms, self._objective, self._moves, self._rng = state, freedoms, objective, moves, rng
        links = links_of(state.injection, state.graph)
        self._tally, self._costs, self._hopes = Tally(freedoms, links), np.zeros(links.shape[1]), links[:, :0]
        self._shares, self._scores = Shares(len(moves)), objective.scaled(state.scores)

    @property
    def rank(self) -> tuple[float, float]:
        return self._objective.rank(self._scores)

    def round(self, temperature: float) -> None:
        state, objective, rng = self._state, self._objective, self._rng
        now = Round(state, self._tally, objective.promise(self._scores), self._hopes, self._costs, rng)
        counts, parts, spent = self._shares.counts(state.least_work, rng), [], np.zeros(len(self._moves))
        for place, (move, count) in enumerate(zip(self._moves, counts, strict=True)):
            before = state.work
            parts.append(move(now, count) if count else Edits.of(0))
            spent[place] = state.work - before
        moved, efforts = self._tried(edits := Edits.joined(parts))
        selection = Selection(objective, self._scores, edits, moved, now.links[:4], state.graph.num_nodes)
        self._remember(edits, selection.gains)
        spare = self._freedoms.budget.edges - now.links.shape[1]
        steps = self._committed(edits, list(selection.steps(self._tally, spare, temperature, rng)))
        saved = np.zeros(edits.count)
        for step in steps:
            saved[step.edits] = max(step.gain, 0)
        owners = np.arange(len(parts)).repeat([part.count for part in parts])
        spent += np.bincount(owners, efforts, len(parts))
        self._shares.learn(counts, spent, np.bincount(owners, saved, len(parts)).astype(float))

    def _tried(self, edits: Edits) -> tuple[Moved, Floats]:
        """With each edit's part of the work."""
        state, before = self._state, self._state.work
        moved = state.try_apart(edits)
        reach = np.bincount(moved.edit, minlength=edits.count) + 2.0
        of_rows = WORK_PER_FEATURE * state.graph.num_features * np.bincount(edits.changed[0], minlength=edits.count)
        efforts = (state.work - before) * reach / max(reach.sum(), 1) + of_rows
        state.work += OVERHEAD + WORK_PER_SCORE * self._scores.size + WORK_PER_LINK * len(self._costs) + of_rows.sum()
        return moved, efforts

    def _remember(self, edits: Edits, gains: Floats) -> None:
        """What dropping each link would cost, and the best new link to each of the best partners."""
        parts = np.bincount(np.concatenate([edits.dropped[0], edits.added[0], edits.changed[0]]), minlength=edits.count)
        edit, places = edits.dropped[:, parts[edits.dropped[0]] == 1]
        self._costs *= FADING
        self._costs[places] = -gains[edit]
        added = edits.added[:, parts[edits.added[0]] == 1]
        added = added[1:, np.argsort(-gains[added[0]], kind="stable")]
        self._hopes = added[:, np.sort(np.unique(added[1], return_index=True)[1])[:MOST_HOPES]]

    def _committed(self, edits: Edits, planned: list[Step]) -> list[Step]:
        """As many of the first steps as do together about what they promised apart."""
        state, objective, steps = self._state, self._objective, planned
        losses = objective.losses(self._scores)

        def keeps_promise(moved: Moved) -> bool:
            promised = sum(step.gain for step in steps)
            saved = losses[moved.target] - objective.losses(objective.scaled(moved.scores, moved.target), moved.target)
            return saved.sum() >= min(promised, promised / 2) - SURPRISE

        while steps:
            if state.commit(together := edits.as_one([edit for step in steps for edit in step.edits]), keeps_promise):
                self._scores = objective.scaled(state.scores)
                self._costs = np.append(np.delete(self._costs, together.dropped[1]), np.zeros(together.added.shape[1]))
                break
            steps = steps[: len(steps) // 2]
        if steps is not planned:
            self._tally = Tally(self._freedoms, links_of(state.injection, state.graph))
        return steps
