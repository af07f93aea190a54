"""Finds the rows that do most harm when every fake node holds the same one."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gatecrash.attacks.constraints.likeness import real_links
from gatecrash.attacks.local import rows as made
from gatecrash.attacks.margins import soft_step
from gatecrash.attacks.query.pricing import Pricing
from gatecrash.attacks.query.scoring import Scoring
from gatecrash.core.arrays import Floats

TEMPERATURE = 0.3
SHARE_FOR_DRAWS = 0.3
SHARE_EXTREME = 0.3
MOST_TUNED = 24
MOST_TUNINGS = 3
TUNING_STEPS = 12
MOST_CLASSES = 8
LINES = 8
SHARE_CROSSED = 0.25
PATIENCE = 60


@dataclass(eq=False)
class Candidate:
    """`harms` is what the row saves of the loss by lifting each class."""

    row: Tensor
    harms: Floats


class Screening:
    """It draws real, extreme and tuned rows. The best few are then improved side by side, the worse half leaving."""

    def __init__(self, scoring: Scoring, pricing: Pricing) -> None:
        self._scoring, self._problem, self._rng = scoring, scoring.problem, scoring.rng
        self._trial = pricing.trial()
        self._clean_losses = scoring.margins.losses(scoring.clean, TEMPERATURE)
        self._before = soft_step(scoring.margins.leads(scoring.clean), TEMPERATURE)

    def best_rows(self, queries: int) -> dict[int, list[Tensor]]:
        """For each class that is worth pushing, a few unrelated rows, the best first."""
        scoring, problem, rng = self._scoring, self._problem, self._rng
        if problem.budget.domain.is_fixed:
            only = self._scored(problem.budget.domain.lower)
            return {self._classes([only])[0]: [only.row]}
        end, draws = scoring.left - queries, int(SHARE_FOR_DRAWS * queries) + 2
        extremes = int(SHARE_EXTREME * draws)
        drawn = torch.cat([made.real_rows(problem, draws - extremes, rng), made.extreme_rows(problem, extremes, rng)])
        found = [self._scored(row) for row in drawn]
        classes = self._classes(found)
        found += [self._scored(row) for row in self._tuned(found, classes, min(MOST_TUNED, draws - 2))]
        classes, share = self._classes(found), max(scoring.left - end, 0)
        return {number: self._improved(found, number, share // len(classes)) for number in classes}

    def _scored(self, row: Tensor) -> Candidate:
        margins, classes = self._scoring.margins, self._scoring.clean.shape[1]
        answer = self._scoring.ask(self._trial.with_features(row.expand(self._trial.num_nodes, -1).clone()))
        if answer is None:
            return Candidate(row, np.full(classes, -np.inf))
        saved = (self._before - soft_step(margins.leads(answer), TEMPERATURE)) * margins.wins
        return Candidate(row, np.where(margins.wins.any(0), margins.stakes @ saved, -np.inf))

    def _classes(self, found: list[Candidate]) -> list[int]:
        harms = np.max([candidate.harms for candidate in found], axis=0)
        order = np.argsort(-harms, kind="stable")[: min(MOST_CLASSES, 2 * self._trial.num_nodes)]
        return [int(number) for number in order if harms[number] > -np.inf] or [int(order[0])]

    def _tuned(self, found: list[Candidate], classes: list[int], count: int) -> Tensor:
        """Each fake node is a start of its own, from one of the best rows or from any, and lifts one class."""
        scoring, rng, tuned = self._scoring, self._rng, []
        fakes, partners = real_links(self._problem.graph, self._trial)
        size = len(np.unique(fakes))
        near = scoring.nearness(fakes, partners, self._trial.num_nodes)
        for first in range(0, min(count, MOST_TUNINGS * size), size):
            aims = np.resize(np.roll(classes, -first), self._trial.num_nodes)
            ranked = {number: _ranked(found, number) for number in classes}
            depths = np.minimum(rng.geometric(rng.choice([0.3, 0.03], len(aims))), len(found)) - 1
            start = torch.stack([ranked[aim][depth].row for aim, depth in zip(aims, depths, strict=True)])
            aimed = (near.T @ np.eye(scoring.clean.shape[1])[aims]) * scoring.margins.wins
            guide, rows = scoring.guide(), np.arange(len(aimed))
            contrast = np.zeros_like(aimed)
            weights = (aimed.max(1) > 0) * self._clean_losses
            contrast[rows, aimed.argmax(1)] += weights
            contrast[rows, scoring.margins.opposed(scoring.clean, rows, aimed.argmax(1))] -= weights
            pushed = guide.push(
                self._trial.with_features(start), torch.from_numpy(contrast).to(guide.beliefs), TUNING_STEPS
            )
            scoring.charge(TUNING_STEPS)
            tuned.append(pushed.injection.features[:size])
        return torch.cat([found[0].row[None][:0], *tuned])[:count]

    def _improved(self, found: list[Candidate], number: int, queries: int) -> list[Tensor]:
        lines = _ranked(found, number)[:LINES]
        left: list[Candidate] = []
        rounds = max(int(np.log2(len(lines))), 1)
        for _ in range(rounds):
            tries = queries // (rounds * len(lines))
            lines = _ranked([self._climbed(line, lines, number, tries) for line in lines], number)
            lines, left = lines[: max(len(lines) // 2, 1)], lines[max(len(lines) // 2, 1) :] + left
        return [candidate.row for candidate in lines + left]

    def _climbed(self, best: Candidate, others: list[Candidate], number: int, tries: int) -> Candidate:
        problem, rng, failures = self._problem, self._rng, 0
        for _ in range(tries):
            if rng.random() < SHARE_CROSSED:
                row = made.crossed(problem, best.row[None], others[int(rng.integers(len(others)))].row[None], rng)[0]
            else:
                row = made.with_other_columns(problem, best.row[None], rng)[0]
            tried = best if row.equal(best.row) else self._scored(row)
            failures = 0 if tried.harms[number] > best.harms[number] else failures + 1
            best = tried if tried.harms[number] >= best.harms[number] else best
            if failures > PATIENCE:
                break
        return best


def _ranked(found: list[Candidate], number: int) -> list[Candidate]:
    return sorted(found, key=lambda candidate: -candidate.harms[number])
