"""The smoothed model: each target's votes over fixed samples, with or without an injection."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import VALUES_PER_BLOCK, Floats, Ints, row_blocks
from gatecrash.core.errors import InputError
from gatecrash.core.runtime.progress import announce, track
from gatecrash.core.runtime.scratch import scratch
from gatecrash.core.threat.injection import Injection
from gatecrash.defences.smoothing.locality import require_local, shares_passes
from gatecrash.defences.smoothing.noise import NO_LINKS, Keys
from gatecrash.defences.smoothing.noisy_graph import NoisyGraph, Parts
from gatecrash.engine.rows import RowSet
from gatecrash.models.adapter.classifier import Classifier

VALUES_PER_PASS = 2**22
LEAST_WIDTH = 128
PROGRESS_STEPS = 20


class Smoothed(ABC):
    """`alone` holds the targets' classes when every link is deleted."""

    way: ClassVar[str]

    def __init__(self, model: Classifier, noisy: NoisyGraph, targets: Ints, keys: Keys) -> None:
        self.model = model
        self.noisy = noisy
        self.targets = targets
        self.keys = keys
        with torch.no_grad():
            scores = noisy.with_noise(NO_LINKS).whole_scores(model, keys[:1])[targets]
        self.alone, self._shape = _classes(scores), scores.shape

    @cached_property
    def votes(self) -> Ints:
        """For each target and class, the samples that vote for it."""
        with torch.no_grad():
            return self._clean_votes()

    def votes_under(self, injection: Injection, samples: int | None = None) -> Floats:
        """The votes of the same samples. With `samples`, the change is estimated from that many of them."""
        keys, clean = self.keys[:samples], self.votes
        with torch.no_grad():
            return clean + self._change(self.noisy.under(injection), keys) * (len(self.keys) / len(keys))

    @abstractmethod
    def _clean_votes(self) -> Ints: ...

    @abstractmethod
    def _change(self, attacked: NoisyGraph, keys: Keys) -> Ints:
        """Only a sample in which a fake edge survives can vote differently."""

    def _no_votes(self) -> Ints:
        return np.zeros(self._shape, dtype=np.int64)


class PlainPasses(Smoothed):
    """One pass over the whole graph for each sample: right for any model that can be certified."""

    way = "plain"

    def _clean_votes(self) -> Ints:
        self._chosen = scratch((len(self.keys), len(self.targets)), torch.int32).numpy()
        votes, rows = self._no_votes(), np.arange(len(self.targets))
        for sample in track(range(len(self.keys)), "Voting"):
            self._chosen[sample] = self._vote(self.noisy, sample)
            votes[rows, self._chosen[sample]] += 1
        return votes

    def _change(self, attacked: NoisyGraph, keys: Keys) -> Ints:
        change, rows = self._no_votes(), np.arange(len(self.targets))
        blocks = row_blocks(len(keys), attacked.injection.num_edges)
        touched = np.concatenate([attacked.fake_links(keys[block]).any(1) for block in blocks])
        for sample in track(np.flatnonzero(touched).tolist(), "Voting under attack"):
            change[rows, self._chosen[sample]] -= 1
            change[rows, self._vote(attacked, sample)] += 1
        return change

    def _vote(self, noisy: NoisyGraph, sample: int) -> Ints:
        return _classes(noisy.whole_scores(self.model, self.keys[[sample]])[self.targets])


class SharedPasses(Smoothed):
    """A target without links votes as it does `alone`. The others' components, of many samples, share a pass."""

    way = "shared"

    def _clean_votes(self) -> Ints:
        votes = self._no_votes()
        votes[np.arange(len(self.targets)), self.alone] = len(self.keys)

        def count(keys: Keys) -> int:
            samples, spared = self.noisy.noise.spares(keys[:, None], self.targets).nonzero()
            return self._move(votes, 1, self.noisy, self.noisy.around(keys, samples, self.targets[spared], lone=False))

        self._in_blocks(self.keys, len(self.targets), count, "Voting")
        return votes

    def _change(self, attacked: NoisyGraph, keys: Keys) -> Ints:
        change = self._no_votes()

        def count(keys: Keys) -> int:
            parts = attacked.around_fakes(keys)
            inside = self._positions.locate(parts.nodes) >= 0
            before = self.noisy.around(keys, parts.samples[inside], parts.nodes[inside], lone=False)
            self._move(change, -1, self.noisy, before)
            return self._move(change, 1, attacked, parts)

        self._in_blocks(keys, attacked.injection.num_edges, count, "Voting under attack")
        return change

    @cached_property
    def _positions(self) -> RowSet:
        return RowSet(self.targets)

    def _move(self, votes: Ints, amount: int, noisy: NoisyGraph, parts: Parts) -> int:
        """Move votes from the targets' classes `alone` to those that they have in the parts. Gives the rows used."""
        positions = self._positions.locate(parts.nodes)
        if len(rows := np.flatnonzero(positions >= 0)):
            voters = positions[rows]
            np.add.at(votes, (voters, _classes(noisy.scores(self.model, parts)[rows])), amount)
            np.add.at(votes, (voters, self.alone[voters]), -amount)
        return len(parts.nodes)

    def _in_blocks(self, keys: Keys, coins: int, count: Callable[[Keys], int], label: str) -> None:
        """Each block is as large as the rows of the one before suggest will fit in a pass."""
        most_rows = VALUES_PER_PASS // max(self.noisy.graph.num_features, LEAST_WIDTH)
        size = 1
        for left in track(np.array_split(keys, PROGRESS_STEPS), label):
            while len(left):
                block, left = left[:size], left[size:]
                fitting = len(block) * most_rows // max(count(block), 1)
                size = max(min(fitting, 4 * size, VALUES_PER_BLOCK // max(coins, 1)), 1)


def smoothed(model: Classifier, noisy: NoisyGraph, targets: Ints, keys: Keys) -> Smoothed:
    """The fastest way that matches the plain pass. A model that is not local is refused."""
    require_local(model, noisy)
    if shares_passes(model, noisy, targets):
        return SharedPasses(model, noisy, targets, keys)
    announce("The model answers differently on part of a graph, so each sample takes a whole pass")
    return PlainPasses(model, noisy, targets, keys)


def _classes(scores: Tensor) -> Ints:
    if scores.isnan().any():
        raise InputError("The model's output holds NaN on a graph with edges deleted, so it cannot vote.")
    return scores.argmax(1).numpy()
