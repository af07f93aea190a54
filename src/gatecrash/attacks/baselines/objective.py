"""What the feature steps of a gradient attack lower."""

from collections.abc import Callable

from torch import Tensor

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.constraints.similarity import homophily_term
from gatecrash.attacks.steps import Objective
from gatecrash.core.threat.injection import Injection
from gatecrash.engine import Wired


def wired_loss(
    problem: Problem, injection: Injection, wired: Wired, losses: Callable[[int, Tensor], Tensor], homophily: float
) -> Objective:
    """The mean of `losses(step, logits)` over all targets, less λ times HAO's homophily.

    The gradient is that of this times the number of targets. Every kind of step is blind to that factor, and
    without it Adam's ε would swallow the gradient on a large graph.
    """
    term = homophily_term(problem.graph, injection, homophily * len(problem.aim.targets)) if homophily else None

    def objective(step: int, rows: Tensor) -> tuple[Tensor, Tensor]:
        value, gradient = wired.gradient(rows, lambda scores: losses(step, scores).sum())
        return value if term is None else value + term.add_to(gradient, rows), gradient

    return objective
