"""New edges from real nodes that the attacker owns."""

from gatecrash.attacks.controlled.attack import OwnLinks

__all__ = ["OwnLinks"]
