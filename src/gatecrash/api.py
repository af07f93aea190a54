"""The public names, which `gatecrash` imports on first use."""

from importlib.metadata import version

from gatecrash.core.errors import GatecrashError, InputError, InvalidInjectionError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.memory import OutOfMemoryError
from gatecrash.core.threat.goal import Goal
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.threat import Threat
from gatecrash.data.conversion import convert
from gatecrash.data.generated import generate
from gatecrash.data.named import load
from gatecrash.defences.adversarial import train_adversarially
from gatecrash.defences.training import train
from gatecrash.evaluate.audit.external import judge
from gatecrash.evaluate.audit.plan import audit
from gatecrash.evaluate.audit.result import Result, load_result
from gatecrash.evaluate.certify.certificate import Certificate, load_certificate
from gatecrash.evaluate.certify.plan import certify
from gatecrash.evaluate.flip.judge import Flip
from gatecrash.evaluate.flip.plan import flip, train_policy
from gatecrash.evaluate.flip.poison import poison
from gatecrash.evaluate.flip.result import Flips, load_flips
from gatecrash.evaluate.harden.hardening import Hardening, load_hardening
from gatecrash.evaluate.harden.plan import harden
from gatecrash.evaluate.replay import replay
from gatecrash.models.adapter.pipeline import Pipeline
from gatecrash.models.zoo.pruning import Pruned
from gatecrash.models.zoo.storage import load_model, save_model

__version__ = version("gatecrash")

__all__ = [
    "Certificate",
    "Flip",
    "Flips",
    "GatecrashError",
    "Goal",
    "Graph",
    "Hardening",
    "Injection",
    "InputError",
    "InvalidInjectionError",
    "OutOfMemoryError",
    "Pipeline",
    "Pruned",
    "Result",
    "Threat",
    "audit",
    "certify",
    "convert",
    "flip",
    "generate",
    "harden",
    "judge",
    "load",
    "load_certificate",
    "load_flips",
    "load_hardening",
    "load_model",
    "load_result",
    "poison",
    "replay",
    "save_model",
    "train",
    "train_adversarially",
    "train_policy",
]
