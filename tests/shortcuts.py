"""Less work for tests of what is done with an audit's runs, where the strength of its attacks is beside the point."""

from dataclasses import replace

from gatecrash.attacks.access.surrogates import SURROGATES
from gatecrash.metrics import outliers
from gatecrash.models.training import imitation

EPOCHS = 15


def shorten_side_work(monkeypatch):
    """The attacker's own models train briefly, and the outlier detector grows few trees."""
    for name, surrogate in SURROGATES.items():
        monkeypatch.setitem(SURROGATES, name, surrogate._replace(recipe=replace(surrogate.recipe, epochs=EPOCHS)))
    monkeypatch.setattr(imitation, "RECIPE", replace(imitation.RECIPE, epochs=EPOCHS))
    monkeypatch.setattr(outliers, "TREES", 4)
