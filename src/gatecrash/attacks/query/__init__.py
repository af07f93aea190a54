"""Attacks that go by the victim's exact scores, and need none of its gradients."""

from gatecrash.attacks.access.query import Query
from gatecrash.attacks.query.attack import QueryAttack
from gatecrash.attacks.query.search import Search

__all__ = ["Query", "QueryAttack", "Search"]
