"""The loop: propose, score apart, choose, commit. It cools as its work runs out."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from gatecrash.attacks.local.freedoms import Freedoms, Tally
from gatecrash.attacks.local.moves import Move
from gatecrash.attacks.local.objective import Objective
from gatecrash.attacks.local.round import Round
from gatecrash.attacks.local.selection import Selection, Step
from gatecrash.attacks.local.shares import Shares
from gatecrash.core.arrays import Floats
from gatecrash.core.runtime.deadline import Stopped, stop_if_late
from gatecrash.core.runtime.progress import track
from gatecrash.core.threat.injection import Injection
from gatecrash.engine.state.base import State
from gatecrash.engine.state.edits import NO_EDITS, Edits, Moved, links_of

HOTTEST, COLDEST, STAGES = 0.15, 0.015, 20
"""In targets. Each stage gets an equal part of the work."""
WORK_FOR_HOTTEST = 3e10
"""A shorter run starts cooler, since it has no time to mend what heat breaks."""
OVERHEAD, WORK_PER_SCORE, WORK_PER_LINK, WORK_PER_FEATURE = 6e6, 30, 300, 30
"""Of a round, of each logit and each link in it, and of a proposed row, beyond the state's own work."""
GROWTH_SHARE, LEAST_GROWN, PATIENCE = 0.5, 16, 4
MOST_HOPES, FADING = 32, 0.98
SURPRISE = 0.3
"""How far a commit may end above its forecast, besides half of the gain."""


def improve(
    state: State,
    freedoms: Freedoms,
    objective: Objective,
    moves: Sequence[Move],
    growth: Move | None,
    work: float,
    rng: np.random.Generator,
) -> Injection:
    """The injection that left fewest targets on the way, the start included.

    Many spare edges first go to `growth`, since blind edits would spend them on the first links that help a little.
    """
    hottest = HOTTEST * min(work / WORK_FOR_HOTTEST, 1) ** 0.5
    temperatures = np.geomspace(hottest, min(COLDEST, hottest / 5), STAGES).tolist()
    search, start, patience = _Search(state, freedoms, objective, rng), state.work, PATIENCE
    # At a deadline, what was found is still worth judging.
    with suppress(Stopped):
        while growth and patience and search.spare >= LEAST_GROWN and state.work - start < GROWTH_SHARE * work:
            spare = search.spare
            search.round([growth], [1], temperatures[-1])
            patience = PATIENCE if search.spare < spare else patience - 1
        shares, left, end = Shares(len(moves)), max(work - state.work + start, 0), start + work
        for turn, temperature in enumerate(track(temperatures, "Annealing"), 1):
            while end - state.work > left * (1 - turn / STAGES) and search.least[0] > 0:
                counts = shares.counts(state.least_work, rng)
                shares.learn(counts, *search.round(moves, counts, temperature))
    return search.best


class _Search:
    def __init__(self, state: State, freedoms: Freedoms, objective: Objective, rng: np.random.Generator) -> None:
        self._state, self._freedoms, self._objective, self._rng = state, freedoms, objective, rng
        links, self._scores = links_of(state.injection, state.graph), objective.scaled(state.scores)
        self._tally, self._costs, self._hopes = Tally(freedoms, links), np.zeros(links.shape[1]), links[:, :0]
        self.best, self.least = state.injection, objective.rank(self._scores)

    @property
    def spare(self) -> int:
        return self._freedoms.budget.edges - self._state.injection.num_edges

    def round(self, moves: Sequence[Move], counts: list[int], temperature: float) -> tuple[Floats, Floats]:
        """Gives the work that each move took, and the loss that it saved."""
        stop_if_late()
        state, objective, rng = self._state, self._objective, self._rng
        now = Round(state, self._tally, objective.promise(self._scores), self._hopes, self._costs, rng)
        parts, marks = [], [state.work]
        for move, count in zip(moves, counts, strict=True):
            parts.append(move(now, count) if count else NO_EDITS)
            marks.append(state.work)
        moved, efforts = self._tried(edits := Edits.joined(parts))
        selection = Selection(objective, self._scores, edits, moved, now.links[:4], state.graph.num_nodes)
        self._remember(edits, selection.gains)
        saved, owners = np.zeros(len(moves)), np.arange(len(moves)).repeat([part.count for part in parts])
        for step in self._committed(edits, list(selection.steps(self._tally, self.spare, temperature, rng))):
            np.add.at(saved, owners[step.edits], max(step.gain, 0))
        if (rank := objective.rank(self._scores)) < self.least:
            self.best, self.least = state.injection, rank
        return np.diff(marks) + np.bincount(owners, efforts, len(moves)), saved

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
