"""Keeps an attack's fake nodes within the real nodes' range of CAD and homophily."""

from gatecrash.attacks.constraints.stealth.anchors import Anchors
from gatecrash.attacks.constraints.stealth.domain import Stealthy
from gatecrash.attacks.constraints.stealth.repair import check_can_hide, hidden

__all__ = ["Anchors", "Stealthy", "check_can_hide", "hidden"]
