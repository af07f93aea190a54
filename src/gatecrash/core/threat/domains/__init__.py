"""What a fake node's row may hold."""

from collections.abc import Callable

from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.domains.base import Domain
from gatecrash.core.threat.domains.box import Box
from gatecrash.core.threat.domains.copies import Copies
from gatecrash.core.threat.domains.realistic import realistic

DOMAINS: dict[str, Callable[[Graph], Domain]] = {
    "copies": Copies.of,
    "realistic": realistic,
    "box": Box.around,
    "zero": Box.zero,
}

__all__ = ["DOMAINS", "Domain"]
