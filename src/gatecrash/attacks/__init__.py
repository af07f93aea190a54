"""The attacks, by name."""

from dataclasses import replace

from gatecrash.attacks.coverage import Coverage
from gatecrash.attacks.gradient import GradientAttack
from gatecrash.attacks.problem import Attack, Problem
from gatecrash.attacks.random import Random

_SIGN_FAMILY = {
    "pgd": GradientAttack(),
    "maa": GradientAttack(loss="margin"),
    "mta": GradientAttack(loss="margin", rho=0.2),
    "mda": GradientAttack(loss="margin", gamma=0.1),
    "mdta": GradientAttack(loss="margin", gamma=0.1, rho=0.2),
}

ATTACKS: dict[str, Attack] = {
    "coverage": Coverage(),
    "r-nia": replace(_SIGN_FAMILY["mdta"], wiring="gradient", step="l2"),
    "r-nia-linf": replace(_SIGN_FAMILY["mdta"], wiring="gradient"),
    **_SIGN_FAMILY,
    **{f"{name}-l2": replace(attack, step="l2") for name, attack in _SIGN_FAMILY.items()},
    "random": Random(),
}

__all__ = ["ATTACKS", "Attack", "Coverage", "GradientAttack", "Problem", "Random"]
