"""A model's outputs and gradients under an injection, computed on the rows that the injection touches."""

from gatecrash.engine.base import Engine, LinkGradient, Wired
from gatecrash.engine.batch import Batch
from gatecrash.engine.choice import build_engine

__all__ = ["Batch", "Engine", "LinkGradient", "Wired", "build_engine"]
