"""The single-node attacks, by name."""

from gatecrash.attacks.flip.g_faker import GFaker
from gatecrash.attacks.flip.gradatt import GradAtt
from gatecrash.attacks.flip.local_search import LocalSearch
from gatecrash.attacks.flip.policy import Policy
from gatecrash.attacks.flip.problem import FlipAttack, FlipProblem
from gatecrash.attacks.flip.random import RandomFlip

FLIP_ATTACKS: dict[str, FlipAttack] = {
    "local-search": LocalSearch(),
    "gradatt": GradAtt(),
    "g-faker": GFaker(),
    "random-all": RandomFlip(),
    "random-class": RandomFlip(from_class=True),
}

__all__ = ["FLIP_ATTACKS", "FlipAttack", "FlipProblem", "GFaker", "GradAtt", "LocalSearch", "Policy", "RandomFlip"]
