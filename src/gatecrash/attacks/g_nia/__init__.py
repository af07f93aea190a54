"""G-NIA: Tao et al. 2021, "Single Node Injection Attack against Graph Neural Networks"."""

from gatecrash.attacks.g_nia.attack import GNia

__all__ = ["GNia"]
