"""Less work on the attacker's own models, for tests that are not about them."""

import copy
from dataclasses import replace

from gatecrash.attacks.access import query
from gatecrash.attacks.access.surrogates import SURROGATES, Surrogates
from gatecrash.models.training import imitation

EPOCHS = 15

_trained = {}


def shorten_side_work(monkeypatch):
    """They train briefly. For tests of what is done with an audit's runs, where their strength is beside the point."""
    for name, surrogate in SURROGATES.items():
        monkeypatch.setitem(SURROGATES, name, surrogate._replace(recipe=replace(surrogate.recipe, epochs=EPOCHS)))
    monkeypatch.setattr(imitation, "RECIPE", replace(imitation.RECIPE, epochs=EPOCHS))


def share_training(monkeypatch):
    """Each is trained once for the same inputs. Not for tests of repeatability, or of which labels are seen."""
    fit = Surrogates._fit

    def surrogate(self, kind, nodes, purpose):
        inputs = kind, SURROGATES[kind], nodes.tobytes(), purpose, self._seed
        return _once(self._graph, inputs, lambda: fit(self, kind, nodes, purpose))

    def imitate(kind, graph, logits, rng):
        inputs = kind, imitation.RECIPE, logits.numpy().tobytes(), str(rng.bit_generator.state)
        return _once(graph, inputs, lambda: imitation.imitate(kind, graph, logits, rng))

    monkeypatch.setattr(Surrogates, "_fit", surrogate)
    monkeypatch.setattr(query, "imitate", imitate)


def _once(graph, inputs, train):
    if (key := (graph.fingerprint, graph.num_classes, graph.prescaled, inputs)) not in _trained:
        _trained[key] = train()
    return copy.deepcopy(_trained[key])
