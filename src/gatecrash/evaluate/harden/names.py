"""The candidates' names: a model, and after a plus what is done to it or around it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gatecrash.core.errors import InputError
from gatecrash.core.graph.graph import Graph
from gatecrash.models.zoo.builtin import LAYERS, TYPED, suited
from gatecrash.results.hardening import ADVERSARIAL, OWN, PRUNED, TRUST

REFERENCE, BASELINE = "gcn", "mlp"
DISTILLED = "mlp-distilled"
"""No fake node can move an mlp, so all that it gets from `train_adversarially` is the model-labelled nodes."""
POLICIES = ("link-cap", "inbound-cap", "lock")

DEFAULT_MODELS = (
    DISTILLED,
    *("gcn-ln", "gcn-pruned", "gnnguard", "robust-gcn", "soft-median"),
    *(kind + ADVERSARIAL for kind in ("gcn", "soft-median")),
    *(kind + TRUST for kind in ("appnp", "sage")),
)


class Name(NamedTuple):
    """`model` is the name without its policy. `number` is the policy's cap, or how many columns it locks."""

    model: str
    policy: str | None
    number: int | None

    @classmethod
    def of(cls, name: str) -> Name:
        found = re.fullmatch(rf"(.+)\+({'|'.join(POLICIES)})(?:=([1-9]\d{{0,8}}))?", name)
        return cls(name, None, None) if found is None else cls(found[1], found[2], int(found[3]) if found[3] else None)

    @property
    def is_own(self) -> bool:
        return self.model.partition("+")[0] == OWN


def candidate_names(given: str | Sequence[str] | None, has_own: bool, graph: Graph) -> tuple[str, ...]:
    """The user's model comes first, so that a fault in it shows before any long work."""
    names, reference = [given] if isinstance(given, str) else list(given or ()), suited(REFERENCE, graph)
    if given is None:
        # The other defences compare the rows at an edge's ends, or know no relations.
        changes = (ADVERSARIAL, TRUST) if graph.has_schema else (ADVERSARIAL, PRUNED, TRUST)
        names = [OWN + change for change in changes if has_own]
        names += [DISTILLED, TYPED + ADVERSARIAL, TYPED + TRUST] if graph.has_schema else DEFAULT_MODELS
        names += [f"{OWN if has_own else reference}+{policy}" for policy in POLICIES]
    elif not names:
        raise InputError("No candidate was given.")
    changed = (kind + change for kind in (*LAYERS, OWN) if kind != BASELINE for change in (ADVERSARIAL, TRUST))
    known = [*LAYERS, *changed, DISTILLED, OWN, OWN + PRUNED]
    for name in names:
        parts = Name.of(str(name))
        if parts.model not in known or (parts.policy and parts.model.endswith(TRUST)):
            raise InputError(
                f"Unknown candidate {name!r}. Choose from: {', '.join([*LAYERS, OWN])}; any of those but {BASELINE} "
                f"with {ADVERSARIAL}, {TRUST} or +{', +'.join(POLICIES)}; {DISTILLED}, {OWN + PRUNED}."
            )
        if parts.is_own and not has_own:
            raise InputError(f"The candidate {name} needs a model of your own.")
        if parts.model == OWN + PRUNED:
            graph.require_no_schema("Pruning your model's edges")
    own = [OWN, *(name for name in names if Name.of(name).is_own)] * has_own
    return tuple(dict.fromkeys([*own, reference, BASELINE, *names]))
