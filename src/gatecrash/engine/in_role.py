"""An engine as an attack sees it under one role of a typed threat: it completes each injection before scoring it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints, rank_in_group
from gatecrash.core.runtime.devices import mirrored
from gatecrash.core.threat.edge_choice import EdgeChoice
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.role import Role
from gatecrash.engine.base import Engine, LinkGradient, Loss, Wired
from gatecrash.engine.batch import NO_PARTNER, Batch


class RoleEngine(Engine):
    """Its clean scores are those under the role's background."""

    def __init__(self, engine: Engine, role: Role, clean: Tensor | None = None) -> None:
        if clean is None:
            clean = engine.clean if role.background is None else engine.scores(role.background)
        self.inner, self._role = engine.linking(role.link), role
        self.model, self.graph, self.refusals = engine.model, engine.graph, engine.refusals
        self.choice = engine.choice
        vars(self).update(way=engine.way, link_proposals=engine.link_proposals)
        self._aim_at(engine.targets, clean)

    @property
    def device(self) -> torch.device:
        return self.inner.device

    def narrowed(self, targets: Ints) -> Self:
        return type(self)(self.inner.narrowed(targets), self._role, super().narrowed(targets).clean)

    def choosing(self, choice: EdgeChoice | None) -> Self:
        return type(self)(self.inner.choosing(choice), self._role)

    def wire(self, injection: Injection) -> Wired:
        whole = self._in_full(injection)
        wired, others = self.inner.wire(whole), mirrored(whole.features[injection.num_nodes :])
        if whole.num_nodes == injection.num_nodes:
            return wired
        return replace(wired, forward=lambda rows: wired(torch.cat([rows, others(rows.device)[0].to(rows.dtype)])))

    def scores(self, injection: Injection) -> Tensor:
        return self.inner.scores(self._in_full(injection))

    def link_gradient(self, injection: Injection, loss: Loss) -> LinkGradient:
        return self.inner.link_gradient(self._in_full(injection), loss)

    def scores_apart(self, batch: Batch) -> Tensor:
        if self._role.support is not None:
            return super().scores_apart(batch)
        return self.inner.scores_apart(self._completed(batch))

    def link_gradient_apart(self, batch: Batch, loss: Loss) -> Callable[[Ints], Tensor]:
        if self._role.support is not None:
            return super().link_gradient_apart(batch, loss)
        return self.inner.link_gradient_apart(self._completed(batch), loss)

    def _in_full(self, injection: Injection) -> Injection:
        return self._role.completed(injection, choice=self.choice)

    def _completed(self, batch: Batch) -> Batch:
        owner, place = np.nonzero(batch.partners != NO_PARTNER)
        fakes = owner * batch.num_fakes + batch.fakes[owner, place]
        fakes, partners, links = self._role.with_needs(fakes, batch.partners[owner, place])
        owner, fakes = np.divmod(fakes, batch.num_fakes)
        place = rank_in_group(owner)
        table = np.full((4, len(batch), place.max(initial=0) + 1), NO_PARTNER)
        table[:, owner, place] = [fakes, partners, *links]
        return replace(batch, fakes=table[0].clip(min=0), partners=table[1], relations=table[2:].transpose(1, 0, 2))


def in_role(engine: Engine, role: Role | None) -> Engine:
    return engine if role is None else RoleEngine(engine, role)
