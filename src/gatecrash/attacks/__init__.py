"""The attacks, by name."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gatecrash.attacks.access.problem import Attack, Problem
from gatecrash.attacks.baselines.afgsm import Afgsm
from gatecrash.attacks.baselines.g_nia import GNia
from gatecrash.attacks.baselines.gradient import GradientAttack
from gatecrash.attacks.baselines.meta import MetaAttack
from gatecrash.attacks.baselines.random import Random
from gatecrash.attacks.baselines.speit import Speit
from gatecrash.attacks.baselines.tdgia import Tdgia
from gatecrash.attacks.coverage import Coverage
from gatecrash.attacks.manner import Manner
from gatecrash.attacks.own_links import OwnLinks
from gatecrash.attacks.query import Query, QueryAttack, Search
from gatecrash.core.threat.injection import Injection

_SIGN_FAMILY = {
    "pgd": GradientAttack(),
    "maa": GradientAttack(loss="margin"),
    "mta": GradientAttack(loss="margin", rho=0.2),
    "mda": GradientAttack(loss="margin", gamma=0.1),
    "mdta": GradientAttack(loss="margin", gamma=0.1, rho=0.2),
}

ATTACKS: dict[str, Attack] = {
    "coverage": Coverage(),
    "r-nia": replace(_SIGN_FAMILY["mdta"], wiring="gradient", step="l2-per-node"),
    "r-nia-linf": replace(_SIGN_FAMILY["mdta"], wiring="gradient"),
    **_SIGN_FAMILY,
    **{f"{name}-l2": replace(attack, step="l2-per-node") for name, attack in _SIGN_FAMILY.items()},
    "cosine": GradientAttack(loss="none", gamma=0.1),
    "cosine-l2": GradientAttack(loss="none", gamma=0.1, step="l2-per-node"),
    "hao": GradientAttack(homophily=1.0),
    "speit": Speit(),
    "tdgia": Tdgia(),
    "afgsm": Afgsm(),
    "meta-once": MetaAttack(),
    "meta-sequential": MetaAttack(batches=20, rounds=5),
    "g-nia": GNia(),
    "random": Random(),
}

CONTROLLED_ATTACKS: dict[str, Attack] = {"own-links": OwnLinks()}
"""Those that need `Threat(controlled=...)`."""

QUERY_ATTACKS: dict[str, Callable[[Query, np.random.Generator], Injection]] = {"query": QueryAttack()}

__all__ = [
    "ATTACKS",
    "CONTROLLED_ATTACKS",
    "QUERY_ATTACKS",
    "Afgsm",
    "Attack",
    "Coverage",
    "GNia",
    "GradientAttack",
    "Manner",
    "MetaAttack",
    "OwnLinks",
    "Problem",
    "Query",
    "QueryAttack",
    "Random",
    "Search",
    "Speit",
    "Tdgia",
]
