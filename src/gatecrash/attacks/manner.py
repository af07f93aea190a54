"""How fake rows are made: the part of `coverage` that adapts to a defence."""

from dataclasses import dataclass, replace
from numbers import Real

from gatecrash.attacks.access.problem import Problem
from gatecrash.attacks.constraints.likeness import HomophilyConstraint, homophily_levels, partner_copies, real_links
from gatecrash.core.errors import InputError
from gatecrash.core.threat.domains import Domain
from gatecrash.core.threat.injection import Injection


@dataclass(frozen=True)
class Manner:
    """The default pushes as hard as the domain allows, which a model that discounts unusual rows shrugs off.

    Args:
        homophily: The cosine that a row keeps with each of its partners, as far as it can. At 0 it is free.
        copies: Start from the partners' own rows, and not from noise.
        pace: A factor on the size of every step.
        realistic: Keep to `realistic` rows where the threat allows any in the `box`.
    """

    homophily: float = 0.0
    copies: bool = False
    pace: float = 1.0
    realistic: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.homophily, Real) and 0 <= self.homophily <= 1):
            raise InputError(f"homophily is a cosine from 0 to 1, not {self.homophily!r}.")
        if not (isinstance(self.pace, Real) and 0 < self.pace <= 1):
            raise InputError(f"pace is a factor above 0 and at most 1, not {self.pace!r}.")

    def __str__(self) -> str:
        changes = {
            f"cos {self.homophily:g}": self.homophily,
            "copies": self.copies,
            f"pace {self.pace:g}": self.pace < 1,
            "realistic": self.realistic,
        }
        return ", ".join(name for name, is_set in changes.items() if is_set)

    def paced(self, factor: float) -> Manner:
        return replace(self, pace=self.pace * factor)

    def start(self, problem: Problem, injection: Injection) -> Injection:
        return partner_copies(problem.graph, problem.budget.domain, injection) if self.copies else injection

    def domain(self, problem: Problem, injection: Injection) -> Domain:
        domain = (problem.realistic_rows if self.realistic else None) or problem.budget.domain
        if self.homophily:
            domain = HomophilyConstraint.of(
                domain, problem.graph, *real_links(problem.graph, injection), self.homophily
            )
        return problem.constrained(domain, injection)


PLAIN = Manner()


def blind_manners(problem: Problem) -> list[Manner]:
    """Those worth a try when the model that is tuned against may lack the victim's defence."""
    if problem.budget.domain.is_fixed:
        return []
    levels = homophily_levels(problem.graph)
    realistic = [Manner(levels[len(levels) // 2], realistic=True)] * (problem.realistic_rows is not None)
    return [*map(Manner, levels), *realistic]
