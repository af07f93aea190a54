"""MetaAttack, as Wang et al. 2020 adapt it to fake nodes."""

from gatecrash.attacks.baselines.meta.attack import MetaAttack

__all__ = ["MetaAttack"]
