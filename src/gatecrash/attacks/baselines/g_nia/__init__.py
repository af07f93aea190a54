"""G-NIA: Tao et al. 2021, "Single Node Injection Attack against Graph Neural Networks"."""

from gatecrash.attacks.baselines.g_nia.attack import GNia

__all__ = ["GNia"]
