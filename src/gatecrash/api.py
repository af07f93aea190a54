"""The public names, which `gatecrash` imports on first use."""

from importlib.metadata import version

from gatecrash.core.errors import GatecrashError, InputError, InvalidInjectionError
from gatecrash.core.goal import Goal
from gatecrash.core.graph import Graph
from gatecrash.core.injection import Injection
from gatecrash.core.memory import OutOfMemoryError
from gatecrash.core.threat import Threat
from gatecrash.data.conversion import convert
from gatecrash.data.generated import generate
from gatecrash.data.named import load
from gatecrash.defences.adversarial import train_adversarially
from gatecrash.defences.training import train
from gatecrash.evaluate.audit import audit
from gatecrash.evaluate.certificate import Certificate
from gatecrash.evaluate.certificate_files import load_certificate
from gatecrash.evaluate.certify import certify
from gatecrash.evaluate.external import judge
from gatecrash.evaluate.flip import flip, train_policy
from gatecrash.evaluate.flip_files import load_flips
from gatecrash.evaluate.flip_judge import Flip
from gatecrash.evaluate.flip_result import Flips
from gatecrash.evaluate.harden import harden
from gatecrash.evaluate.hardening import Hardening, load_hardening
from gatecrash.evaluate.poison import poison
from gatecrash.evaluate.replay import replay
from gatecrash.evaluate.result import Result
from gatecrash.evaluate.result_files import load_result
from gatecrash.models.pruning import Pruned
from gatecrash.models.storage import load_model, save_model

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
