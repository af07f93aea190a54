"""Annealing over every part of an injection, on the exact effects of thousands of small edits at a time."""

from gatecrash.attacks.local.attack import Annealing

__all__ = ["Annealing"]
