"""What is known about each tensor that a model makes, on whichever graph it runs."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import NoReturn

import torch
from torch import Tensor

from gatecrash.core.agreement import UnsupportedError
from gatecrash.core.arrays import fingerprint
from gatecrash.defences.proof.frames import place

OWNER, SENDER = 1, 2
"""An entry's role, if it is the number of the node or edge that its row belongs to, or that of the edge's sender."""
LOOP, LINK = -1, -2
"""An entry's role, if it is true just for self-loops, or just for the other edges."""
MOST_DIGESTED = 2**16
NUMBERING = "computes with the numbers of nodes or edges, and not only looks rows up by them"


class UnprovenError(UnsupportedError):
    """No rule covers a step. The message says why, in words that can follow a colon."""


@dataclass(frozen=True, eq=False)
class Space:
    """Some nodes or edges, in some order. Every graph has at `least` so many.

    `has_sender` has an entry for each member in the example. It is false for a node, and for a known self-loop.
    """

    number: int
    has_sender: Tensor
    least: int
    parts: tuple[Space, ...]

    @cached_property
    def size(self) -> int:
        """In the example."""
        return self.has_sender.numel()

    def role(self, end: int) -> int:
        """That of an entry which is a row number in this space."""
        return 2 * self.number + end


@dataclass(frozen=True, eq=False)
class Rows:
    """A tensor with a row for each member of the space. Each row takes `inner` adjacent places along `axis`.

    `roles` has the tensor's shape, with 0 for an ordinary value. Without it, all values are ordinary.
    """

    space: Space
    axis: int
    inner: int = 1
    roles: Tensor | None = None

    def at(self, axis: int, roles: Tensor | None = None) -> Rows:
        return Rows(self.space, axis, self.inner, roles)

    @property
    def layout(self) -> tuple[Space, int, int]:
        return self.space, self.axis, self.inner

    @property
    def has_numbers(self) -> bool:
        return self.roles is not None and bool((self.roles > 0).any())


@dataclass(frozen=True, eq=False)
class Matrix:
    """A sparse matrix with an entry for each member of a space. `ends` has the roles of their rows and columns."""

    ends: Tensor


@dataclass(frozen=True)
class Unsafe:
    """Fake nodes may change any of its values, or its shape. That does no harm until the output or Python reads it."""

    reason: str
    where: str = field(default_factory=place)


Label = Rows | Matrix | Unsafe


class Labels:
    """A tensor without a label is fixed: its values and its shape follow from the weights alone.

    If `one_way`, nothing may pass from an edge's receiver to its sender. `refusal` stays if its error is caught.
    """

    def __init__(self, one_way: bool) -> None:
        self.one_way = one_way
        self.refusal: str | None = None
        self.is_over = False
        # The ids by which the estimators with a contract are called.
        self.estimators: set[int] = set()
        self.spaces: list[Space] = []
        self._derived: dict[Hashable, Space] = {}
        # Tensors are kept, or their ids and their memory would be used again.
        self._known: dict[int, tuple[Tensor, Label | None, int]] = {}
        self._sharing: dict[int, list[Tensor]] = {}
        self._formulas: dict[Hashable, int] = {}
        self._serials = count()

    def refuse(self, cause: str | Unsafe) -> NoReturn:
        cause = Unsafe(cause) if isinstance(cause, str) else cause
        self.refusal = self.refusal or cause.reason + cause.where
        raise UnprovenError(self.refusal)

    def __getitem__(self, tensor: Tensor) -> Label | None:
        if (label := self._known.get(id(tensor), (None, None))[1]) is not None:
            return label
        if self.owns_memory_of(tensor):
            return Unsafe("it reaches a tensor's memory past PyTorch's operators")
        return None

    def mark(self, tensor: Tensor, label: Label, recipe: Hashable = None, is_view: bool = False) -> None:
        """Tensors that are made by the same `recipe` are equal."""
        formula = next(self._serials)
        self._known[id(tensor)] = tensor, label, self._formulas.setdefault(recipe, formula) if recipe else formula
        if not is_view or self.owns_memory_of(tensor):
            self._sharing.setdefault(_memory(tensor), []).append(tensor)

    def written(self, tensor: Tensor, label: Label) -> None:
        """The write reaches every view of the same memory."""
        before = self[tensor]
        if not self.owns_memory_of(tensor) or tensor.layout != torch.strided:
            # NumPy may share that memory, and it may outlive the call.
            self.refuse("it writes values from the graph into a tensor that has no row for each node or edge")
        is_ordinary = all(isinstance(each, Rows) and not each.has_numbers for each in (before, label))
        # A sparse matrix keeps the tensors that it was made from, unseen.
        matrices = [] if is_ordinary else [each for each, known, _ in self._known.values() if isinstance(known, Matrix)]
        for other in (*self._sharing[_memory(tensor)], *matrices):
            kept = self._known[id(other)][1]
            if not is_ordinary:
                kept = label if isinstance(label, Unsafe) else Unsafe(f"it {NUMBERING}")
            elif isinstance(kept, Rows):
                kept = Unsafe(f"it {NUMBERING}") if kept.has_numbers else kept.at(kept.axis)
            self._known[id(other)] = other, kept, next(self._serials)
        self.mark(tensor, label)

    def owns_memory_of(self, tensor: Tensor) -> bool:
        """Whether a tensor with a label, other than a view of the weights, lies there."""
        return _memory(tensor) in self._sharing

    def formula(self, tensor: Tensor) -> Hashable:
        """It is the same only for tensors that are equal on every graph."""
        _, label, formula = self._known.setdefault(id(tensor), (tensor, None, next(self._serials)))
        return formula, 0 if label is not None or tensor.is_inference() else tensor._version

    def expire(self, reason: str) -> None:
        """All that was computed so far belongs to another graph."""
        for key, (tensor, label, formula) in self._known.items():
            self._known[key] = tensor, label and Unsafe(reason), formula

    def space(self, has_sender: Tensor, least: int = 0, parts: tuple[Space, ...] = ()) -> Space:
        self.spaces.append(Space(len(self.spaces), has_sender, least, parts))
        return self.spaces[-1]

    def joined(self, spaces: list[Space]) -> Space:
        parts = tuple(part for space in spaces for part in space.parts or [space])
        if len(parts) > 1 and parts not in self._derived:
            self._derived[parts] = self.space(
                torch.cat([p.has_sender for p in parts]), sum(p.least for p in parts), parts
            )
        return self._derived.get(parts, parts[0])

    def filtered(self, mask: Tensor, rows: Rows) -> Space:
        """The members that the mask keeps. In the example it keeps all, so that no step goes unseen."""
        if (key := (rows.space, self.formula(mask))) not in self._derived:
            may_be_link = True if rows.roles is None else rows.roles != LOOP
            self._derived[key] = self.space(rows.space.has_sender & may_be_link)
        return self._derived[key]

    def numbered(self, roles: Tensor | None) -> Space | None:
        """The space of which all these entries are row numbers."""
        if roles is None or not roles.numel():
            return None
        first, last = ((int(each) - 1) // 2 for each in (roles.min(), roles.max()))
        return self.spaces[first] if first == last >= 0 else None


def digest(tensor: Tensor) -> Hashable:
    """It changes when a fixed tensor does. A large one goes by the number of writes to it."""
    if tensor.layout == torch.strided and tensor.numel() <= MOST_DIGESTED:
        return fingerprint([tensor])
    return tensor.shape, 0 if tensor.is_inference() else tensor._version


def are_senders(roles: Tensor) -> Tensor:
    return (roles > 0) & (roles % 2 == 0)


def positions_in(space: Space) -> Tensor:
    """The roles of `arange`."""
    return torch.full((space.size,), space.role(OWNER))


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata if tensor.layout == torch.strided else id(tensor)
