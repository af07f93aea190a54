"""What a fake node's row may hold."""

from collections.abc import Callable

from gatecrash.core.domains.base import Domain
from gatecrash.core.domains.box import Box
from gatecrash.core.domains.copies import Copies
from gatecrash.core.domains.realistic import realistic
from gatecrash.core.graph import Graph

DOMAINS: dict[str, Callable[[Graph], Domain]] = {
    "copies": Copies.of,
    "realistic": realistic,
    "box": Box.around,
    "zero": Box.zero,
}

__all__ = ["DOMAINS", "Domain"]
