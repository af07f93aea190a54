"""A cheap forecast of the loss under changes of wiring, in which an edge only lifts one class's logit."""

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.reach import Reach
from gatecrash.core.arrays import Bools, Ints, distinct, row_blocks, stable_order
from gatecrash.engine.rows import take

STRICT_UP_TO_PAIRS = 100_000
NOTICEABLE_PUSH = 1.0
ROWS_PER_TARGET = 16
MOST_STALE_GAIN = 0.5


class Forecast:
    """Keeps, for each anchor and class, the loss that one more edge would save.

    `scores` (target, model, class) and `pushes` (pair, model, class) are already divided by the temperature.
    A change recomputes only the pairs of the targets that it pushed.
    """

    def __init__(self, reach: Reach, scores: Tensor, pushes: Tensor, chances: Tensor) -> None:
        self._reach = reach
        self._scores = scores.clone(memory_format=torch.contiguous_format)
        self._side_effects = torch.zeros_like(scores)
        self._pushes = pushes
        self._chances = chances[:, None]
        self._pair_gains = scores.new_zeros(len(pushes), scores.shape[2])
        self.gains = scores.new_zeros(len(reach.nodes), scores.shape[2], dtype=torch.float64)
        self._refresh(np.arange(len(scores)))

    def explain(self, clean: Tensor, anchors: Ints, classes: Ints) -> None:
        """Share out, among the present edges, the part of the scores that their lifts do not account for.

        A tuned fake node also lowers some classes. Without this, removing its edges would look harmless.
        """
        edge, pairs = self._reach.by_anchor.expand(anchors)
        targets = torch.from_numpy(self._reach.target[pairs])
        lifts = self._lifts(pairs, classes[edge])
        lifted = torch.zeros_like(clean).index_add_(0, targets, lifts)
        self._side_effects = (self._scores - clean - lifted) / lifted.sum(2, keepdim=True).clamp(min=1e-6)

    def add(self, anchors: Ints, classes: Ints) -> None:
        edge, pairs = self._reach.by_anchor.expand(anchors)
        self._shift(pairs, self._lifts(pairs, classes[edge]))

    def remove(self, anchors: Ints, classes: Ints) -> None:
        edge, pairs = self._reach.by_anchor.expand(anchors)
        self._shift(pairs, -self._effects(pairs, classes[edge]))

    def worth(self, anchors: Ints, classes: Ints) -> Tensor:
        """The loss that each of these present edges saves, given all the others."""
        edge, pairs = self._reach.by_anchor.expand(anchors)
        targets = self._reach.target[pairs]
        scores, chances = take(self._scores, targets), take(self._chances, targets)
        without = (scores - self._effects(pairs, classes[edge])).softmax(2)
        saved = ((without - scores.softmax(2)) * chances).sum((1, 2))
        return saved.new_zeros(len(anchors)).index_add_(0, torch.from_numpy(edge), saved)

    def independent(self, anchors: Ints) -> np.ndarray:
        """Which anchors share no target with an earlier one, so that their forecasts hold together."""
        rank, pairs = self._reach.by_anchor.expand(anchors)
        _, first, target = np.unique(self._reach.target[pairs], return_index=True, return_inverse=True)
        return np.bincount(rank, weights=rank[first][target] < rank, minlength=len(anchors)) == 0

    def compatible(self, anchors: Ints, classes: Ints) -> Bools:
        """Which of these new edges can be added together.

        On a large, dense graph nearly all anchors share a target. There it is enough that most of an edge's gain
        lies at targets that the earlier edges hardly push.
        """
        if len(self._pushes) <= STRICT_UP_TO_PAIRS:
            return self.independent(anchors)
        rank, pairs = self._reach.by_anchor.expand(anchors)
        order = stable_order(self._reach.target[pairs])
        rank, pairs = rank[order], pairs[order]
        targets, pushes = self._reach.target[pairs], self._pushes.numpy()[pairs, :, classes[rank]].mean(1, dtype=float)
        before = pushes.cumsum() - pushes
        is_stale = before - before[np.searchsorted(targets, targets)] > NOTICEABLE_PUSH
        gains = np.abs(self._pair_gains.numpy()[pairs, classes[rank]])
        stale, total = (np.bincount(rank, values, len(anchors)) for values in (gains * is_stale, gains))
        return stale <= MOST_STALE_GAIN * total

    def _lifts(self, pairs: Ints, classes: Ints) -> Tensor:
        lifts = self._scores.new_zeros(len(pairs), *self._scores.shape[1:])
        lifts[np.arange(len(pairs)), :, classes] = self._pushes[pairs, :, classes]
        return lifts

    def _effects(self, pairs: Ints, classes: Ints) -> Tensor:
        lifts = self._lifts(pairs, classes)
        return lifts + lifts.sum(2, keepdim=True) * take(self._side_effects, self._reach.target[pairs])

    def _shift(self, pairs: Ints, changes: Tensor) -> None:
        self._scores.index_add_(0, torch.from_numpy(self._reach.target[pairs]), changes)
        self._refresh(distinct(self._reach.target[pairs]))

    def _refresh(self, targets: Ints) -> None:
        for block in row_blocks(len(targets), ROWS_PER_TARGET * self._scores[0].numel()):
            self._refresh_block(targets[block])

    def _refresh_block(self, targets: Ints) -> None:
        """Lifting class c moves a share of the other classes' probability to c, and leaves their ratios."""
        scores, chances = take(self._scores, targets), take(self._chances, targets)
        rivals = scores.scatter(2, scores.argmax(2, keepdim=True), -torch.inf)
        is_top = rivals == -torch.inf
        p = scores.softmax(2)
        loss = (p * chances).sum(2, keepdim=True)
        # The leading class's odds come from its rivals directly: 1 − p would round to zero.
        rest = (1 - p).masked_fill(is_top, 1)
        log_odds = torch.where(is_top, scores - rivals.logsumexp(2, keepdim=True), scores.log_softmax(2) - rest.log())
        rest_loss = torch.where(is_top, (rivals.softmax(2) * chances).sum(2, keepdim=True), (loss - p * chances) / rest)

        owner, pairs = self._reach.by_target.expand(targets)
        moved = (take(log_odds, owner) + take(self._pushes, pairs)).sigmoid() - take(p, owner)
        gains = (moved * take(rest_loss - chances, owner)).sum(1)
        change = gains - take(self._pair_gains, pairs)
        self.gains.index_add_(0, torch.from_numpy(self._reach.anchor[pairs]), change.double())
        self._pair_gains[pairs] = gains
