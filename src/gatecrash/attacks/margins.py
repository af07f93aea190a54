"""How far each target is from the attacker's goal."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from torch import Tensor

from gatecrash.attacks.losses import failure_chances
from gatecrash.core.arrays import Bools, Floats, Ints
from gatecrash.core.threat.goal import Aim

FAR = 1e9
LITTLE_REGRET = 0.3
ROUNDING = 1e-4
"""A target that leads by less than this, either way, may fall otherwise in the judge's pass."""


@dataclass(frozen=True, eq=False)
class Margins:
    """`regrets` is how much likelier the goal is missed under each answer than under the best, as (target, class).

    `wins` are the answers with little regret, and `stakes` what a target is worth.
    """

    regrets: Floats
    wins: Bools
    stakes: Floats

    @classmethod
    def of(cls, beliefs: Tensor, aim: Aim) -> Margins:
        chances = failure_chances(beliefs.double(), aim).numpy()
        regrets = chances - chances.min(1, keepdims=True)
        stakes = regrets[np.arange(len(regrets)), beliefs.argmax(1)] if aim.to is None else regrets.max(1)
        return cls(regrets, regrets < LITTLE_REGRET * stakes[:, None], stakes)

    def __call__(self, scores: Floats, targets: Ints | slice = slice(None)) -> Floats:
        """For those targets' scores, the best failing logit less the best winning one: below zero, the goal is met."""
        # With few classes, a maximum down the columns is far faster than one along the rows.
        scores, wins = np.ascontiguousarray(scores.T), np.ascontiguousarray(self.wins[targets].T)
        return np.where(wins, -FAR, scores).max(0) - np.where(wins, scores, -FAR).max(0)

    def leads(self, scores: Floats) -> Floats:
        """As (target, class): how far each class is behind the best failing one."""
        return np.where(self.wins, -FAR, scores).max(1, keepdims=True) - scores

    def standing(self, scores: Floats) -> Bools:
        return (self(scores) > -ROUNDING) & (self.stakes > 0)

    def failures(self, scores: Floats) -> float:
        """For how many targets the attacker expects to have failed."""
        answers = np.where(self.wins & self.standing(scores)[:, None], -FAR, scores).argmax(1)
        return float(self.regrets[np.arange(len(scores)), answers].sum())

    def losses(self, scores: Floats, temperature: float) -> Floats:
        return self.stakes * soft_step(self(scores), temperature)

    def opposed(self, scores: Floats, targets: Ints, classes: Ints) -> Ints:
        """For each pair of a target and a class, the leading class on the other side of the goal."""
        failing, winning = np.where(self.wins, -FAR, scores).argmax(1), np.where(self.wins, scores, -FAR).argmax(1)
        return np.where(self.wins[targets, classes], failing[targets], winning[targets])


def soft_step(margins: Floats, temperature: float) -> Floats:
    """A smooth count of one standing target. Its wide part keeps far targets in sight when the temperature is low."""
    return 0.9 * expit(margins / temperature) + 0.1 * expit(margins / max(temperature, 0.5))
