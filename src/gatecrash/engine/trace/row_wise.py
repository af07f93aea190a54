"""Operations that treat each row on its own.

No list says which do. An operation is tried on random rows, and then on a few of them in another order. If those get
the same results again, it can be replayed on any rows.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from gatecrash.core.agreement import UnsupportedError, agree
from gatecrash.engine.trace.layout import Rows, as_given, rows_first
from gatecrash.engine.trace.operation import Ledger, Operation, Slot, Traced, listed
from gatecrash.engine.trace.values import Basis, Constant, Unknown, Value, unknown

TRIED_ROWS = 5
MOVES = {"t", "transpose", "permute", "expand", "repeat", "select", "slice", "stack", "cat"}
COPIES = {"clone", "alias", "_to_copy"}
ARITHMETIC: dict[str, Callable[..., Tensor]] = {"div": torch.div, "sub": torch.sub, "exp": torch.exp}


def row_wise(ledger: Ledger, op: Operation) -> list[Traced | None]:
    traced = {slot: ledger[tensor] for slot, tensor in op.tensors.items() if ledger[tensor] is not None}
    given = {slot: rows for slot, rows in traced.items() if isinstance(rows, Rows)}
    like = next(iter(given.values()), None)
    if like is None or len(given) < len(traced) or not all(rows.matches(like) for rows in given.values()):
        raise UnsupportedError("pairs rows that stand for different things")
    for inputs, size in _readings(ledger, op, given, like):
        if (results := _tried(ledger, op, inputs, size, like)) is not None:
            return results
    raise UnsupportedError("does not work row by row")


def _readings(
    ledger: Ledger, op: Operation, given: dict[Slot, Rows], like: Rows
) -> Iterator[tuple[dict[Slot, Rows], Slot | None]]:
    """A plain tensor may have the same rows, and a whole number among the arguments may count them.

    Not every kernel checks that its inputs fit, so a plain tensor with equal rows is never passed on at its old size.
    """
    plain = {
        slot: ledger.rows_along(tensor, tensor.shape.index(len(like)), like)
        for slot, tensor in op.tensors.items()
        if slot not in given and len(like) in tensor.shape and tensor.layout == torch.strided
    }
    sizes = [slot for slot, leaf in op.leaves.items() if type(leaf) is int and leaf > 0 and leaf % len(like) == 0]
    even = {slot: rows for slot, rows in plain.items() if all(isinstance(value, Constant) for value in rows.values)}
    for inputs in (given | even, given | plain)[: 1 + (len(even) < len(plain))]:
        yield from ((inputs, size) for size in (*sizes, None))


def _tried(
    ledger: Ledger, op: Operation, inputs: dict[Slot, Rows], size: Slot | None, like: Rows
) -> list[Traced | None] | None:
    template, count = op.template(), len(like)
    places = [(slot, rows.axis, rows.fold) for slot, rows in inputs.items()]
    # Some kernels read memory as it lies.
    packed = [slot for slot in inputs if op.tensors[slot].is_contiguous()]
    weights = {slot: tensor for slot, tensor in op.tensors.items() if slot not in inputs}
    weight_slots, sized = list(weights), {} if size is None else {size: op.leaves[size] // count}

    def call(*tensors: Tensor) -> list[Any]:
        changes: dict[Slot, Any] = {slot: factor * len(tensors[0]) for slot, factor in sized.items()}
        changes |= {slot: as_given(rows, axis, fold) for (slot, axis, fold), rows in zip(places, tensors, strict=False)}
        changes |= {slot: changes[slot].contiguous() for slot in packed}
        changes.update(zip(weight_slots, tensors[len(places) :], strict=True))
        return listed(template.call(changes))

    generator = torch.Generator().manual_seed(0)
    samples = [_random_like(rows_first(op.tensors[slot], axis, fold), generator) for slot, axis, fold in places]
    chosen = torch.randperm(count, generator=generator)[: min(TRIED_ROWS, count - 1)]
    pairs = None
    with suppress(UnsupportedError):
        few = [sample[chosen] for sample in samples]
        pairs = list(zip(call(*samples, *weights.values()), call(*few, *weights.values()), strict=True))
    if pairs is None or not any(found := [_row_axis(*pair, chosen, count) for pair in pairs]):
        return None

    results: list[Traced | None] = []
    for number, ((output, _), place) in enumerate(zip(pairs, found, strict=True)):
        if place is None:
            results.append(unknown(f"`{op.name}` has an output without rows", _all_values(inputs)))
            continue
        rows = rows_first(output, *place)
        is_same = op.name in MOVES | COPIES and len(samples) == 1 and _same_entries(rows, samples[0])
        settings = repr((template.function, template.args, template.kwargs, places, sized, number))
        values = [
            ledger.algebra.reshape(parts[0], tuple(rows.shape[1:]))
            if is_same
            else ledger.algebra.map(
                f"aten.{op.name}",
                _picking(call, number, place),
                *parts,
                weights=list(weights.values()),
                settings=settings,
                like=rows[0],
            )
            for parts in zip(*(each.values for each in inputs.values()), strict=True)
        ]
        results.append(like.holding(values, *place))
    return results


def _picking(call: Callable[..., list[Any]], number: int, place: tuple[int, int]) -> Callable[..., Tensor]:
    return lambda *tensors: rows_first(call(*tensors)[number], *place)


def _all_values(inputs: dict[Slot, Rows]) -> list[Value]:
    return [value for rows in inputs.values() for value in rows.values]


def _random_like(rows: Tensor, generator: torch.Generator) -> Tensor:
    """Whole numbers stay, since they may be indices."""
    if rows.dtype != torch.bool and not rows.is_floating_point():
        return rows.contiguous()
    drawn = torch.rand(rows.shape, generator=generator)
    return drawn < 0.5 if rows.dtype == torch.bool else (0.8 * drawn + 0.1).to(rows.dtype)


def _row_axis(whole: Any, few: Any, chosen: Tensor, count: int) -> tuple[int, int] | None:
    """The axis and fold of an output's rows, if the chosen ones came out the same on their own."""
    if not (isinstance(whole, Tensor) and whole.layout == torch.strided and whole.dim() == few.dim()):
        return None
    axes = [axis for axis in range(whole.dim()) if whole.shape[axis] != few.shape[axis]]
    if (
        len(axes) != 1
        or whole.shape[axes[0]] * len(chosen) != few.shape[axes[0]] * count
        or whole.shape[axes[0]] % count
    ):
        return None
    place = axes[0], whole.shape[axes[0]] // count
    return place if agree(rows_first(few, *place), rows_first(whole, *place)[chosen]) else None


def _same_entries(rows: Tensor, given: Tensor) -> bool:
    return rows.is_floating_point() and rows.dtype == given.dtype and rows.flatten().equal(given.flatten())


def arithmetic(ledger: Ledger, op: Operation) -> list[Traced | None]:
    """Sums, products and exponentials keep their names, so that the algebra can see through them."""
    output, algebra = op.output, ledger.algebra
    like = next(traced for tensor in op.tensors.values() if (traced := ledger[tensor]) is not None)
    if not (isinstance(like, Rows) and output.is_floating_point()) or op.kwargs or len(op.args) > 2:
        return row_wise(ledger, op)
    operands: list[list[Value]] = []
    for given in op.args:
        tensor = given if isinstance(given, Tensor) else torch.tensor(given, dtype=output.dtype)
        traced, shape = ledger[tensor], (1,) * (output.dim() - tensor.dim()) + tuple(tensor.shape)
        if traced is None and shape[0] == 1:
            operands.append([algebra.constant(tensor.reshape(shape[1:]))] * len(like.spaces))
        elif (
            tensor.dim() == output.dim()
            and like.lie_along(0)
            and (traced is None or getattr(traced, "axis", None) == 0)
        ):
            operands.append(list(ledger.rows_along(tensor, 0, like).values))
        else:
            return row_wise(ledger, op)
    parts = zip(*([algebra.cast(value, output.dtype) for value in values] for values in operands), strict=True)
    if op.name in ("add", "mul"):
        return [like.holding(getattr(algebra, op.name)(*values) for values in parts)]
    return [like.holding(algebra.call(ARITHMETIC[op.name], *values) for values in parts)]


def linear(ledger: Ledger, op: Operation) -> list[Traced | None]:
    *bias, x, weight = op.args
    rows = ledger[x]
    is_plain = ledger[weight] is None and all(ledger[each] is None and each.shape == weight.shape[1:] for each in bias)
    if not (isinstance(rows, Rows) and rows.lie_along(0) and is_plain) or op.kwargs:
        return row_wise(ledger, op)
    return [rows.holding(ledger.algebra.linear(value, weight, *bias) for value in rows.values)]


def summed(ledger: Ledger, op: Operation) -> list[Traced | None]:
    rows, last = ledger[op.args[0]], op.args[0].dim() - 1
    (result,) = row_wise(ledger, op)
    if not (isinstance(rows, Rows) and isinstance(result, Rows) and rows.lie_along(0)):
        return [result]
    if list(op["dim"] or ()) not in ([-1], [last]) or op["dtype"] is not None:
        return [result]
    pairs = zip(map(ledger.algebra.dot, rows.values), result.values, strict=True)
    return [result.holding(plain if dot is None else ledger.algebra.reshape(dot, plain.shape) for dot, plain in pairs)]


def detached(ledger: Ledger, op: Operation) -> list[Traced | None]:
    rows = ledger[op.args[0]]
    if not isinstance(rows, Rows):
        raise UnsupportedError("has no rows")
    return [rows.holding(map(ledger.algebra.detach, rows.values), fold=rows.fold)]


def compared(ledger: Ledger, op: Operation) -> list[Traced | None]:
    """Whether an edge's two ends are the same node is known for a whole part: links or loops."""
    (result,) = row_wise(ledger, op)
    values = [value for tensor in op.tensors.values() for value in ledger.values_in(tensor)]
    are_ends = all(isinstance(value, Unknown) and value.basis == Basis.NUMBERING for value in values)
    if not (isinstance(result, Rows) and are_ends and len(op.tensors) == 2 and result.fold == 1):
        return [result]
    return [ledger.rows_along(op.output.clone(), result.axis, result)]


def copied(ledger: Ledger, op: Operation) -> list[Traced | None]:
    target, source = op.args[:2]
    rows = ledger[source]
    if not (isinstance(rows, Rows) and target.shape == source.shape):
        return row_wise(ledger, op)
    return [rows.holding((ledger.algebra.cast(value, target.dtype) for value in rows.values), fold=rows.fold)]
