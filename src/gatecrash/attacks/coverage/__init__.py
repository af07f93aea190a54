"""The coverage attack."""

from gatecrash.attacks.coverage.attack import Coverage

__all__ = ["Coverage"]
