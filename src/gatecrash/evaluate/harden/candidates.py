"""The models that `harden` compares, and their training."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import nn

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.devices import current_device
from gatecrash.core.runtime.progress import announce
from gatecrash.core.threat.threat import Threat
from gatecrash.defences.adversarial import train_adversarially
from gatecrash.defences.training import train
from gatecrash.evaluate.journal import graph_digest, model_digest, recalled, recalled_model
from gatecrash.models.copies import frozen_copy
from gatecrash.models.zoo.builtin import LAYERS, TYPED, suited
from gatecrash.models.zoo.pruning import Pruned
from gatecrash.results.comparison import ADVERSARIAL, OWN, OWN_CANDIDATES, PRUNED

REFERENCE, BASELINE = "gcn", "mlp"
DISTILLED = "mlp-distilled"
"""No fake node can move an mlp, so all that it gets from `train_adversarially` is the model-labelled nodes."""

DEFAULT_CANDIDATES = (
    DISTILLED,
    *("gcn-ln", "gcn-pruned", "gnnguard", "robust-gcn", "soft-median"),
    *(kind + ADVERSARIAL for kind in ("gcn", "soft-median")),
)


def candidate_names(given: str | Sequence[str] | None, has_own: bool, graph: Graph) -> tuple[str, ...]:
    """The user's model comes first, so that a fault in it shows before any long work."""
    names = [given] if isinstance(given, str) else list(given or ())
    if given is None:
        # The other defences compare the rows at an edge's ends, or know no relations.
        typed = [*[OWN + ADVERSARIAL] * has_own, DISTILLED, TYPED + ADVERSARIAL]
        names = typed if graph.has_schema else [*OWN_CANDIDATES * has_own, *DEFAULT_CANDIDATES]
    elif not names:
        raise InputError("No candidate was given.")
    known = [*LAYERS, *(kind + ADVERSARIAL for kind in LAYERS if kind != BASELINE), DISTILLED, *OWN_CANDIDATES]
    for name in names:
        if name not in known:
            raise InputError(
                f"Unknown candidate {name!r}. Choose from: {', '.join(LAYERS)}; any of those but {BASELINE} with "
                f"{ADVERSARIAL}; {', '.join([DISTILLED, *OWN_CANDIDATES])}."
            )
        if name in OWN_CANDIDATES and not has_own:
            raise InputError(f"The candidate {name} needs a model of your own.")
        if name == OWN + PRUNED:
            graph.require_no_schema("Pruning your model's edges")
    own = [OWN, *(name for name in names if name in OWN_CANDIDATES)] * has_own
    return tuple(dict.fromkeys([*own, suited(REFERENCE, graph), BASELINE, *names]))


class Trained(NamedTuple):
    """`seconds` include the training of the model that it started from, unless that is the user's."""

    model: nn.Module
    seconds: float


@dataclass(eq=False)
class Trainer:
    """Trains each candidate once. An adversarial one starts from its standard one."""

    graph: Graph
    threat: Threat
    own: nn.Module | None
    threshold: float | None
    seed: int
    epochs: int | None
    _done: dict[str, Trained] = field(default_factory=dict)

    def __call__(self, name: str) -> Trained:
        if name not in self._done:
            start = BASELINE if name == DISTILLED else name.partition("+")[0]
            base = None if start == name else self(start)
            model, seconds = self._made(name, None if base is None else base.model)
            self._done[name] = Trained(model, seconds + (0 if base is None else base.seconds))
        return self._done[name]

    def _made(self, name: str, base: nn.Module | None) -> Trained:
        if self.own is not None and name in (OWN, OWN + PRUNED):
            return Trained(self.own if name == OWN else Pruned(frozen_copy(self.own)[0]), 0)

        def key() -> tuple[object, ...]:
            start = None if base is None else model_digest(base)
            return graph_digest(self.graph), name, start, self.threat, self.threshold_of(name), self.seed, self.epochs

        started = time.perf_counter()
        model = recalled_model(key, lambda: self._train(name, base), like=base)
        seconds = time.perf_counter() - started
        kept = recalled(
            lambda: (*key(), "seconds"), lambda: seconds, lambda s: str(s).encode(), lambda p: float(p.read_text())
        )
        return Trained(model, kept)

    def threshold_of(self, name: str) -> float | None:
        """A threshold is chosen for one model's probabilities, and means nothing for a built-in candidate's."""
        return self.threshold if name in OWN_CANDIDATES else None

    def _train(self, name: str, base: nn.Module | None) -> nn.Module:
        announce(f"Training {name}")
        if base is None:
            inductive = self.graph.origin is not None and self.graph.origin.protocol is not None
            return train(name, self.graph, self.seed, epochs=self.epochs, inductive=inductive, device=current_device())
        return train_adversarially(
            base,
            self.graph,
            self.threat,
            self.seed,
            epochs=self.epochs,
            threshold=self.threshold_of(name),
            device=current_device(),
        )
