"""Short trials on a small wiring, which show what works on a model before the budget is spent on it."""

from gatecrash.attacks.trials.constraint_search import ConstraintSearch
from gatecrash.attacks.trials.gradient_check import Gradient, GradientCheck
from gatecrash.attacks.trials.trial import Trial

__all__ = ["ConstraintSearch", "Gradient", "GradientCheck", "Trial"]
