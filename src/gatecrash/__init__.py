"""Measure how far fake nodes can fool a graph neural network."""

from importlib.metadata import version

from gatecrash.core.errors import GatecrashError, InputError, InvalidInjectionError
from gatecrash.core.goal import Goal
from gatecrash.core.graph import Graph
from gatecrash.core.injection import Injection
from gatecrash.core.threat import Threat
from gatecrash.data.generated import generate
from gatecrash.data.named import load
from gatecrash.evaluate.audit import audit
from gatecrash.evaluate.replay import replay
from gatecrash.evaluate.result import Result
from gatecrash.evaluate.result_files import load_result
from gatecrash.models.storage import load_model, save_model
from gatecrash.models.training import train

__version__ = version("gatecrash")

__all__ = [
    "GatecrashError",
    "Goal",
    "Graph",
    "Injection",
    "InputError",
    "InvalidInjectionError",
    "Result",
    "Threat",
    "audit",
    "generate",
    "load",
    "load_model",
    "load_result",
    "replay",
    "save_model",
    "train",
]
